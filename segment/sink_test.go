package segment_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klease-io/klease/internal/output"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

func TestASinkGetsEachRecordOnceAcrossAssignmentsAndProcesses(t *testing.T) {
	t.Parallel()
	s, sink := newSite(t, kt.Start(t).NewTopic(1)), newMemSink()
	s.Produce(25, 0)
	p := kt.NewProcess(t)
	result := s.mustRun(s.builder(p.Pool, segment.Config{Sink: sink, MaxRows: 10}), segment.Assignment{MaxRecords: 15})
	kt.Equal(t, "the result", offsetsOf(result.Segments), "0-10 10-15")
	kt.Equal(t, "the commit", s.Committed(0), 15)
	kt.Must(t, p.Close(kt.Context(t)))

	s.SetCommit(0, 20) // The chain wins.
	s.mustDrain(segment.Config{Sink: sink})
	sink.storedOnce(t, 25, 0)
}

func TestASinkThatWasEmptiedBetweenAssignmentsIsFilledAgain(t *testing.T) {
	t.Parallel()
	s, sink := newSite(t, kt.Start(t).NewTopic(1)), newMemSink()
	s.Produce(10, 0)
	b := s.builder(kt.NewProcess(t).Pool, segment.Config{Sink: sink})
	s.mustRun(b, segment.Assignment{MaxRecords: 5})
	clear(sink.infos)
	clear(sink.values)
	s.mustRun(b, segment.Assignment{StopAtEnd: true})
	sink.storedOnce(t, 10, 0)
}

func TestAfterAnUnknownOutcomeTheSinkIsAskedAndNotWrittenToTwice(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lands     bool
		publishes int64
	}{"it landed": {true, 1}, "it did not": {false, 2}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, sink := newSite(t, kt.Start(t).NewTopic(1)), newMemSink()
			s.Produce(10, 0)
			var publishes atomic.Int64
			p := kt.NewProcess(t)
			result := s.mustRun(s.builder(p.Pool, segment.Config{Sink: hookedSink{Sink: sink, publish: func(ctx context.Context, info segment.Info, rs records) (err error) {
				first := publishes.Add(1) == 1
				if c.lands || !first {
					err = sink.Publish(ctx, info, rs)
				}
				if first {
					return errors.New("the connection broke")
				}
				return err
			}}}), segment.Assignment{MaxRecords: 10})
			sink.storedOnce(t, 10, 0)
			kt.Equal(t, "the result", offsetsOf(result.Segments), "0-10")
			kt.Equal(t, "calls of Publish, and rows read", [2]int64{publishes.Load(), rowsRead(p.Pool)}, [2]int64{c.publishes, 10})
		})
	}
}

func TestASinkThatChangesRecordsInPlaceGetsThemUnchangedInItsNextTry(t *testing.T) {
	t.Parallel()
	s, sink := newSite(t, kt.Start(t).NewTopic(1)), newMemSink()
	s.Produce(10, 0)
	var tries atomic.Int64
	s.mustDrain(segment.Config{Sink: hookedSink{Sink: sink, publish: func(ctx context.Context, info segment.Info, rs records) error {
		if tries.Add(1) > 1 {
			return sink.Publish(ctx, info, rs)
		}
		for r := range rs {
			clear(r.Value)
		}
		return errors.New("the connection broke")
	}}})
	sink.storedOnce(t, 10, 0)
}

func TestASinkThatListsItsSegmentsOutOfOrderIsAnError(t *testing.T) {
	t.Parallel()
	s, sink := newSite(t, kt.Start(t).NewTopic(1)), newMemSink()
	s.Produce(30, 0)
	b := s.builder(kt.NewProcess(t).Pool, segment.Config{Sink: listingSink{sink}, MaxRows: 10})
	s.mustRun(b, rangeOf(0, 30))
	slices.Reverse(sink.infos[0][:2])
	_, err := s.run(b, rangeOf(0, 30))
	kt.Says(t, err, "from offset 0 after one that ends at 20")
}

func TestARivalThatReachesASinkFirstWins(t *testing.T) {
	t.Parallel()
	for _, answer := range []string{"a conflict", "an unknown outcome"} {
		t.Run(answer, func(t *testing.T) {
			t.Parallel()
			s, sink := newSite(t, kt.Start(t).NewTopic(1)), newMemSink()
			s.Produce(20, 0)
			rival := s.inAnotherGroup()
			rivals := rival.builder(kt.NewProcess(t).Pool, segment.Config{Sink: sink})
			result, err := s.drain(segment.Config{MaxRows: 10, Sink: hookedSink{Sink: sink, publish: func(ctx context.Context, info segment.Info, rs records) error {
				if info.Start == 0 {
					if _, err := rival.run(rivals, rangeOf(0, 7)); err != nil || answer != "a conflict" {
						return errors.Join(err, errors.New("the connection broke"))
					}
				}
				return sink.Publish(ctx, info, rs)
			}}}, pool.ConsumerConfig{})
			kt.Must(t, err)
			sink.storedOnce(t, 20, 0)
			kt.Equal(t, "the result", offsetsOf(result.Segments), "7-17 17-20")
		})
	}
}

