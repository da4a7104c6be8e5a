package segment_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
)

// A countedStore notes the kind of each call.
type countedStore struct {
	segment.Store
	mu    sync.Mutex
	calls []string
}

func (c *countedStore) note(call string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls = append(c.calls, call)
}

func (c *countedStore) take() (calls []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	calls, c.calls = c.calls, nil
	return calls
}

func (c *countedStore) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	c.note("create")
	return c.Store.Create(ctx, name, write)
}

func (c *countedStore) Open(ctx context.Context, name string) (segment.File, error) {
	c.note("open")
	return c.Store.Open(ctx, name)
}

func (c *countedStore) List(ctx context.Context, prefix, after string) iter.Seq2[string, error] {
	c.note("list")
	return c.Store.List(ctx, prefix, after)
}

func TestAWarmAssignmentCostsWhatItTouches(t *testing.T) {
	t.Parallel()
	for _, chosen := range []bool{false, true} {
		s := newSite(t, kt.Start(t).NewTopic(16))
		store := &countedStore{Store: s.store}
		b := s.builder(kt.NewProcess(t).Pool, segment.Config{Store: store})
		a := segment.Assignment{AllPartitions: chosen, StopAtEnd: true}
		s.Produce(1, 0, 1, 2, 3)
		result := s.mustRun(b, a)
		a.StopAtEnd, a.MaxRecords = false, 1
		// Only an empty chain is listed, so the cost cannot grow with a chain.
		for _, c := range []struct {
			partition int32
			want      string
		}{{2, "[open open create open]"}, {9, "[open list create list]"}, {9, "[open open create open]"}} {
			if store.take(); chosen {
				a.From = result.Next
			}
			s.Produce(1, c.partition)
			result = s.mustRun(b, a)
			kt.Equal(t, "the calls", fmt.Sprint(store.take()), c.want)
		}
		s.mustRun(b, segment.Assignment{AllPartitions: chosen, StopAtEnd: true})
		kt.Equal(t, "the calls with nothing to write", len(store.take()), 0)
		s.storedOnce(2, 2, 9)
	}
}

func TestAChainIsLookedUpAgainAfterABreakInOwnership(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(10, 0)
	p, store := kt.NewProcess(t), &countedStore{Store: s.store}
	b := s.builder(p.Pool, segment.Config{Store: store})
	s.mustRun(b, segment.Assignment{StopAtEnd: true})
	p.ReapIdle()
	store.take()
	s.mustRun(b, segment.Assignment{StopAtEnd: true})
	kt.Equal(t, "it was listed", slices.Contains(store.take(), "list"), true)
}

func TestAWarmAssignmentGoesOnAfterARivalWhateverHasExpiredSince(t *testing.T) {
	t.Parallel()
	for name, expire := range map[string]func(*site){
		"nothing":      func(*site) {},
		"the records":  func(s *site) { s.DeleteBelow(0, 25) },
		"the segments": func(s *site) { kt.Must(t, errors.Join(os.Remove(s.path(0)), os.Remove(s.path(10)))) },
	} {
		s := newSite(t, kt.Start(t).NewTopic(1))
		s.Produce(10, 0)
		b := s.builder(kt.NewProcess(t, kgo.FetchMaxPartitionBytes(1)).Pool, segment.Config{})
		chosen := func(until int64) segment.Assignment {
			return segment.Assignment{Partitions: []int32{0}, Until: offsets{0: until}}
		}
		s.mustRun(b, chosen(10))
		for range 15 { // So that the idle consumer has fetched some of them, but not all.
			s.Produce(2, 0)
		}
		s.mustRun(s.builder(kt.NewProcess(t).Pool, segment.Config{MaxRows: 10}), chosen(30))
		expire(s)
		kt.Equal(t, "after "+name, spans(s.mustRun(b, chosen(40))), "30-40 10 rows, next map[0:40]")
		s.chain(0)
	}
}

func TestANameThatIsUsedAgainIsWarnedOf(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	var log, laterLog kt.Log
	p := kt.NewProcessWith(t, pool.Config{Logger: log.Logger()}, pool.ConsumerConfig{})
	b := s.builder(p.Pool, segment.Config{})
	for _, want := range []string{"0-10:10", "0-20:20"} {
		s.Produce(10, 0)
		s.mustRun(b, segment.Assignment{StopAtEnd: true})
		kt.Equal(t, "the chain", s.chain(0), want)
		kt.Must(t, os.Remove(s.path(0)))
	}
	kt.Says(t, errors.New(log.String()), "every segment of a partition has been deleted", "name is used again", "+00000000000000000000.parquet")

	kt.Must(t, p.Close(kt.Context(t)))
	later := kt.NewProcessWith(t, pool.Config{Logger: laterLog.Logger()}, pool.ConsumerConfig{})
	s.mustRun(s.builder(later.Pool, segment.Config{}), segment.Assignment{StopAtEnd: true})
	kt.Says(t, errors.New(laterLog.String()), "name is used again", "keep each partition's newest")
}

func TestAWarmAssignmentThatRetentionOvertakesStoresWhatItHasAndSaysSo(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(10, 0)
	b := s.builder(kt.NewProcess(t, kgo.FetchMaxPartitionBytes(1)).Pool, segment.Config{})
	s.mustRun(b, rangeOf(0, 5))
	for range 15 {
		s.Produce(2, 0)
	}
	s.DeleteBelow(0, 35)
	result, err := s.run(b, rangeOf(5, 40))
	outside, ok := errors.AsType[*lease.OutOfRangeError](err)
	kt.Equal(t, fmt.Sprint("out of range where the chain ends: ", err), ok && outside.Offset == result.Next[0] && result.Rows >= 5, true)
}

func TestAChainThatIsRememberedAsEmptyCanStillHaveAGap(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(30, 0)
	b := s.builder(kt.NewProcess(t).Pool, segment.Config{})
	s.mustRun(b, rangeOf(0, 0))
	s.mustRun(s.builder(kt.NewProcess(t).Pool, segment.Config{}), rangeOf(0, 10))
	_, err := s.run(b, rangeOf(20, 20))
	kt.Equal(t, fmt.Sprint("a gap: ", err), errors.As(err, new(*segment.GapError)), true)
	kt.Equal(t, "the commit", s.Committed(0), 10)
}

func TestNextNeverPassesASegmentOfTheRangeThatIsNotListed(t *testing.T) {
	t.Parallel()
	for from, want := range map[int64]string{0: "0-10 10-20 20-30 30 rows, next map[0:30]", 10: "10-20 20-30 20 rows, next map[0:30]"} {
		s := newSite(t, kt.Start(t).NewTopic(1))
		s.Produce(40, 0)
		b := s.builder(kt.NewProcess(t).Pool, segment.Config{})
		s.mustRun(b, rangeOf(0, from))
		s.mustRun(s.builder(kt.NewProcess(t).Pool, segment.Config{MaxRows: 10}), rangeOf(from, 30))
		a, stop := rangeOf(from, 100), make(chan struct{})
		a.Stop = stop
		task := s.startTask(b, a)
		kt.Await(t, func() error { return kt.Want("read", task.Progress()[0].Read, 40) })
		close(stop)
		result, err := task.Wait()
		kt.Must(t, err)
		kt.Equal(t, "the result", spans(result), want)
	}
}
