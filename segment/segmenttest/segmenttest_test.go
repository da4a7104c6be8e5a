package segmenttest_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/internal/formattest"
	"github.com/klease-io/klease/segment/parquet"
	"github.com/klease-io/klease/segment/segmenttest"
)

func ExampleCheckStore() {
	dir, err := os.MkdirTemp("", "segments")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	store, err := segment.OpenDir(dir)
	if err == nil {
		err = segmenttest.CheckStore(context.Background(), store)
	}
	fmt.Println(err)
	// Output: <nil>
}

func ExampleCheckFormat() {
	fmt.Println(segmenttest.CheckFormat(context.Background(), parquet.Format{}))
	// Output: <nil>
}

type flaw string

const (
	sound           flaw = "none"
	overwrites      flaw = "overwrites"
	overwritesLarge flaw = "overwrites with large files"
	looksFirst      flaw = "looks before it writes"
	keepsFailed     flaw = "keeps a failed write"
	ignoresContext  flaw = "ignores the context"
	showsEarly      flaw = "shows a file early"
	listsByFolder   flaw = "lists folder by folder"
	listsOnePage    flaw = "lists one page"
)

// A memoryStore is correct but for its flaw.
type memoryStore struct {
	flaw flaw

	mu      sync.Mutex
	files   map[string][]byte
	looked  int
	allHave chan struct{} // looked, in the race for a large file
}

func (s *memoryStore) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	s.mu.Lock()
	_, takenBefore := s.files[name]
	if s.flaw == showsEarly && !takenBefore {
		s.files[name] = nil
	}
	racing := s.flaw == looksFirst && strings.HasSuffix(name, "race/large")
	if racing {
		if s.looked++; s.looked == 8 {
			close(s.allHave)
		}
	}
	s.mu.Unlock()
	if racing {
		<-s.allHave
	}

	var data bytes.Buffer
	err := write(&data)
	if err == nil && s.flaw != ignoresContext {
		err = ctx.Err()
	}
	if err != nil && s.flaw != keepsFailed {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_, taken := s.files[name]
	if s.flaw == looksFirst || s.flaw == showsEarly {
		taken = takenBefore
	}
	if taken && s.flaw != overwrites && (s.flaw != overwritesLarge || data.Len() < 8<<20) {
		return fs.ErrExist
	}
	s.files[name] = data.Bytes()
	return err
}

func (s *memoryStore) Open(_ context.Context, name string) (segment.File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if data, ok := s.files[name]; ok {
		return &formattest.File{Data: data}, nil
	}
	return nil, fs.ErrNotExist
}

func (s *memoryStore) List(_ context.Context, prefix, after string) iter.Seq2[string, error] {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(s.files)), func(n string) bool { return !strings.HasPrefix(n, prefix) || n <= after })
	if s.flaw == listsByFolder {
		slices.SortFunc(names, func(a, b string) int { return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/")) })
	}
	if s.flaw == listsOnePage {
		names = names[:min(len(names), 1_000)]
	}
	return func(yield func(string, error) bool) {
		for _, name := range names {
			if !yield(name, nil) {
				return
			}
		}
	}
}

func mustBreak(t *testing.T, err error, rule string) {
	t.Helper()
	if (err == nil) != (rule == "") || err != nil && !strings.Contains(err.Error(), rule) {
		t.Fatalf("got %v, want the broken rule %q", err, rule)
	}
}

func TestFlawedStoreFails(t *testing.T) {
	kt.Long(t)
	for flaw, rule := range map[flaw]string{
		sound:           "",
		overwrites:      "a taken name gives fs.ErrExist",
		overwritesLarge: "a taken name gives fs.ErrExist",
		looksFirst:      "one wins",
		keepsFailed:     "a failed write leaves no file",
		ignoresContext:  "a cancelled Create leaves no file",
		showsEarly:      "whole or not at all",
		listsByFolder:   "in byte order",
		listsOnePage:    "past a page",
	} {
		t.Run(string(flaw), func(t *testing.T) {
			store := &memoryStore{flaw: flaw, files: map[string][]byte{}, allHave: make(chan struct{})}
			mustBreak(t, segmenttest.CheckStore(t.Context(), store), rule)
		})
	}
}

type records = iter.Seq2[*kgo.Record, error]

// A flawedFormat is Parquet behind a filter.
type flawedFormat struct {
	parquet.Format
	filter func(records) records
}

func (f flawedFormat) Write(ctx context.Context, w io.Writer, info segment.Info, all records) error {
	return f.Format.Write(ctx, w, info, f.filter(all))
}

func altering(alter func(*kgo.Record)) func(records) records {
	return func(all records) records {
		return func(yield func(*kgo.Record, error) bool) {
			all(func(r *kgo.Record, err error) bool {
				if err == nil {
					r = new(*r)
					alter(r)
				}
				return yield(r, err)
			})
		}
	}
}

func collecting(all records) records {
	var kept []*kgo.Record
	for r, err := range all {
		if err == nil {
			kept = append(kept, new(*r))
		}
	}
	return formattest.Seq(kept)
}

func TestFlawedFormatFails(t *testing.T) {
	for _, c := range []struct {
		flaw, rule string
		filter     func(records) records
	}{
		{"none", "", altering(func(*kgo.Record) {})},
		{"null becomes empty", "records are kept exactly", altering(func(r *kgo.Record) { r.Value = append([]byte{}, r.Value...) })},
		{"empty becomes null", "records are kept exactly", altering(func(r *kgo.Record) { r.Key = append([]byte(nil), r.Key...) })},
		{"counts nanoseconds", "every timestamp is kept", altering(func(r *kgo.Record) { r.Timestamp = time.Unix(0, r.Timestamp.UnixNano()) })},
		{"keeps what it was lent", "only borrows", collecting},
		{"drops errors", "Write reports failures", collecting},
	} {
		t.Run(c.flaw, func(t *testing.T) {
			mustBreak(t, segmenttest.CheckFormat(t.Context(), flawedFormat{filter: c.filter}), c.rule)
		})
	}
}