// A listingSink has the optional method Segments.
type listingSink struct{ *memSink }

func (l listingSink) Segments(_ context.Context, _ segment.Source, partition int32, from int64) iter.Seq2[segment.Info, error] {
	l.mu.Lock()
	defer l.mu.Unlock()
	infos := l.infos[partition]
	return func(yield func(segment.Info, error) bool) {
		for _, info := range infos {
			if info.End > from && !yield(info, nil) {
				return
			}
		}
	}
}

func TestARangeCanBeSentTwiceToASink(t *testing.T) {
	t.Parallel()
	for listed, wrap := range map[string]func(*memSink) segment.Sink{
		"20-30":            func(m *memSink) segment.Sink { return m },
		"0-10 10-20 20-30": func(m *memSink) segment.Sink { return listingSink{m} },
	} {
		s, sink := newSite(t, kt.Start(t).NewTopic(1)), newMemSink()
		s.Produce(40, 0)
		b := s.builder(kt.NewProcess(t).Pool, segment.Config{Sink: wrap(sink), MaxRows: 10})
		s.mustRun(b, rangeOf(0, 30))
		again := s.mustRun(b, rangeOf(0, 30))
		kt.Equal(t, "the second result", fmt.Sprint(offsetsOf(again.Segments), " ", again.Next, " ", again.Ended), listed+" map[0:30] until")
		kt.Equal(t, "the end of an earlier range", s.mustRun(b, rangeOf(0, 10)).Ended, segment.EndedUntil)
		_, err := s.run(b, rangeOf(35, 40))
		kt.Equal(t, "a gap is refused", errors.As(err, new(*segment.GapError)), true)
		sink.storedOnce(t, 30, 0)
	}
}

func TestARangeThatASinksChainSkippedLongAgoIsAnError(t *testing.T) {
	t.Parallel()
	s, sink := newSite(t, kt.Start(t).NewTopic(1)), newMemSink()
	s.Produce(50, 0)
	b := s.builder(kt.NewProcess(t).Pool, segment.Config{Sink: sink, MaxRows: 10})
	s.mustRun(b, rangeOf(10, 30))
	s.mustRun(b, rangeOf(30, 50))
	_, err := s.run(b, rangeOf(0, 10))
	kt.Says(t, err, "offsets 0 to 10", "skipped")
	s.mustRun(b, rangeOf(10, 20))
}

func TestReplicasOnSinksAgreeOnTheirEnd(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(25, 0)
	for range 2 {
		sink := newMemSink()
		task := s.startTask(s.builder(kt.NewProcess(t).Pool, segment.Config{Sink: sink, MaxRows: 10}), segment.Assignment{Partitions: []int32{0}, Paused: true})
		at, err := task.Pause(kt.Context(t))
		kt.Must(t, errors.Join(err, kt.Want("the position", at[0], 0), task.StopAt(map[int32]int64{0: 23})))
		_, err = task.Wait()
		kt.Must(t, err)
		kt.Equal(t, "the chain", sink.chain(), "0-10 10-20 20-23")
	}
}

func TestWhatLastReturnsIsChecked(t *testing.T) {
	t.Parallel()
	s, sink := newSite(t, kt.Start(t).NewTopic(1)), newMemSink()
	s.Produce(10, 0)
	p := kt.NewProcess(t)
	s.mustRun(s.builder(p.Pool, segment.Config{Sink: sink}), segment.Assignment{MaxRecords: 5})
	for words, spoil := range map[string]func(*segment.Info){
		"the cluster with ID":    func(i *segment.Info) { i.ClusterID = "another" },
		"another topic named":    func(i *segment.Info) { i.TopicID = "another" },
		`the topic ""`:           func(i *segment.Info) { *i = segment.Info{End: i.End} },
		"segment of partition 3": func(i *segment.Info) { i.Partition = 3 },
		"offsets 7 to 5":         func(i *segment.Info) { i.Start = 7 },
		"starts and ends at":     func(i *segment.Info) { i.End, i.Rows = 0, 0 },
		"9 rows do not fit":      func(i *segment.Info) { i.Rows = 9 },
		"4 to 8 is out of place": func(i *segment.Info) { i.Skipped = []segment.Range{{Start: 4, End: 8}} },
		"newer than this klease": func(i *segment.Info) { i.Version = 99 },
		"so it was truncated":    func(i *segment.Info) { i.End = 50 },
	} {
		_, err := s.run(s.builder(p.Pool, segment.Config{Sink: hookedSink{Sink: sink, last: func(ctx context.Context, src segment.Source, partition int32) (segment.Info, bool, error) {
			info, ok, err := sink.Last(ctx, src, partition)
			spoil(&info)
			return info, ok, err
		}}}), segment.Assignment{StopAtEnd: true})
		if !errors.As(err, new(*lease.OutOfRangeError)) || words != "so it was truncated" { // Poll or the wait for the end may notice that first.
			kt.Says(t, err, words)
		}
		sink.storedOnce(t, 5, 0)
	}
}

