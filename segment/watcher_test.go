package segment_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool/pooltest"
	"github.com/klease-io/klease/segment"
)

// An audience makes watchers that check the promises to them at every call, and writes down what they are told.
type audience struct {
	t    *testing.T
	sink *memSink
	hook func(call string) // runs within each call

	mu    sync.Mutex
	calls map[int32][]string
	open  map[int32]*seer
}

func newAudience(t *testing.T, sink *memSink) *audience {
	return &audience{t: t, sink: sink, hook: func(string) {}, calls: map[int32][]string{}, open: map[int32]*seer{}}
}

type seer struct {
	*audience
	partition      int32
	boundary, next int64
	busy           atomic.Bool
}

func (a *audience) watch(_ segment.Source, partition int32, start int64) segment.Watcher {
	w := &seer{audience: a, partition: partition, boundary: start, next: start}
	a.mu.Lock()
	if a.open[partition] != nil {
		a.t.Errorf("partition %d has two open watchers", partition)
	}
	a.open[partition] = w
	a.mu.Unlock()
	w.during("Watch", fmt.Sprint("watch ", start))
	return w
}

// during checks that the call overlaps no other, and that the sink has all below the boundary.
func (w *seer) during(call, words string) {
	if !w.busy.CompareAndSwap(false, true) {
		w.t.Errorf("%s overlaps another call", call)
	}
	defer w.busy.Store(false)
	if stored := int64(len(w.sink.stored(w.partition))); stored < w.boundary || w.next < w.boundary {
		w.t.Errorf("%s: the boundary is %d, the sink ends at %d and the watcher at %d", call, w.boundary, stored, w.next)
	}
	w.hook(call)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open[w.partition] != w {
		w.t.Errorf("%s came after Close", call)
	}
	calls := w.calls[w.partition]
	if n := len(calls); call == "Add" && strings.HasPrefix(calls[n-1], "add") { // How records are batched makes no difference.
		calls = calls[:n-1]
	}
	w.calls[w.partition] = append(calls, words)
}

func (w *seer) Add(records []*kgo.Record) {
	for _, r := range records {
		if r.Offset != w.next || string(r.Value) != kt.Value(w.partition, int(w.next)) {
			w.t.Errorf("got %q at offset %d, want offset %d", r.Value, r.Offset, w.next)
		}
		w.next++
	}
	w.during("Add", fmt.Sprint("add to ", w.next))
}

func (w *seer) Published(info segment.Info) {
	if info.Start != w.boundary {
		w.t.Errorf("a segment starts at %d, and the boundary is %d", info.Start, w.boundary)
	}
	w.boundary = info.End
	w.during("Published", fmt.Sprint("published ", info.End))
}

func (w *seer) Close() {
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.open, w.partition)
	}()
	w.during("Close", "close")
}

func (a *audience) heard(partition int32) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return strings.Join(a.calls[partition], ", ")
}

func (a *audience) await(partition int32, want string) {
	a.t.Helper()
	kt.Await(a.t, func() error { return kt.Want("the calls", a.heard(partition), want) })
}

func (a *audience) config(cfg segment.Config) segment.Config {
	cfg.Sink, cfg.Watch = a.sink, a.watch
	return cfg
}

func mustEnd(t *testing.T, task *segment.Task, want segment.Reason) segment.Result {
	t.Helper()
	result, err := awaitEnd(t, task)
	kt.Must(t, err)
	kt.Equal(t, "the reason", result.Ended, want)
	return result
}

func awaitEnd(t *testing.T, task *segment.Task) (segment.Result, error) {
	t.Helper()
	select {
	case <-task.Done():
	case <-time.After(kt.Patience):
		t.Fatalf("the task has not ended; its trouble is %v", task.Trouble())
	}
	return task.Wait()
}

func TestAWatcherBeginsAtTheChainsEndAndSeesRowsBeforeTheyAreStored(t *testing.T) {
	t.Parallel()
	s, a := newSite(t, kt.Start(t).NewTopic(2)), newAudience(t, newMemSink())
	s.Produce(4, 0)
	s.mustDrain(segment.Config{Sink: a.sink})

	task := s.startTask(s.builder(kt.NewProcess(t).Pool, a.config(segment.Config{MaxRows: 5})), segment.Assignment{})
	a.await(0, "watch 4")
	a.await(1, "watch 0")
	s.Produce(3, 0)
	a.await(0, "watch 4, add to 7")
	kt.Equal(t, "the chain", a.sink.chain(), "0-4")
	s.Produce(3, 0)
	a.await(0, "watch 4, add to 10, published 9")
	task.Stop()
	mustEnd(t, task, segment.EndedStop)
	kt.Equal(t, "the calls", a.heard(0)+" | "+a.heard(1), "watch 4, add to 10, published 9, published 10, close | watch 0, close")
}

