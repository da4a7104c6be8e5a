package copier

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/storage/tally"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/jsonl"
)

func (a *archive) mustCopyTo(sink Sink, want string, changes ...func(*Config)) {
	a.t.Helper()
	out, err := a.copyTo(sink, changes...)
	kt.Must(a.t, err)
	kt.Equal(a.t, "the report", out, "t: "+want+"\n")
}

func span(start, end int64) segment.Range { return segment.Range{Start: start, End: end} }

func TestSmallSegmentsAreJoinedUpToTheLimitsAndNoneIsSplit(t *testing.T) {
	a := newArchive(t).addPairs(5)
	for want, limit := range map[string]func(*Config){
		"0-4:4 4-8:4 8-10:2":             maxRows(5),
		"0-6:6 6-10:4":                   func(cfg *Config) { cfg.MaxBytes = 60 },
		"0-2:2 2-4:2 4-6:2 6-8:2 8-10:2": maxRows(1),
		"0-10:10":                        func(cfg *Config) { cfg.MaxMemory, cfg.SpillDir = 1, t.TempDir() },
	} {
		sink := new(memorySink)
		_, err := a.copyTo(sink, limit)
		kt.Must(t, err)
		kt.Equal(t, "the chain", sink.chain(), want)
		kt.Equal(t, "the offsets", fmt.Sprint(sink.offsets), "[0 1 2 3 4 5 6 7 8 9]")
	}
}

func TestTheInfosAreThoseThatABuilderWouldGive(t *testing.T) {
	a, sink := newArchive(t), new(memorySink)
	a.add(infoOf(10, 14, span(10, 12)), 12, 13) // The segments before it have been pruned.
	a.add(infoOf(14, 15))
	a.add(infoOf(15, 22, span(16, 20)), 15, 20)
	a.add(infoOf(22, 23))
	a.mustCopyTo(sink, "4 rows in 2 segments", maxRows(2))
	var got []string
	for _, i := range sink.infos {
		got = append(got, fmt.Sprint(i.Source(), i.Start, i.End, i.LeaderEpoch, i.FirstTimestamp.UnixMilli(), i.LastTimestamp.UnixMilli(), i.SkippedBefore, i.Skipped))
	}
	kt.Equal(t, "the Infos", fmt.Sprintf("%q", got), `["{c t id} 0 15 15 12 13 [] [{0 12}]" "{c t id} 15 23 23 15 20 [{0 12}] [{16 20}]"]`)
	a.mustCopyTo(sink, "0 rows in 0 segments")

	a.add(infoOf(23, 24))
	a.mustCopyTo(sink, "0 rows in 1 segment")
	kt.Equal(t, "skipped before the last", fmt.Sprint(sink.infos[2].SkippedBefore), "[{0 12} {16 20}]")
}

func TestACopyGoesOnFromWhereverTheDestinationEnds(t *testing.T) {
	a := newArchive(t)
	a.add(infoOf(0, 2), 0, 1)
	a.add(infoOf(2, 10, span(4, 8)), 2, 3, 8, 9)
	for end, want := range map[int64]string{2: "[2 3 8 9] [{4 8}]", 3: "[3 8 9] [{4 8}]", 6: "[8 9] [{6 8}]", 9: "[9] []", 10: "[] []", 50: "[] []"} {
		sink := &memorySink{infos: []segment.Info{infoOf(0, end)}}
		_, err := a.copyTo(sink)
		kt.Must(t, err)
		kt.Equal(t, fmt.Sprint("the offsets and the skipped ones after ", end), fmt.Sprint(sink.offsets, sink.infos[len(sink.infos)-1].Skipped), want)
	}
}

func TestWhatTheFootersShowIsRefusedBeforeAnythingIsStored(t *testing.T) {
	other := func(start, end int64) segment.Info {
		info := infoOf(start, end)
		info.TopicID = "another"
		return info
	}
	for want, spoil := range map[string]func(*archive, *memorySink){
		"offsets 2 through 3 are missing":                 func(a *archive, _ *memorySink) { a.remove(2) },
		"cannot be read":                                  func(a *archive, _ *memorySink) { kt.Must(t, os.Truncate(a.path(2), 30)) },
		"overlaps":                                        func(a *archive, _ *memorySink) { a.add(infoOf(3, 4), 3) },
		`with ID "id" and not "another"`:                  func(a *archive, _ *memorySink) { a.add(other(6, 7), 6) },
		"the destination belongs to another topic":        func(_ *archive, s *memorySink) { s.infos = []segment.Info{other(0, 2)} },
		"up to offset 1, and the source only from 2 on; ": func(a *archive, s *memorySink) { a.remove(0); s.infos = []segment.Info{infoOf(0, 1)} },
	} {
		a, sink := newArchive(t).addPairs(3), new(memorySink)
		spoil(a, sink)
		_, err := a.copyTo(sink, maxRows(1))
		kt.Says(t, err, "t: ", want)
		kt.Equal(t, "prepared, and rows", fmt.Sprint(sink.prepared, len(sink.offsets)), "false 0")
	}
}

