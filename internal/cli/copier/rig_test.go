package copier

import (
	"context"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/cli/format"
	"github.com/klease-io/klease/internal/cli/runner"
	"github.com/klease-io/klease/internal/storage/layout"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

// An archive is a folder of the topic t. Most tests give it only partition 0.
type archive struct {
	t      *testing.T
	dir    string
	store  segment.Store
	format segment.Format
}

func newArchive(t *testing.T) *archive {
	a := &archive{t: t, dir: t.TempDir(), format: parquet.Format{}}
	var err error
	a.store, err = segment.OpenDir(a.dir)
	kt.Must(t, err)
	return a
}

// infoOf describes a segment whose leader epoch is its end.
func infoOf(start, end int64, skipped ...segment.Range) segment.Info {
	return segment.Info{ClusterID: "c", Topic: "t", TopicID: "id", Start: start, End: end, Skipped: skipped, LeaderEpoch: int32(end)}
}

// add writes a segment with a record of ten bytes at each of the offsets, which are its timestamp too.
func (a *archive) add(info segment.Info, offsets ...int64) {
	info.Name = layout.Place{Topic: "t", Partition: info.Partition, Start: info.Start, Extension: a.format.Extension()}.Name()
	info.Rows = max(info.Rows, int64(len(offsets)))
	kt.Must(a.t, a.store.Create(a.t.Context(), info.Name, func(w io.Writer) error {
		return a.format.Write(a.t.Context(), w, info, func(yield func(*kgo.Record, error) bool) {
			for _, offset := range offsets {
				if !yield(&kgo.Record{Partition: info.Partition, Offset: offset, Timestamp: time.UnixMilli(offset), Value: fmt.Appendf(nil, "%010d", offset)}, nil) {
					return
				}
			}
		})
	}))
}

// addPairs writes n segments of two records each.
func (a *archive) addPairs(n int64) *archive {
	for i := range n {
		a.add(infoOf(2*i, 2*i+2), 2*i, 2*i+1)
	}
	return a
}

func (a *archive) name(start int64) string {
	return layout.Place{Topic: "t", Start: start, Extension: a.format.Extension()}.Name()
}

func (a *archive) path(start int64) string { return filepath.Join(a.dir, a.name(start)) }
func (a *archive) remove(start int64)      { kt.Must(a.t, os.Remove(a.path(start))) }

// copyTo returns what the copy printed. The limits are high unless they are changed.
func (a *archive) copyTo(sink Sink, changes ...func(*Config)) (string, error) {
	cfg := Config{
		Source: &catalog.Catalog{Store: a.store, Formats: format.Readers()}, Sink: sink, Log: slog.New(slog.DiscardHandler),
		MaxRows: 1000, MaxBytes: 1 << 20, MaxMemory: 1 << 20, Progress: func(func() runner.Counts) func() { return func() {} },
	}
	for _, change := range changes {
		change(&cfg)
	}
	listing, err := cfg.Source.List(a.t.Context())
	kt.Must(a.t, err)
	var out strings.Builder
	err = Run(kt.Context(a.t), cfg, listing, &out)
	return out.String(), err
}

func maxRows(n int64) func(*Config) { return func(cfg *Config) { cfg.MaxRows = n } }

// A memorySink keeps one chain, and like a table tells only of its last segment.
type memorySink struct {
	// around, if set, is called in place of each Publish, which is store.
	around func(store func() error) error

	mu       sync.Mutex
	prepared bool
	infos    []segment.Info
	offsets  []int64
}

func (s *memorySink) Prepare(context.Context, segment.Source) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.prepared = true
	return nil
}

func (s *memorySink) Last(context.Context, segment.Source, int32) (segment.Info, bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.infos) == 0 {
		return segment.Info{}, false, nil
	}
	return s.infos[len(s.infos)-1], true, nil
}

func (s *memorySink) Publish(_ context.Context, info segment.Info, records iter.Seq2[*kgo.Record, error]) error {
	store := func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if n := len(s.infos); n > 0 && s.infos[n-1].End != info.Start {
			return segment.ErrConflict
		}
		for r, err := range records {
			if err != nil {
				return err
			}
			s.offsets = append(s.offsets, r.Offset)
		}
		s.infos = append(s.infos, info)
		return chain.Check(info)
	}
	if s.around != nil {
		return s.around(store)
	}
	return store()
}

// chain spells each segment as START-END:ROWS.
func (s *memorySink) chain() string {
	var all []string
	for _, info := range s.infos {
		all = append(all, fmt.Sprintf("%d-%d:%d", info.Start, info.End, info.Rows))
	}
	return strings.Join(all, " ")
}
