package segment_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/pool/pooltest"
	"github.com/klease-io/klease/segment"
)

var userCalls = []string{"Last", "Publish", "Watch", "Add", "Published", "Close"}

// hooked returns a Config in which the audience's hook also runs within the sink's calls.
func (a *audience) hooked() segment.Config {
	return segment.Config{Watch: a.watch, Sink: hookedSink{
		last: func(ctx context.Context, src segment.Source, partition int32) (segment.Info, bool, error) {
			a.hook("Last")
			return a.sink.Last(ctx, src, partition)
		},
		publish: func(ctx context.Context, info segment.Info, rs records) error {
			a.hook("Publish")
			return a.sink.Publish(ctx, info, rs)
		},
	}}
}

func TestAPanicInASinkOrAWatcherIsAnErrorAndLosesNothing(t *testing.T) {
	t.Parallel()
	for _, name := range userCalls {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, a := newSite(t, kt.Start(t).NewTopic(1)), newAudience(t, newMemSink())
			s.Produce(10, 0)
			var once sync.Once
			a.hook = func(call string) {
				if call == name {
					once.Do(func() { panic("out of cheese") })
				}
			}
			b := s.builder(kt.NewProcess(t).Pool, a.hooked())
			_, err := s.run(b, segment.Assignment{StopAtEnd: true})
			kt.Says(t, err, "panicked: out of cheese", "partition 0")
			if name == "Watch" { // It returned no watcher to close.
				clear(a.open)
			}
			s.mustRun(b, segment.Assignment{StopAtEnd: true})
			a.sink.storedOnce(t, 10, 0)
		})
	}
}

func TestASinkThatEndsItsGoroutineIsAnError(t *testing.T) {
	t.Parallel()
	s, a := newSite(t, kt.Start(t).NewTopic(1)), newAudience(t, newMemSink())
	a.hook = func(string) { runtime.Goexit() }
	_, err := s.drain(a.hooked(), pool.ConsumerConfig{})
	kt.Says(t, err, "the sink panicked")
}

func TestASinkOrAWatcherThatHangsShowsInTroubleAndHoldsUpNeitherCloseNorWait(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	for _, name := range userCalls {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, a := newSite(t, kt.Start(t).NewTopic(1)), newAudience(t, newMemSink())
			s.Produce(10, 0)
			a.blockAt(t, name)
			p := kt.NewProcess(t)
			b := s.builder(p.Pool, a.hooked())
			b.SetPatience(time.Second)
			task := s.startTask(b, segment.Assignment{MaxRecords: 10})
			awaitTrouble(t, task, "partition 0", "has not answered")
			kt.Must(t, p.Close(kt.Context(t)))
			result, err := awaitEnd(t, task)
			kt.Is(t, err, lease.ErrEnded)
			kt.Says(t, result.Trouble, "left running")
		})
	}
}

// A Builder publishes only so many segments at once, whichever task they are of.
func TestATaskThatWaitsBehindAnothersHungCallsShowsInTrouble(t *testing.T) {
	t.Parallel()
	slots, cluster, sink := runtime.GOMAXPROCS(0)+4, kt.Start(t), newMemSink()
	locked, other := newSite(t, cluster.NewTopic(slots)), newSite(t, cluster.NewTopic(1))
	var hung atomic.Int64
	for partition := range slots {
		locked.Produce(1, int32(partition))
	}
	other.Produce(1, 0)
	b := locked.builder(kt.NewProcess(t).Pool, segment.Config{MaxRows: 1, Sink: hookedSink{Sink: sink, publish: func(ctx context.Context, info segment.Info, rs records) error {
		if info.Topic == other.Key.Topic {
			return sink.Publish(ctx, info, rs)
		}
		hung.Add(1)
		<-ctx.Done()
		return ctx.Err()
	}, last: func(context.Context, segment.Source, int32) (segment.Info, bool, error) {
		return segment.Info{}, false, nil
	}}})
	b.SetPatience(time.Second)
	first := locked.startTask(b, segment.Assignment{AllPartitions: true})
	kt.Await(t, func() error { return kt.Want("calls that hang", hung.Load(), int64(slots)) })
	second := other.startTask(b, segment.Assignment{MaxRecords: 1})
	awaitTrouble(t, second, "has not answered", "other segments")
	first.Abort()
	kt.Must(t, mustEnd(t, second, segment.EndedMaxRecords).Trouble)
	sink.storedOnce(t, 1, 0)
}

