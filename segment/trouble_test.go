package segment_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
)

// A listHook runs before each listing of partition 0's folder, and may fail it.
type listHook struct {
	segment.Store
	before func(context.Context) error
}

func (h listHook) List(ctx context.Context, prefix, after string) iter.Seq2[string, error] {
	if strings.Contains(prefix, "partition=0/") {
		if err := h.before(ctx); err != nil {
			return func(yield func(string, error) bool) { yield("", err) }
		}
	}
	return h.Store.List(ctx, prefix, after)
}

func TestAFolderThatCannotBeListedHoldsUpItsPartitionAlone(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"fails", "hangs"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, kt.Start(t).NewTopic(3))
			s.Produce(10, 0, 1, 2)
			mended := make(chan struct{})
			store := listHook{s.store, func(ctx context.Context) error {
				if fault == "hangs" {
					select {
					case <-mended:
					case <-ctx.Done():
					}
				}
				select {
				case <-mended:
					return nil
				default:
					return errors.New("503")
				}
			}}
			p := kt.NewProcess(t)
			wait := s.start(s.builder(p.Pool, segment.Config{Store: store}), segment.Assignment{StopAtEnd: true})
			s.AwaitCommit(1, 10)
			s.AwaitCommit(2, 10)
			kt.Says(t, p.Stats().Consumers[0].LastError, "partition=0/")
			close(mended)
			kt.Must(t, wait().err)
			s.storedOnce(10, 0, 1, 2)
		})
	}
}

func TestAFolderThatIsRefusedEndsTheAssignmentOnceTheOthersAreStored(t *testing.T) {
	t.Parallel()
	for _, stopAtEnd := range []bool{true, false} {
		s := newSite(t, kt.Start(t).NewTopic(3))
		s.Produce(10, 0, 1, 2)
		store := listHook{s.store, func(context.Context) error { return fs.ErrPermission }}
		_, err := s.run(s.builder(kt.NewProcess(t).Pool, segment.Config{Store: store}), segment.Assignment{StopAtEnd: stopAtEnd})
		kt.Is(t, err, fs.ErrPermission, "partition=0/")
		s.storedOnce(10, 1, 2)
	}
}

func TestAStoreThatIsAwayShowsWhileItLasts(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(10, 0)
	var mended atomic.Bool
	store := &hookedStore{Store: s.store, around: func(_ context.Context, _ string, create func() error) error {
		if !mended.Load() {
			return errors.New("503")
		}
		return create()
	}}
	p, stop := kt.NewProcess(t), make(chan struct{})
	task := s.startTask(s.builder(p.Pool, segment.Config{Store: store, MaxRows: 10}), segment.Assignment{Stop: stop})
	kt.Await(t, func() error { return kt.Want("trouble", task.Trouble() != nil, true) })
	kt.Says(t, task.Trouble(), "publishing", "503")
	kt.Says(t, p.Stats().Consumers[0].LastError, "publishing", "503")
	mended.Store(true)
	kt.Await(t, task.Trouble)
	close(stop)
	result, err := task.Wait()
	kt.Must(t, errors.Join(err, result.Trouble))
}

func TestAnAssignmentThatReadNothingWhileKafkaWasAwayDoesNotPassForQuiet(t *testing.T) {
	t.Parallel()
	cluster := kt.StartFake(t)
	s := newSite(t, cluster.NewTopic(1))
	s.Key.Group = ""
	p := kt.NewProcess(t)
	task := s.startTask(s.builder(p.Pool, segment.Config{}), segment.Assignment{Partitions: []int32{0}, MaxDuration: time.Minute})
	kt.Await(t, func() error { return kt.Want("partitions", len(task.Progress()), 1) })
	cluster.Fake.Close()
	kt.Await(t, func() error { // A request that was under way gets an EOF, which names none.
		return kt.Want("trouble that names a broker", strings.Contains(fmt.Sprint(task.Trouble()), "127.0.0.1:"), true)
	})
	p.Clock.Advance(time.Minute)
	_, err := task.Wait()
	kt.Says(t, err, "nothing could be read in 1m", "127.0.0.1:")
}

func TestStopAtEndStoresTheOthersWhileAPartitionHasNoLeader(t *testing.T) {
	t.Parallel()
	cluster := kt.StartFake(t)
	s := newSite(t, cluster.NewTopic(3))
	s.Produce(10, 0, 1, 2)
	fault := cluster.Fake.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.Metadata, kmsg.ListOffsets, kmsg.Fetch}, Topic: s.Key.Topic, Partitions: []int32{1}, Err: kerr.LeaderNotAvailable, Count: -1,
	})
	var log kt.Log
	p := kt.NewProcessWith(t, pool.Config{Logger: log.Logger()}, pool.ConsumerConfig{Options: []kgo.Opt{kgo.MetadataMinAge(50 * time.Millisecond)}})
	wait := s.start(s.builder(p.Pool, segment.Config{}), segment.Assignment{StopAtEnd: true})
	s.AwaitCommit(0, 10)
	s.AwaitCommit(2, 10)
	log.Await(t, `the others go on" topic=`+s.Key.Topic+" group="+s.Key.Group+" cluster="+p.Stats().Consumers[0].Key.Cluster+" partitions=[1]")
	fault.Remove()
	kt.Must(t, wait().err)
	s.storedOnce(10, 0, 1, 2)
}

func TestAStartThatWasAskedForIsNoWarning(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Send(&kgo.Record{Timestamp: time.Now().Add(-time.Hour)}, &kgo.Record{})
	var log kt.Log
	p := kt.NewProcessWith(t, pool.Config{Logger: log.Logger()}, pool.ConsumerConfig{Start: lease.At(time.Now().Add(-time.Minute))})
	s.mustRun(s.builder(p.Pool, segment.Config{}), segment.Assignment{StopAtEnd: true})
	kt.Equal(t, "the chain", s.chain(0), "0-2:1(skipped 0-1)")
	kt.Equal(t, "a warning in "+log.String(), strings.Contains(log.String(), "not stored"), false)
}

func TestAnUploadThatHangsShowsWhileItLasts(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(10, 0)
	store, arrived, open := gated(s.store)
	b := s.builder(kt.NewProcess(t).Pool, segment.Config{Store: store})
	b.SetPatience(10 * time.Millisecond)
	task := s.startTask(b, segment.Assignment{MaxRecords: 10})
	name := <-arrived
	kt.Await(t, func() error { return kt.Want("trouble", strings.Contains(fmt.Sprint(task.Trouble()), name), true) })
	open()
	result, err := task.Wait()
	kt.Must(t, errors.Join(err, result.Trouble))
}

func TestAStoreThatIsOnlySlowIsTroubleButNoError(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	store := listHook{s.store, func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}}
	p := kt.NewProcess(t)
	task := s.startTask(s.builder(p.Pool, segment.Config{Store: store}), segment.Assignment{MaxDuration: time.Minute})
	kt.Await(t, func() error { return kt.Want("trouble", task.Trouble() != nil, true) })
	p.Clock.Advance(time.Minute)
	result, err := task.Wait()
	kt.Must(t, err)
	kt.Says(t, result.Trouble, "has not answered")
}
