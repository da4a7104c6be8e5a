package prune_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/cli/cat"
	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/cli/location"
	"github.com/klease-io/klease/internal/cli/ls"
	"github.com/klease-io/klease/internal/cli/prune"
	"github.com/klease-io/klease/internal/cli/verify"
	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/internal/storage/layout"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

var formats = []files.Format{parquet.Format{}}

// fiveSegments returns a folder with one chain, and a row in each segment.
func fiveSegments(t *testing.T) segment.Store {
	t.Helper()
	dir := t.TempDir()
	writer, err := segment.OpenDir(dir)
	kt.Must(t, err)
	kt.Must(t, writer.Create(t.Context(), layout.ManifestName("t"), layout.Manifest{Topic: "t", Extension: ".parquet"}.Write))
	for offset := range int64(5) {
		info := segment.Info{Name: layout.Place{Topic: "t", Start: offset, Extension: ".parquet"}.Name(), Topic: "t", Start: offset, End: offset + 1, Rows: 1}
		kt.Must(t, writer.Create(t.Context(), info.Name, func(w io.Writer) error {
			return parquet.Format{}.Write(t.Context(), w, info, func(yield func(*kgo.Record, error) bool) { yield(&kgo.Record{Offset: offset}, nil) })
		}))
	}
	store, err := location.ToDelete(dir)
	kt.Must(t, err)
	return store
}

func pruneAll(ctx context.Context, store segment.Store) ([]prune.Segment, error) {
	return prune.Run(ctx, &catalog.Catalog{Store: store, Formats: formats}, time.Now().Add(time.Hour), true)
}

func verified(t *testing.T, store segment.Store) string {
	t.Helper()
	report, err := (&verify.Verifier{Store: store, Formats: formats}).Run(t.Context())
	kt.Must(t, err)
	var out strings.Builder
	kt.Must(t, report.Print(&out))
	return out.String()
}

type deleter = prune.Store

// A flaky store fails one deletion, after so many.
type flaky struct {
	segment.Store
	deleter
	after int
}

func (f *flaky) Delete(ctx context.Context, name string) error {
	if f.after--; f.after == -1 {
		return errors.New("planted")
	}
	return f.deleter.Delete(ctx, name)
}

func TestPruneThatStopsAnywhereLeavesNoHole(t *testing.T) {
	t.Parallel()
	for after := range 4 {
		store := fiveSegments(t)
		deleted, err := pruneAll(t.Context(), &flaky{store, store.(prune.Store), after})
		kt.Says(t, err, "planted")
		kt.Equal(t, "deleted", len(deleted), after)
		kt.Says(t, errors.New(verified(t, store)), "ok: "+verify.Amount(int64(5-after), int64(5-after)))

		_, err = pruneAll(t.Context(), store)
		kt.Must(t, err)
		kt.Says(t, errors.New(verified(t, store)), "offsets 4 through 4")
	}
}

// A forgetful store says that the segment at offset 1 is not there, as a gateway may.
type forgetful struct {
	segment.Store
	deleter
}

func (f forgetful) Stat(ctx context.Context, name string) (int64, time.Time, error) {
	if place, _ := layout.Parse(name); place.Start == 1 {
		return 0, time.Time{}, fs.ErrNotExist
	}
	return f.deleter.Stat(ctx, name)
}

func TestPruneDoesNotPassASegmentThatSeemsToBeGone(t *testing.T) {
	t.Parallel()
	store := fiveSegments(t)
	_, err := pruneAll(t.Context(), forgetful{store, store.(prune.Store)})
	kt.Must(t, err)
	kt.Says(t, errors.New(verified(t, store)), "offsets 1 through 4")
}

// A beheaded store loses its two newest segments once it has been listed.
type beheaded struct {
	segment.Store
	deleter
}

func (b beheaded) Open(ctx context.Context, name string) (segment.File, error) {
	for _, start := range []int64{3, 4} {
		if err := b.Delete(ctx, layout.Place{Topic: "t", Start: start, Extension: ".parquet"}.Name()); err != nil {
			return nil, err
		}
	}
	return b.Store.Open(ctx, name)
}

func TestPruneNeverEmptiesAChainThatLosesItsNewestMeanwhile(t *testing.T) {
	t.Parallel()
	store := fiveSegments(t)
	_, err := pruneAll(t.Context(), beheaded{store, store.(prune.Store)})
	kt.Must(t, err)
	kt.Says(t, errors.New(verified(t, store)), "offsets 0 through 2")
}

// An overtaken store is pruned just before its reader opens a file.
type overtaken struct {
	segment.Store
	t     *testing.T
	start int64
}

func (o overtaken) Open(ctx context.Context, name string) (segment.File, error) {
	if place, ok := layout.Parse(name); ok && place.Start == o.start {
		_, err := pruneAll(ctx, o.Store)
		kt.Must(o.t, err)
	}
	return o.Store.Open(ctx, name)
}

func TestAPruneIsNoDamageToThoseWhoRead(t *testing.T) {
	t.Parallel()
	at := func(start int64) *catalog.Catalog {
		return &catalog.Catalog{Store: overtaken{fiveSegments(t), t, start}, Formats: formats}
	}
	kt.Says(t, errors.New(verified(t, at(2).Store)), "offsets 4 through 4", "ok: 1 row in 1 segment")
	found, err := ls.Run(t.Context(), at(3), nil)
	kt.Must(t, err)
	kt.Equal(t, "segments", found.Partitions[0].Segments, 1)
	kt.Must(t, cat.Run(t.Context(), at(0), io.Discard, cat.Bound{}, cat.Bound{}))

	// What cat has printed by then would be followed by a gap.
	kt.Is(t, cat.Run(t.Context(), at(2), io.Discard, cat.Bound{}, cat.Bound{}), catalog.ErrPruned)
}
