package segment_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/segment"
)

func TestAbortDropsWhatIsOpenAndKeepsWhatIsPublished(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(15, 0)
	b := s.builder(kt.NewProcess(t).Pool, segment.Config{MaxRows: 10})
	task := s.startTask(b, segment.Assignment{})
	awaitProgress(t, task, 0, segment.Progress{Stored: 10, Read: 15, End: 15})
	task.Abort()
	result := mustEnd(t, task, segment.EndedAbort)
	kt.Equal(t, "the result", fmt.Sprint(offsetsOf(result.Segments), " ", result.Next, " ", result.CommitPending), "0-10 map[0:10] false")
	kt.Equal(t, "the chain and the commit", fmt.Sprint(s.chain(0), " ", s.Committed(0)), "0-10:10 10")

	kt.Equal(t, "the consumer is reused", s.mustRun(b, segment.Assignment{StopAtEnd: true}).Reused, true)
	s.storedOnce(15, 0)
	task.Abort()
	task.Stop()
	mustEnd(t, task, segment.EndedAbort)
}

func TestStopAndAbortEndATaskThatWaitsForItsConsumer(t *testing.T) {
	t.Parallel()
	s, p := newSite(t, kt.Start(t).NewTopic(1)), kt.NewProcess(t)
	p.Lease(s.Key)
	b := s.builder(p.Pool, segment.Config{})
	for reason, end := range map[segment.Reason]func(*segment.Task){segment.EndedStop: (*segment.Task).Stop, segment.EndedAbort: (*segment.Task).Abort} {
		task := s.startTask(b, segment.Assignment{})
		kt.Await(t, func() error { return kt.Want("callers that wait", p.Stats().Waiting, 1) })
		end(task)
		mustEnd(t, task, reason)
	}
}

func TestAbortCutsShortAStopThatWaitsForTheSink(t *testing.T) {
	t.Parallel()
	for _, lands := range []bool{false, true} {
		s, sink, entered := newSite(t, kt.Start(t).NewTopic(1)), newMemSink(), make(chan struct{})
		s.Produce(5, 0)
		task := s.startTask(s.builder(kt.NewProcess(t).Pool, segment.Config{Sink: hookedSink{Sink: sink, publish: func(ctx context.Context, info segment.Info, rs records) (err error) {
			close(entered)
			if <-ctx.Done(); lands {
				err = sink.Publish(ctx, info, rs)
			}
			return errors.Join(err, ctx.Err())
		}}}), segment.Assignment{})
		awaitProgress(t, task, 0, segment.Progress{Read: 5, End: 5})
		task.Stop()
		<-entered
		task.Abort()
		result := mustEnd(t, task, segment.EndedAbort)
		kt.Equal(t, "the result's segments", offsetsOf(result.Segments), sink.chain())
		kt.Equal(t, "Next", result.Next[0], int64(len(sink.stored(0))))
	}
}

func TestAbortDoesNotHideAnEarlierError(t *testing.T) {
	t.Parallel()
	s, sink, entered := newSite(t, kt.Start(t).NewTopic(1)), newMemSink(), make(chan struct{})
	s.Produce(5, 0)
	task := s.startTask(s.builder(kt.NewProcess(t).Pool, segment.Config{Sink: hookedSink{Sink: sink, publish: func(ctx context.Context, _ segment.Info, _ records) error {
		close(entered)
		<-ctx.Done()
		return ctx.Err()
	}}}), segment.Assignment{Partitions: []int32{0}})
	awaitProgress(t, task, 0, segment.Progress{Read: 5, End: 5})
	s.Recreate(1)
	<-entered // The error has ended the reading, and what was read is being published.
	task.Abort()
	_, err := awaitEnd(t, task)
	kt.Is(t, err, lease.ErrTopicRecreated)
}

func TestAnAbortIsNoErrorThoughThePoolClosesBeforeTheTaskHasEnded(t *testing.T) {
	t.Parallel()
	s, p := newSite(t, kt.Start(t).NewTopic(1)), kt.NewProcess(t)
	s.Produce(1, 0)
	entered, closed := make(chan struct{}), make(chan struct{})
	sink := hookedSink{Sink: newMemSink(), publish: func(ctx context.Context, _ segment.Info, _ records) error {
		close(entered)
		<-closed
		return ctx.Err()
	}}
	task := s.startTask(s.builder(p.Pool, segment.Config{Sink: sink, MaxRows: 1}), segment.Assignment{})
	<-entered
	task.Abort()
	kt.Must(t, p.Close(kt.Context(t)))
	close(closed)
	mustEnd(t, task, segment.EndedAbort)
}
