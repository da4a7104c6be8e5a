package segment_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
)

type offsets = map[int32]int64

// rangeOf assigns a range of partition 0.
func rangeOf(from, until int64) segment.Assignment {
	return segment.Assignment{Partitions: []int32{0}, From: offsets{0: from}, Until: offsets{0: until}}
}

func spans(r segment.Result) (text string) {
	for _, i := range r.Segments {
		text += fmt.Sprintf("%d-%d ", i.Start, i.End)
	}
	return text + fmt.Sprint(r.Rows, " rows, next ", r.Next)
}

func TestARangeIsStoredExactlyAndJoinsNoGroup(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(4))
	s.Produce(100, 0, 1, 2)
	p := kt.NewProcess(t)
	result := s.mustRun(s.builder(p.Pool, segment.Config{MaxRows: 25}),
		segment.Assignment{Partitions: []int32{3, 1, 0, 1}, From: offsets{0: 10}, Until: offsets{0: 50, 1: 5, 3: 0}})
	kt.Equal(t, "the result", fmt.Sprint(result.Ended, result.Rows, result.Next), "until45 map[0:50 1:5 3:0]")
	kt.Equal(t, "the chains", s.chain(0)+"|"+s.chain(1)+"|"+s.chain(2)+s.chain(3), "0-35:25(skipped 0-10) 35-50:15|0-5:5|")
	kt.Equal(t, "the commit", s.Committed(0), 50)
	kt.Equal(t, "joins", p.Wire.Count(kmsg.JoinGroup), 0)
}

func TestAnAssignmentCanBeSentTwice(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Key.Group = ""
	s.Produce(100, 0)
	cfg := segment.Config{MaxRows: 10}
	b, other := s.builder(kt.NewProcess(t).Pool, cfg), s.builder(kt.NewProcess(t).Pool, cfg)
	first := s.mustRun(b, rangeOf(5, 30))
	kt.Equal(t, "the first time", spans(first), "0-15 15-25 25-30 25 rows, next map[0:30]")
	for _, again := range []*segment.Builder{b, other} {
		kt.Equal(t, "the same segments", reflect.DeepEqual(s.mustRun(again, rangeOf(5, 30)).Segments, first.Segments), true)
	}
	kt.Equal(t, "partly stored", spans(s.mustRun(b, rangeOf(15, 45))), "15-25 25-30 30-40 40-45 30 rows, next map[0:45]")
	kt.Equal(t, "long past", spans(s.mustRun(b, rangeOf(20, 30))), "15-25 25-30 15 rows, next map[0:45]")

	// Each of the two now remembers an end that the other has moved.
	kt.Equal(t, "after a rival", spans(s.mustRun(other, rangeOf(30, 43))), "30-40 40-45 15 rows, next map[0:45]")
	s.mustRun(other, rangeOf(45, 52))
	kt.Equal(t, "in the middle of the range", spans(s.mustRun(b, rangeOf(45, 60))), "45-52 52-60 15 rows, next map[0:60]")
	kt.Equal(t, "with no gap", spans(s.mustRun(other, rangeOf(60, 61))), "60-61 1 rows, next map[0:61]")
}

func TestAChainThatEndsBeforeFromIsAGapAndNothingIsWritten(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(2))
	s.Produce(50, 0, 1)
	b := s.builder(kt.NewProcess(t).Pool, segment.Config{MaxRows: 10})
	s.mustRun(b, segment.Assignment{Partitions: []int32{1}, Until: offsets{1: 10}})
	_, err := s.run(b, segment.Assignment{Partitions: []int32{0, 1}, From: offsets{0: 0, 1: 20}, StopAtEnd: true})
	gap, ok := errors.AsType[*segment.GapError](err)
	kt.Equal(t, fmt.Sprint("a gap: ", err), ok && *gap == segment.GapError{Partition: 1, From: 20, ChainEnd: 10}, true)
	kt.Equal(t, "the chains", s.chain(0)+"|"+s.chain(1), "|0-10:10")
}

