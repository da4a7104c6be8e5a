// Package verify reads a store of segments from end to end, and says what is wrong with it.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/storage/layout"
	"github.com/klease-io/klease/segment"
)

// A Verifier checks one store.
type Verifier struct {
	Store   segment.Store
	Formats []segment.Format
	Kafka   *kgo.Client // if set, records are compared with those still in Kafka

	rows, segments atomic.Int64
}

// Progress returns how much has been read so far.
func (v *Verifier) Progress() (rows, segments int64) { return v.rows.Load(), v.segments.Load() }

// Run checks every chain. What is wrong with the files is in the report; an error means that it could not look.
func (v *Verifier) Run(ctx context.Context) (*Report, error) {
	report, topics, err := v.list(ctx)
	if err != nil {
		return nil, err
	}
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(2 * runtime.GOMAXPROCS(0))
	for _, topic := range topics {
		f, err := v.openFolder(ctx, topic)
		if fault, ok := errors.AsType[*fault](err); ok {
			// The segments can still be checked by themselves.
			report.faults, f = append(report.faults, fault), folder{}
		} else if err != nil {
			return nil, cmp.Or(checks.Wait(), err)
		}
		for _, c := range report.chains {
			if c.topic == topic {
				checks.Go(func() error { return v.checkChain(ctx, f, c) })
			}
		}
	}
	return report, checks.Wait()
}

// list sorts the store's files into chains.
func (v *Verifier) list(ctx context.Context) (report *Report, topics []string, err error) {
	report = &Report{compared: v.Kafka != nil}
	var last *chain
	for name, err := range v.Store.List(ctx, "", "") {
		if err != nil {
			return nil, nil, err
		}
		place, isSegment := layout.Parse(name)
		switch topic := path.Dir(name); {
		case v.formatOf(name) != nil && !isSegment:
			report.faults = append(report.faults, faultf(name, "is not named as a segment is, yet readers would take it for one"))
		case isSegment && v.formatOf(name) != nil:
			if last == nil || last.topic != place.Topic || last.partition != place.Partition {
				last = &chain{topic: place.Topic, partition: place.Partition}
				report.chains, topics = append(report.chains, last), append(topics, place.Topic)
			}
			last.places = append(last.places, place)
		case name == layout.ManifestName(topic) && !strings.Contains(topic, "/"):
			topics = append(topics, topic)
		}
	}
	if len(topics) == 0 {
		return nil, nil, errors.New("found no topic's folder there; give the location that was the --out")
	}
	slices.SortFunc(report.chains, func(a, b *chain) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition))
	})
	slices.Sort(topics)
	return report, slices.Compact(topics), nil
}

func (v *Verifier) formatOf(name string) segment.Format {
	for _, format := range v.Formats {
		if strings.HasSuffix(name, format.Extension()) {
			return format
		}
	}
	return nil
}

// A folder is one topic's part of the store.
type folder struct {
	manifest layout.Manifest // zero if it is at fault
	topic    *kafkaTopic     // nil with no Kafka
}

func (v *Verifier) openFolder(ctx context.Context, topic string) (f folder, err error) {
	name := layout.ManifestName(topic)
	file, err := v.Store.Open(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return f, faultf(name, "is missing")
	}
	if err != nil {
		return f, err
	}
	defer file.Close() //nolint:errcheck // It was only read.
	switch f.manifest, err = layout.ReadManifest(file, file.Size()); {
	case err != nil:
		return f, faultf(name, "cannot be read: %v", err)
	case f.manifest.Topic != topic:
		return f, faultf(name, "belongs to the topic %q", f.manifest.Topic)
	case v.formatOf(f.manifest.Extension) == nil:
		return f, faultf(name, "names the format %s, which this command does not read", f.manifest.Extension)
	case v.Kafka == nil:
		return f, nil
	}
	if f.topic, err = describe(ctx, v.Kafka, topic); err != nil {
		return f, fmt.Errorf("looking up topic %q in Kafka: %w", topic, err)
	}
	live := layout.Manifest{ClusterID: f.topic.clusterID, Topic: topic, TopicID: f.topic.idString(), Extension: f.manifest.Extension}
	if err := live.Differs(f.manifest); err != nil {
		return f, faultf(name, "%v, so it cannot be compared with this Kafka", err)
	}
	return f, nil
}