func TestAWatcherHasHeardOfASegmentThatCameOfAgeWhenAdvanceReturns(t *testing.T) {
	t.Parallel()
	rig, a := pooltest.New(t, pooltest.Config{}), newAudience(t, newMemSink())
	b, err := segment.NewBuilder(rig.Pool, a.config(segment.Config{MaxAge: time.Minute}))
	kt.Must(t, err)
	task := b.Start(kt.Context(t), segment.Assignment{Key: rig.Key})
	rig.Produce(0, kt.Value(0, 0), kt.Value(0, 1))
	rig.AwaitRead()
	rig.Advance(time.Minute)
	kt.Equal(t, "the calls", a.heard(0), "watch 0, add to 2, published 2")
	task.Stop()
	mustEnd(t, task, segment.EndedStop)
}

// Partitions' segments tend to come of age together, which must not hold up the rows that come meanwhile.
func TestWatchersGetNewRowsWhileEveryPartitionsSegmentIsBeingPublished(t *testing.T) {
	t.Parallel()
	partitions := int32(2*runtime.GOMAXPROCS(0) + 12) // More than can wait for a sink in a backlog.
	s, a := newSite(t, kt.Start(t).NewTopic(int(partitions))), newAudience(t, newMemSink())
	_, release := a.blockAt(t, "Publish")
	cfg := a.hooked()
	cfg.MaxRows = 2
	task := s.startTask(s.builder(kt.NewProcess(t).Pool, cfg), segment.Assignment{})
	for p := range partitions {
		s.Produce(2, p)
		a.await(p, "watch 0, add to 2")
	}
	s.Produce(1, 0)
	a.await(0, "watch 0, add to 3")
	release()
	task.Stop()
	mustEnd(t, task, segment.EndedStop)
	a.sink.storedOnce(t, 3, 0)
}

func TestAWatcherIsGivenNoRowPastMaxRecords(t *testing.T) {
	t.Parallel()
	s, a := newSite(t, kt.Start(t).NewTopic(1)), newAudience(t, newMemSink())
	s.Produce(10, 0)
	b := s.builder(kt.NewProcess(t).Pool, a.config(segment.Config{}))
	s.mustRun(b, segment.Assignment{MaxRecords: 4})
	s.mustRun(b, segment.Assignment{MaxRecords: 3})
	kt.Equal(t, "the calls", a.heard(0), "watch 0, add to 4, published 4, close, watch 4, add to 7, published 7, close")
}

func TestAWatcherThatARivalOvertakesIsClosedAndTheNextBeginsAtTheNewEnd(t *testing.T) {
	t.Parallel()
	s, a := newSite(t, kt.Start(t).NewTopic(1)), newAudience(t, newMemSink())
	s.Produce(8, 0)
	task := s.startTask(s.builder(kt.NewProcess(t).Pool, a.config(segment.Config{MaxRows: 10})), segment.Assignment{})
	a.await(0, "watch 0, add to 8")
	rival := s.inAnotherGroup()
	rival.mustRun(rival.builder(kt.NewProcess(t).Pool, segment.Config{Sink: a.sink}), rangeOf(0, 3))
	s.Produce(2, 0)
	a.await(0, "watch 0, add to 10, close, watch 3, add to 10")
	task.Stop()
	mustEnd(t, task, segment.EndedStop)
	a.sink.storedOnce(t, 10, 0)
}

func TestAWatcherIsClosedWhenItsPartitionGoes(t *testing.T) {
	t.Parallel()
	for grace, calls := range map[time.Duration][2]string{
		0:         {"watch 0, add to 2, close", ", watch 0, add to 2"},
		time.Hour: {"watch 0, add to 2, published 2, close", ", watch 2"},
	} {
		rig, a := pooltest.New(t, pooltest.Config{}), newAudience(t, newMemSink())
		b, err := segment.NewBuilder(rig.Pool, a.config(segment.Config{Grace: grace}))
		kt.Must(t, err)
		rig.Produce(0, kt.Value(0, 0), kt.Value(0, 1))
		task := b.Start(kt.Context(t), segment.Assignment{Key: rig.Key})
		a.await(0, "watch 0, add to 2")
		rig.TakePartition(0)
		a.await(0, calls[0])
		rig.ReturnPartition(0)
		a.await(0, calls[0]+calls[1])
		task.Stop()
		mustEnd(t, task, segment.EndedStop)
		a.sink.storedOnce(t, 2, 0)
	}
}

