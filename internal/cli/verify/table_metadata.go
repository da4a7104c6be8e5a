package verify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/klease-io/klease/internal/backoff"
	kchain "github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/internal/output"
)

// A writer replaces the version hint just after its commit. It is given this long from the commit, and at least hintPause.
const (
	hintPatience = 10 * time.Second
	hintPause    = 500 * time.Millisecond
)

func (c *tableCheck) checkMetadata(ctx context.Context) error {
	var said string
	for _, check := range []func(context.Context, *meta.Table) error{table.Check, table.CheckLineage} { // The first stops at a wrong layout.
		switch err := check(ctx, c.t); {
		case err == nil:
		case !kchain.IsPermanent(err):
			return err
		case err.Error() != said:
			said = err.Error()
			c.faultf("cannot be written to: %v", err)
		}
	}
	if c.Store == nil {
		return nil
	}
	if store, ok := c.Store.(output.Located); ok {
		if _, root := store.Location(); meta.Canonical(c.t.Location) != strings.TrimSuffix(filepath.ToSlash(root), "/")+"/"+c.name {
			c.unchecked = append(c.unchecked, fmt.Sprintf("table %s was made at %s, so its readers look for its files there, and not at those here", c.name, c.t.Location))
		}
	}
	return c.checkHint(ctx)
}

// checkHint is for a table with no catalog. DuckDB reads the version that the hint names, and not the newest.
func (c *tableCheck) checkHint(ctx context.Context) error {
	patience := hintPause
	if _, written, err := c.t.Files.Stat(ctx, c.t.File); err == nil {
		patience = min(max(hintPatience-time.Since(written), hintPause), hintPatience)
	}
	for deadline := time.Now().Add(patience); ; {
		late := time.Now().After(deadline)
		wrong := c.readHint(ctx)
		if wrong == "" {
			return nil
		}
		if late {
			c.faultf("has a version hint that %s, so DuckDB gives old data or none; klease run mends it when it starts", wrong)
			return ctx.Err()
		}
		if err := backoff.Sleep(ctx, hintPause/5); err != nil {
			return err
		}
	}
}

// readHint says what is wrong with the hint, or returns "". A running writer may have moved it past the version that is checked.
func (c *tableCheck) readHint(ctx context.Context) string {
	const suffix = ".metadata.json"
	folder := c.t.Location + "/metadata/"
	newest, _ := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(path.Base(c.t.File), "v"), suffix))
	text, err := c.t.Files.Read(ctx, folder+"version-hint.text")
	if errors.Is(err, fs.ErrNotExist) {
		return "is missing"
	}
	if err != nil {
		return fmt.Sprintf("cannot be read (%v)", err)
	}
	hinted, err := strconv.Atoi(string(text))
	switch {
	case err != nil:
		return "is not a number alone"
	case hinted < newest:
		return fmt.Sprintf("is stale, at version %d of %d", hinted, newest)
	case hinted > newest:
		if _, _, err := c.t.Files.Stat(ctx, fmt.Sprint(folder, "v", hinted, suffix)); err != nil {
			return fmt.Sprintf("names version %d, which is not there", hinted)
		}
	}
	return ""
}

// A summary is a part of a snapshot's.
type summary struct {
	Operation string
	Total     int64 `json:"total-records,string"`
}

// summaryOf leaves out what the snapshot, which may be nil, does not say.
func summaryOf(s *meta.Snapshot) (found summary) {
	if s != nil {
		_ = json.Unmarshal(s.Summary, &found)
	}
	return found
}

// whyDeleted says how another program could have deleted rows, or returns "" if the history shows that none has.
func whyDeleted(m *meta.Metadata) string {
	oldest := &meta.Snapshot{Sequence: m.LastSequence + 1}
	for s := range m.Ancestry(m.Current()) {
		if oldest.Sequence > s.Sequence+1 {
			return fmt.Sprintf("a snapshot after %d may have been rolled back", s.ID)
		}
		oldest = s
		// klease only appends, and replaces files with others that have the same rows.
		if op := summaryOf(s).Operation; op == "delete" || op == "overwrite" {
			return fmt.Sprintf("snapshot %d is another program's %s", s.ID, op)
		}
	}
	if oldest.Sequence > 1 && !table.OnlyOurs(m) { // Some programs clear the parent of a snapshot when that expires.
		return "the snapshots that would tell have expired"
	}
	return ""
}

// checkCount accounts for the rows that klease has added, and for the records that have no row.
func (c *tableCheck) checkCount() {
	if c.unread {
		return
	}
	var have, lacking int64
	for _, p := range c.partitions {
		have, lacking = have+p.have.size, lacking+p.lacking.n
	}
	added, why := table.RowsAdded(c.t.Metadata), whyDeleted(c.t.Metadata)
	gone := added - have
	switch {
	case !c.Only.HasAllPartitions():
		c.notef("was not counted against the rows that klease has added, which takes all its partitions")
		gone = lacking
	case gone < 0:
		c.faultf("has %s from Kafka, and klease has added only %d", plural(have, "row"), added)
	case gone > 0 && why == "":
		c.faultf("has %d of the %s that klease has added, and no other program has deleted any", have, plural(added, "row"))
	}
	// Whoever deletes rows takes them off this total, which outlasts the snapshots that did it.
	if lost := summaryOf(c.t.Current()).Total - c.listedRows; gone > 0 && why != "" && lost > 0 {
		c.faultf("has lost the files of %s, which its current snapshot still counts", plural(lost, "row"))
	} else if gone > 0 && why != "" {
		c.missing = gone
		c.notef("lacks %s, which someone may have deleted: %s", plural(gone, "row"), why)
	}
	// A delete explains no more records than there are rows gone. The others were never stored.
	for _, p := range c.inOrder() {
		if p.lacking.n == 0 {
			continue
		}
		what := fmt.Sprintf("lacks %s that Kafka has in partition %d, the first at offset %d", plural(p.lacking.n, "record"), p.last.Partition, p.lacking.first)
		if lacking <= c.missing {
			c.notef("%s", what)
		} else {
			c.faultf("%s", what)
		}
	}
}