func TestARangeThatTheLogLacksIsAnError(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(10, 0)
	b := s.builder(kt.NewProcess(t).Pool, segment.Config{})
	for _, a := range []segment.Assignment{rangeOf(50, 60), rangeOf(50, 50)} {
		_, err := s.run(b, a)
		kt.Equal(t, fmt.Sprint("out of range: ", err), errors.As(err, new(*lease.OutOfRangeError)), true)
	}
	kt.Equal(t, "the commit", s.Committed(0), -1)
	kt.Equal(t, "a range that it has", spans(s.mustRun(b, rangeOf(0, 10))), "0-10 10 rows, next map[0:10]")
}

func TestBadRangesAreNamed(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	b := s.builder(kt.NewProcess(t).Pool, segment.Config{})
	for want, a := range map[string]segment.Assignment{
		"is empty":                 {Partitions: []int32{}},
		"partition -1":             {Partitions: []int32{-1}},
		"partition 7":              {Partitions: []int32{7}},
		"not both":                 {Partitions: []int32{0}, AllPartitions: true},
		"choose its partitions":    {Until: offsets{0: 1}},
		"names partition 1":        {Partitions: []int32{0}, From: offsets{1: 0}},
		"negative offset -2":       rangeOf(-2, 5),
		`"until" 5 is before "fro`: rangeOf(6, 5),
	} {
		_, err := s.run(b, a)
		kt.Says(t, err, want)
	}
}

func TestStopAtEndIsAboutTheChosenPartitionsAlone(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(5))
	s.Key.Group = ""
	s.Produce(10, 0, 1, 2, 3)
	s.DeleteBelow(2, 10)
	b := s.builder(kt.NewProcess(t).Pool, segment.Config{})
	result := s.mustRun(b, segment.Assignment{Partitions: []int32{0, 2, 3, 4}, From: offsets{3: 10}, StopAtEnd: true})
	kt.Equal(t, "why it ended", result.Ended, segment.EndedStopAtEnd)
	kt.Equal(t, "the chains", s.chain(0)+"|"+s.chain(1)+s.chain(2)+s.chain(3), "0-10:10|")

	latest := kt.NewProcessWith(t, pool.Config{}, pool.ConsumerConfig{Start: lease.Latest()})
	kt.Equal(t, "from the latest", s.mustRun(s.builder(latest.Pool, segment.Config{}), segment.Assignment{AllPartitions: true, StopAtEnd: true}).Rows, 0)
}

func (s *site) startTask(b *segment.Builder, a segment.Assignment) *segment.Task {
	a.Key = s.Key
	task := b.Start(kt.Context(s.t), a)
	s.t.Cleanup(func() { // Or it might still write while the test's folder is removed.
		task.Abort()
		<-task.Done()
	})
	return task
}

func awaitProgress(t *testing.T, task *segment.Task, partition int32, want segment.Progress) {
	t.Helper()
	kt.Await(t, func() error { return kt.Want("progress", task.Progress()[partition], want) })
}

