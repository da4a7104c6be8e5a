// Package verify reads segments and tables from end to end, and says what is wrong with them.
package verify

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/internal/storage/layout"
)

// maxChains bounds memory: each chain that is being checked holds a row group and a batch or two from Kafka.
const maxChains = 8

// A Verifier checks one store, or the tables of one namespace.
type Verifier struct {
	Store   files.Store // nil for a REST catalog
	Formats []files.Format
	Only    catalog.Selection
	Kafka   *kgo.Client // if set, records are compared with those still in Kafka
	Group   string      // that writes the store; if empty, those whose commits name the store

	Tables     meta.Catalog // nil if none are looked for
	TableNames map[string]string

	catalog        catalog.Catalog
	rows, segments atomic.Int64
}

// Progress returns how much has been read so far.
func (v *Verifier) Progress() (rows, segments int64) { return v.rows.Load(), v.segments.Load() }

// Run checks every chain. What is wrong with the files is in the report; an error means that it could not look.
func (v *Verifier) Run(ctx context.Context) (*Report, error) {
	v.catalog = catalog.Catalog{Store: v.Store, Formats: v.Formats, Only: v.Only, Tables: v.Tables, TableNames: v.TableNames}
	listing, err := v.catalog.List(ctx)
	if err != nil {
		return nil, err
	}
	report := &Report{compared: v.Kafka != nil}
	for _, name := range listing.Strays {
		report.faults = append(report.faults, catalog.Faultf(name, "is not named as a segment is, yet readers would take it for one"))
	}
	for _, name := range slices.Sorted(maps.Keys(listing.Unread)) {
		report.faults = append(report.faults, listing.Unread[name])
	}
	outputID, err := v.outputID(ctx, report)
	if err != nil {
		return nil, err
	}
	if err := v.checkChains(ctx, listing, report); err != nil {
		return report, err
	}
	if v.Kafka != nil && len(listing.Folders) > 0 {
		if err := v.checkEnds(ctx, report, outputID); err != nil {
			return report, err
		}
	}
	return report, v.checkTables(ctx, listing.Tables, report)
}

func (v *Verifier) checkTables(ctx context.Context, tables []*catalog.Table, report *Report) error {
	var all writers
	if v.Kafka != nil && len(tables) > 0 {
		id, err := v.tablesID(ctx)
		if err == nil {
			all, err = v.findWriters(ctx, id)
		}
		if err != nil {
			return err
		}
	}
	for _, listed := range tables {
		found, err := v.checkTable(ctx, listed, all)
		if err != nil {
			return err
		}
		report.tables = append(report.tables, found)
	}
	return nil
}

// A folder is one topic's part of the store, and what checking it has found.
type folder struct {
	manifest layout.Manifest // zero if it is at fault
	topic    *kafkaTopic     // nil with no Kafka
	chains   []*chain
	notes    []string
}

func (v *Verifier) checkChains(ctx context.Context, listing *catalog.Listing, report *Report) error {
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(min(2*runtime.GOMAXPROCS(0), maxChains))
	for _, listed := range listing.Folders {
		f, err := v.openFolder(ctx, listed.Topic)
		if fault, ok := errors.AsType[*catalog.Fault](err); ok {
			// The segments can still be checked by themselves.
			report.faults, f = append(report.faults, fault), new(folder)
		} else if err != nil {
			return cmp.Or(checks.Wait(), err)
		}
		report.folders = append(report.folders, f)
		for _, places := range listed.Chains {
			c := &chain{Chain: places}
			f.chains = append(f.chains, c)
			checks.Go(func() error { return v.checkChain(ctx, f, c) })
		}
	}
	return checks.Wait()
}

func (v *Verifier) openFolder(ctx context.Context, topic string) (_ *folder, err error) {
	var f folder
	if f.manifest, err = v.catalog.Manifest(ctx, topic); err != nil || v.Kafka == nil {
		return &f, err
	}
	f.topic, err = describe(ctx, v.Kafka, layout.ManifestName(topic), catalog.SourceOf(f.manifest))
	return &f, err
}