func TestASinkWhoseConflictsContradictItsLastIsAnErrorAndNoEndlessLoop(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(10, 0)
	p := kt.NewProcess(t)
	b := s.builder(p.Pool, segment.Config{Sink: hookedSink{Sink: newMemSink(), publish: func(context.Context, segment.Info, records) error { return segment.ErrConflict }}})
	b.SetPatience(100 * time.Millisecond)
	_, err := s.run(b, segment.Assignment{MaxRecords: 10})
	kt.Says(t, err, "refuses the segment as a conflict")
	kt.Equal(t, "rows read", rowsRead(p.Pool), 10)
}

func TestASinksRefusalIsNotTriedAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(10, 0)
	_, err := s.drain(segment.Config{Sink: hookedSink{Sink: newMemSink(), publish: func(context.Context, segment.Info, records) error { return fs.ErrPermission }}}, pool.ConsumerConfig{})
	kt.Is(t, err, fs.ErrPermission, "publishing the segment from offset 0 of partition 0")
	kt.Equal(t, "the commit", s.Committed(0), -1)
}

func TestRecordsCannotBeReadAfterPublishHasReturned(t *testing.T) {
	t.Parallel()
	s, sink := newSite(t, kt.Start(t).NewTopic(1)), newMemSink()
	s.Produce(10, 0)
	var kept records
	s.mustDrain(segment.Config{Sink: hookedSink{Sink: sink, publish: func(ctx context.Context, info segment.Info, rs records) error {
		kept = rs
		return sink.Publish(ctx, info, rs)
	}}})
	var err error
	for _, err = range kept {
	}
	kt.Says(t, err, "after Publish had returned")
}

type namedSink struct {
	*memSink
	id string
}

func (n namedSink) ID(context.Context) (string, error) { return n.id, nil }

func TestSinksWithDifferentIDsCannotShareAGroup(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(2))
	s.Produce(5, 0, 1)
	first := namedSink{newMemSink(), "postgres://user:hunter2@one/db"}
	s.mustRun(s.builder(kt.NewProcess(t).Pool, segment.Config{Sink: first}), segment.Assignment{StopAtEnd: true})
	for _, second := range []segment.Config{{Sink: namedSink{newMemSink(), "postgres://user:hunter2@two/db"}}, {Sink: newMemSink()}, {}} {
		_, err := s.drain(second, pool.ConsumerConfig{})
		kt.Is(t, err, output.ErrShared)
		kt.Equal(t, "the password is shown", strings.Contains(err.Error(), "hunter2"), false)
	}
	s.mustDrain(segment.Config{Sink: first})
}

func TestAConfigHasASinkOrAStoreAndNotBoth(t *testing.T) {
	t.Parallel()
	p := kt.NewProcess(t).Pool
	_, err := segment.NewBuilder(p, segment.Config{Sink: newMemSink(), Format: parquet.Format{}})
	kt.Says(t, err, "takes the place of Store and Format")
	_, err = segment.NewBuilder(p, segment.Config{})
	kt.Says(t, err, "or a Sink")
}

// This sink takes any segment but one, and its Last stays at the first.
func TestASinkWhoseChainGoesBackAgainAndAgainIsAnError(t *testing.T) {
	t.Parallel()
	s, sink := newSite(t, kt.Start(t).NewTopic(1)), newMemSink()
	s.Produce(10, 0)
	b := s.builder(kt.NewProcess(t).Pool, segment.Config{MaxRows: 2, Sink: hookedSink{Sink: sink, publish: func(ctx context.Context, info segment.Info, rs records) error {
		switch info.Start {
		case 0:
			return sink.Publish(ctx, info, rs)
		case 2:
			return nil
		}
		return errors.New("a value is too long for its column")
	}}})
	_, err := awaitEnd(t, s.startTask(b, segment.Assignment{StopAtEnd: true}))
	kt.Says(t, err, "ends at offset 2", "up to 4", "second time")
}

// A database that fails over to a replica may lose its last transactions.
func TestSegmentsThatASinkLosesOnceAreStoredAgain(t *testing.T) {
	t.Parallel()
	s, sink := newSite(t, kt.Start(t).NewTopic(1)), newMemSink()
	s.Produce(10, 0)
	var lost atomic.Bool
	s.mustDrain(segment.Config{MaxRows: 2, Sink: hookedSink{Sink: sink, publish: func(ctx context.Context, info segment.Info, rs records) error {
		if info.Start == 2 && !lost.Swap(true) {
			return nil
		}
		return sink.Publish(ctx, info, rs)
	}}})
	sink.storedOnce(t, 10, 0)
}

// A describingSink happens to have a method of the same name as the sink of files.
type describingSink struct{ segment.Sink }

func (describingSink) Describe(info segment.Info) segment.Info {
	info.Rows = 0
	return info
}

func TestASinksOtherMethodsAreNotCalled(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(10, 0)
	kt.Equal(t, "rows", s.mustDrain(segment.Config{Sink: describingSink{newMemSink()}}).Rows, 10)
}