func TestReplicasAgreeOnTheirEndAndOnEveryByte(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(2)
	topic.Key.Group = ""
	var sites []*site
	var tasks []*segment.Task
	highest := offsets{}
	// They read the same log in different batches, and are paused at different places.
	for i, fetch := range []int32{1 << 20, 1} {
		if i > 0 {
			topic.Begin(3, 0)(false)
			topic.Begin(17, 0)(true)
		}
		topic.Begin(10, 0)(true)
		end := topic.HighWatermark(0)
		s := newSite(t, topic)
		task := s.startTask(s.builder(kt.NewProcess(t, kgo.FetchMaxPartitionBytes(fetch)).Pool, segment.Config{MaxRows: 10}), segment.Assignment{Partitions: []int32{0, 1}})
		kt.Await(t, func() error { return kt.Want("read", task.Progress()[0].Read, end) })
		at, err := task.Pause(kt.Context(t))
		kt.Must(t, err)
		kt.Equal(t, "where it paused", fmt.Sprint(at), fmt.Sprint(offsets{0: end, 1: 0}))
		sites, tasks, highest = append(sites, s), append(tasks, task), at
	}
	topic.Produce(5, 0, 1)
	kt.Says(t, tasks[1].StopAt(offsets{0: 11, 1: 0}), "44")
	for i, task := range tasks {
		kt.Must(t, task.StopAt(highest))
		result, err := task.Wait()
		kt.Must(t, err)
		kt.Equal(t, "the end", fmt.Sprint(result.Ended, result.Next), "untilmap[0:44 1:0]")
		kt.Equal(t, "the chain", sites[i].chain(0), "0-10:10 10-25:10 25-36:10 36-44:7")
	}
	for _, start := range []int64{0, 10, 25, 36} {
		one, err := os.ReadFile(sites[0].path(start))
		other, otherErr := os.ReadFile(sites[1].path(start))
		kt.Must(t, errors.Join(err, otherErr))
		kt.Equal(t, fmt.Sprint("the files from ", start, " are the same"), bytes.Equal(one, other), true)
	}
}

func TestAPausedTaskReadsNothingUntilItIsUnpaused(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(25, 0)
	b := s.builder(kt.NewProcess(t).Pool, segment.Config{MaxRows: 10})
	s.mustRun(b, rangeOf(0, 5))
	task := s.startTask(b, segment.Assignment{Partitions: []int32{0}, Paused: true})
	pause := func(want int64) {
		t.Helper()
		at, err := task.Pause(kt.Context(t))
		kt.Must(t, err)
		kt.Equal(t, "the position", at[0], want)
	}
	pause(5)
	task.Unpause()
	awaitProgress(t, task, 0, segment.Progress{Stored: 25, Read: 25, End: 25})
	pause(25)
	s.Produce(8, 0)
	pause(25)
	kt.Must(t, task.StopAt(offsets{0: 40}))
	awaitProgress(t, task, 0, segment.Progress{Stored: 25, Read: 33, End: 33})
	kt.Must(t, task.StopAt(offsets{0: 33}))
	result, err := task.Wait()
	kt.Must(t, err)
	kt.Equal(t, "the result", spans(result), "5-15 15-25 25-33 28 rows, next map[0:33]")

	// One replica may end before the others are paused.
	pause(33)
	kt.Must(t, task.StopAt(offsets{0: 33}))
	kt.Says(t, task.StopAt(offsets{0: 34}), "stopped reading")
	kt.Equal(t, "progress at the end", task.Progress()[0].Stored, 33)
}

func TestATaskThatWaitsForItsPartitionTakesOrders(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(10, 0)
	p := kt.NewProcess(t)
	holder := p.Lease(s.Key, pool.Partitions(0))
	task := s.startTask(s.builder(p.Pool, segment.Config{}), segment.Assignment{Partitions: []int32{0}})
	kt.Equal(t, "it has no progress", task.Progress() == nil, true)
	kt.Must(t, task.StopAt(offsets{0: 4}))
	holder.Release()
	result, err := task.Wait()
	kt.Must(t, err)
	kt.Equal(t, "the result", spans(result), "0-4 4 rows, next map[0:4]")
}

func TestARangeIsFinishedAfterARivalsShorterSegment(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(50, 0)
	store, arrived, open := gated(s.store)
	wait := s.start(s.builder(kt.NewProcess(t).Pool, segment.Config{Store: store}), rangeOf(0, 40))
	<-arrived
	s.mustRun(s.builder(kt.NewProcess(t).Pool, segment.Config{}), rangeOf(0, 15))
	open()
	result := wait()
	kt.Must(t, result.err)
	kt.Equal(t, "the result", spans(result.Result), "0-15 15-40 40 rows, next map[0:40]")
}
