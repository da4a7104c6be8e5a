package segment_test

import (
	"context"
	"errors"
	"iter"
	"os"
	"strings"
	"testing"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/jsonl"
	"github.com/klease-io/klease/segment/parquet"
)

func (s *site) segments(store segment.Store, from int64) (string, error) {
	var infos []segment.Info
	for info, err := range segment.Segments(kt.Context(s.t), store, parquet.Format{}, s.Key.Topic, 0, from) {
		if err != nil {
			return offsetsOf(infos), err
		}
		infos = append(infos, info)
	}
	return offsetsOf(infos), nil
}

func (s *site) hasSegments(from int64, want string) {
	s.t.Helper()
	got, err := s.segments(s.store, from)
	kt.Must(s.t, err)
	kt.Equal(s.t, "the segments", got, want)
}

func newSiteOfFourSegments(t *testing.T) *site {
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.hasSegments(0, "")
	s.Produce(40, 0)
	s.mustDrain(segment.Config{MaxRows: 10})
	return s
}

func TestSegmentsBeginsWithTheOneThatHoldsFrom(t *testing.T) {
	t.Parallel()
	s := newSiteOfFourSegments(t)
	for from, want := range map[int64]string{-2: "0-10 10-20 20-30 30-40", 0: "0-10 10-20 20-30 30-40", 19: "10-20 20-30 30-40", 20: "20-30 30-40", 39: "30-40", 40: "", 99: ""} {
		s.hasSegments(from, want)
	}
	kt.Must(t, errors.Join(os.Remove(s.path(0)), os.Remove(s.path(10))))
	s.hasSegments(5, "20-30 30-40")
}

func TestSegmentsReportsAHoleADamagedFileAndTheWrongFormat(t *testing.T) {
	t.Parallel()
	s := newSiteOfFourSegments(t)
	for _, err := range segment.Segments(t.Context(), s.store, jsonl.Format{}, s.Key.Topic, 0, 0) {
		kt.Says(t, err, "is in the format .parquet")
		kt.Must(t, os.Remove(s.path(20)))
	}
	for from, before := range map[int64]string{0: "0-10 10-20", 25: ""} {
		got, err := s.segments(s.store, from)
		kt.Says(t, err, "hole", "ends at offset 20")
		kt.Equal(t, "the segments before the hole", got, before)
	}
	kt.Must(t, os.WriteFile(s.path(30), []byte("not Parquet"), 0o600))
	_, err := s.segments(s.store, 30)
	kt.Says(t, err, "cannot read")
}

// A blindStore leaves a name out of its listings, as a folder may one that is added while it is read.
type blindStore struct {
	segment.Store
	missed string
}

func (b blindStore) List(ctx context.Context, prefix, after string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for name, err := range b.Store.List(ctx, prefix, after) {
			if !strings.HasSuffix(b.missed, name) && !yield(name, err) {
				return
			}
		}
	}
}

func TestSegmentsMissesNoFileThatAListingMisses(t *testing.T) {
	t.Parallel()
	s := newSiteOfFourSegments(t)
	for _, from := range []int64{10, 15} {
		got, err := s.segments(blindStore{s.store, s.path(10)}, from)
		kt.Must(t, err)
		kt.Equal(t, "the segments", got, "10-20 20-30 30-40")
	}
}

func TestSegmentsThatArePrunedWhileTheyAreListedAreAnError(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(8, 0)
	s.mustDrain(segment.Config{MaxRows: 2})
	var infos []segment.Info
	var failure error
	for info, err := range segment.Segments(kt.Context(t), s.store, parquet.Format{}, s.Key.Topic, 0, 0) {
		if failure = err; err == nil {
			infos = append(infos, info)
		}
		if info.End == 2 {
			kt.Must(t, errors.Join(os.Remove(s.path(0)), os.Remove(s.path(2))))
		}
	}
	kt.Equal(t, "the segments", offsetsOf(infos), "0-2")
	kt.Says(t, failure, "offsets 2 to 4", "pruned")
}