// A silentID is a sink that never says who it is.
type silentID struct {
	segment.Sink
	asked chan struct{}
}

func (s silentID) ID(ctx context.Context) (string, error) {
	close(s.asked)
	<-ctx.Done()
	return "", ctx.Err()
}

func TestATaskThatWaitsForItsSinksIDEndsWithThePool(t *testing.T) {
	t.Parallel()
	s, p := newSite(t, kt.Start(t).NewTopic(1)), kt.NewProcess(t)
	sink := silentID{newMemSink(), make(chan struct{})}
	task := s.startTask(s.builder(p.Pool, segment.Config{Sink: sink}), segment.Assignment{})
	<-sink.asked
	kt.Must(t, p.Close(kt.Context(t)))
	_, err := awaitEnd(t, task)
	kt.Is(t, err, pool.ErrClosed)
}

// The records' memory is used again once they are freed, which must wait for the call.
func TestAPublishThatWasLeftBehindStillReadsItsOwnRecords(t *testing.T) {
	t.Parallel()
	s, sink := newSite(t, kt.Start(t).NewTopic(2)), newMemSink()
	s.Produce(10, 0, 1)
	entered, release, returned := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	b := s.builder(kt.NewProcess(t).Pool, segment.Config{Sink: hookedSink{Sink: sink, publish: func(ctx context.Context, info segment.Info, rs records) error {
		if info.Partition == 1 {
			return sink.Publish(ctx, info, rs)
		}
		close(entered)
		<-release
		returned <- sink.Publish(ctx, info, rs)
		return nil
	}}})
	task := s.startTask(b, rangeOf(0, 10))
	<-entered
	task.Abort()
	mustEnd(t, task, segment.EndedAbort)
	s.mustRun(b, segment.Assignment{Partitions: []int32{1}, StopAtEnd: true})
	close(release)
	kt.Must(t, <-returned)
	sink.storedOnce(t, 10, 0, 1)
}

func TestAPanicAfterAnAbortShowsInTheResult(t *testing.T) {
	t.Parallel()
	s, a := newSite(t, kt.Start(t).NewTopic(1)), newAudience(t, newMemSink())
	a.hook = func(call string) {
		if call == "Close" {
			panic("out of cheese")
		}
	}
	task := s.startTask(s.builder(kt.NewProcess(t).Pool, a.hooked()), segment.Assignment{})
	a.await(0, "watch 0")
	task.Abort()
	kt.Says(t, mustEnd(t, task, segment.EndedAbort).Trouble, "out of cheese")
}

func TestAPublishThatHangsStaysInTroubleWhenTheNextClaimHasStoredItsSegment(t *testing.T) {
	t.Parallel()
	rig, sink := pooltest.New(t, pooltest.Config{}), newMemSink()
	var tries atomic.Int64
	release := make(chan struct{})
	b, err := segment.NewBuilder(rig.Pool, segment.Config{MaxRows: 1, Sink: hookedSink{Sink: sink, publish: func(ctx context.Context, info segment.Info, rs records) error {
		if tries.Add(1) == 1 {
			<-release
		}
		return sink.Publish(ctx, info, rs)
	}}})
	kt.Must(t, err)
	b.SetPatience(time.Second)
	rig.Produce(0, kt.Value(0, 0))
	task := b.Start(kt.Context(t), segment.Assignment{Key: rig.Key})
	awaitTrouble(t, task, "has not answered")
	rig.TakePartition(0)
	rig.ReturnPartition(0)
	awaitProgress(t, task, 0, segment.Progress{Stored: 1, Read: 1, End: 1})
	kt.Says(t, task.Trouble(), "has not answered")
	close(release)
	task.Stop()
	kt.Must(t, mustEnd(t, task, segment.EndedStop).Trouble)
	sink.storedOnce(t, 1, 0)
}