// blockAt has the first call of that name wait for release. entered is closed when it has begun.
func (a *audience) blockAt(t *testing.T, name string) (entered <-chan struct{}, release func()) {
	in, out := make(chan struct{}), make(chan struct{})
	enter, release := sync.OnceFunc(func() { close(in) }), sync.OnceFunc(func() { close(out) })
	a.hook = func(call string) {
		if call == name {
			enter()
			<-out
		}
	}
	t.Cleanup(release)
	return in, release
}

func awaitTrouble(t *testing.T, task *segment.Task, words ...string) {
	t.Helper()
	kt.Await(t, func() error {
		err := task.Trouble()
		if err == nil || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(err.Error(), w) }) {
			return errors.Join(fmt.Errorf("the trouble does not mention %q", words), err)
		}
		return nil
	})
}

func TestASlowWatcherShowsInTroubleAndLosesNothing(t *testing.T) {
	t.Parallel()
	for _, call := range []string{"Watch", "Add", "Published", "Close"} {
		t.Run(call, func(t *testing.T) {
			t.Parallel()
			s, a := newSite(t, kt.Start(t).NewTopic(1)), newAudience(t, newMemSink())
			s.Produce(10, 0)
			_, release := a.blockAt(t, call)
			task := s.startTask(s.builder(kt.NewProcess(t).Pool, a.config(segment.Config{})), segment.Assignment{MaxRecords: 10})
			awaitTrouble(t, task, "the watcher of partition 0", "has not answered")
			if call == "Add" {
				kt.Equal(t, "the chain before Add has returned", a.sink.chain(), "")
			}
			release()
			kt.Must(t, mustEnd(t, task, segment.EndedMaxRecords).Trouble)
			kt.Equal(t, "the calls", a.heard(0), "watch 0, add to 10, published 10, close")
			a.sink.storedOnce(t, 10, 0)
		})
	}
}

func TestAPartitionsNextWatcherWaitsUntilOneThatHungIsClosed(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	s, a := newSite(t, kt.Start(t).NewTopic(1)), newAudience(t, newMemSink())
	s.Produce(10, 0)
	entered, release := a.blockAt(t, "Add")
	b := s.builder(kt.NewProcess(t).Pool, a.config(segment.Config{}))
	first := s.startTask(b, segment.Assignment{})
	<-entered
	first.Abort()
	kt.Says(t, mustEnd(t, first, segment.EndedAbort).Trouble, "watcher", "left running")

	stopped := s.startTask(b, segment.Assignment{})
	awaitTrouble(t, stopped, "watcher")
	stopped.Stop()
	mustEnd(t, stopped, segment.EndedStop)

	last := s.startTask(b, segment.Assignment{MaxRecords: 10})
	release()
	mustEnd(t, last, segment.EndedMaxRecords)
	kt.Equal(t, "the calls", a.heard(0), "watch 0, add to 10, close, watch 0, add to 10, published 10, close")
}

func TestTwoAssignmentsOfOneBuilderCannotWatchOnePartition(t *testing.T) {
	t.Parallel()
	s, a := newSite(t, kt.Start(t).NewTopic(1)), newAudience(t, newMemSink())
	b := s.builder(kt.NewProcess(t).Pool, a.config(segment.Config{}))
	first := s.startTask(b, segment.Assignment{})
	a.await(0, "watch 0")
	_, err := s.inAnotherGroup().run(b, segment.Assignment{})
	kt.Says(t, err, "only one watcher")
	first.Stop()
	mustEnd(t, first, segment.EndedStop)
}

func TestWatchMayReturnNil(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(10, 0)
	var source segment.Source
	result := s.mustDrain(segment.Config{Watch: func(src segment.Source, _ int32, _ int64) segment.Watcher {
		source = src
		return nil
	}})
	s.storedOnce(10, 0)
	kt.Equal(t, "the source", source, result.Segments[0].Source())
}

// A filter is a watcher that keeps no record, and clears its slice to say so.
type filter struct{}

func (filter) Add(records []*kgo.Record) { clear(records) }
func (filter) Published(segment.Info)    {}
func (filter) Close()                    {}

func TestAWatcherThatFiltersItsSliceInPlaceChangesNothingThatIsStored(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(10, 0)
	s.mustDrain(segment.Config{Watch: func(segment.Source, int32, int64) segment.Watcher { return filter{} }})
	s.storedOnce(10, 0)
}