func TestNoRecordOfADamagedSegmentIsStored(t *testing.T) {
	for want, spoil := range map[string]func(*archive){
		"offset 9 of partition 0 is out of place": func(a *archive) { a.add(infoOf(4, 6), 4, 9) },
		"offset 4 of partition 0 is out of place": func(a *archive) { a.add(infoOf(4, 6), 5, 4) },
		"it has 1 rows, and its Info says 2": func(a *archive) {
			info := infoOf(4, 6)
			info.Rows = 2
			a.add(info, 4)
		},
		"cannot be read": func(a *archive) {
			a.add(infoOf(4, 6), 4, 5)
			data, err := os.ReadFile(a.path(4))
			kt.Must(t, err)
			data[len(data)-40] ^= 1
			kt.Must(t, os.WriteFile(a.path(4), data, 0o600))
		},
	} {
		a, sink := newArchive(t), new(memorySink)
		a.format = jsonl.Format{}
		spoil(a.addPairs(2))
		out, err := a.copyTo(sink)
		kt.Says(t, err, "the source's "+a.name(4), want)
		kt.Equal(t, "the report and the chain", out+sink.chain(), "t: 4 rows in 1 segment\n0-4:4")
	}
}

func TestRecordsThatTheDestinationHasPassedOverAreAnError(t *testing.T) {
	a := newArchive(t).addPairs(3)
	sink := &memorySink{infos: []segment.Info{infoOf(0, 4, span(0, 3))}}
	_, err := a.copyTo(sink)
	kt.Says(t, err, "passed over offsets 0 through 2 of partition 0", "copy to a new destination")
	kt.Equal(t, "the rest is copied", fmt.Sprint(sink.offsets), "[4 5]")
}

func TestASourceWithManyGapsIsCopiedAgainWithNoComplaint(t *testing.T) {
	a, sink := newArchive(t), new(memorySink)
	for i := range int64(70) {
		a.add(infoOf(2*i, 2*i+2, span(2*i, 2*i+1)), 2*i+1)
	}
	a.mustCopyTo(sink, "70 rows in 70 segments", maxRows(1))
	a.mustCopyTo(sink, "0 rows in 0 segments")
}

func TestARivalThatCutsOtherwiseIsFollowed(t *testing.T) {
	a, sink := newArchive(t).addPairs(4), new(memorySink)
	sink.around = func(store func() error) error {
		sink.around, sink.infos, sink.offsets = nil, []segment.Info{infoOf(0, 3)}, []int64{0, 1, 2}
		return store()
	}
	a.mustCopyTo(sink, "5 rows in 2 segments", maxRows(4))
	kt.Equal(t, "the offsets", fmt.Sprint(sink.offsets), "[0 1 2 3 4 5 6 7]")
}

func TestAFailureIsTriedAgainAndALostAnswerRepeatsNothing(t *testing.T) {
	a, sink, calls := newArchive(t).addPairs(2), new(memorySink), 0
	sink.around = func(store func() error) error {
		if calls++; calls == 1 {
			return chain.ErrAway
		}
		return errors.Join(store(), errors.New("the answer was lost"))
	}
	a.mustCopyTo(sink, "4 rows in 2 segments", maxRows(2))
	kt.Equal(t, "the offsets, and the calls", fmt.Sprint(sink.offsets, calls), "[0 1 2 3] 3")
}

func TestRefusedRightsAndAChainThatGoesBackEndTheCopy(t *testing.T) {
	a := newArchive(t).addPairs(2)
	_, err := a.copyTo(&memorySink{around: func(func() error) error { return fs.ErrPermission }})
	kt.Is(t, err, fs.ErrPermission, "publishing offsets 0 to 4 of partition 0")

	sink := &memorySink{infos: []segment.Info{infoOf(0, 1), infoOf(1, 2)}}
	sink.around = func(store func() error) error {
		sink.infos = sink.infos[:1]
		return store()
	}
	_, err = a.copyTo(sink)
	kt.Says(t, err, "has gone back from offset 2 to 1")
}

// A oneCommitSink lets no Publish return until all the segments that it awaits are encoded.
type oneCommitSink struct {
	memorySink
	awaited   atomic.Int32
	committed chan struct{}
}

func (s *oneCommitSink) Publish(ctx context.Context, _ segment.Info, _ iter.Seq2[*kgo.Record, error]) error {
	tally.QueueOf(ctx).Encoded()
	if s.awaited.Add(-1) == 0 {
		close(s.committed)
	}
	select {
	case <-s.committed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestMorePartitionsThanSlotsCanShareACommit(t *testing.T) {
	a, sink, n := newArchive(t), &oneCommitSink{committed: make(chan struct{})}, int32(runtime.GOMAXPROCS(0)+10)
	sink.awaited.Store(n)
	for partition := range n {
		info := infoOf(0, 1)
		info.Partition = partition
		a.add(info, 0)
	}
	a.mustCopyTo(sink, fmt.Sprintf("%d rows in %[1]d segments", n))
}
