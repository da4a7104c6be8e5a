package segment_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/seam"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/pool/pooltest"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/jsonl"
	"github.com/klease-io/klease/segment/parquet"
)

func TestAssignmentsTakeExactlyTheirRowsAndExtendTheChain(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		s := newSite(t, kt.Start(t).NewTopic(3))
		s.Produce(100, 0, 1, 2)
		b := s.builder(kt.NewProcess(t, protocol).Pool, segment.Config{MaxRows: 25})
		for task := range 4 {
			result := s.mustRun(b, segment.Assignment{MaxRecords: 75})
			var rows int64
			for _, info := range result.Segments {
				rows += info.Rows
				kt.Equal(t, "within MaxRows", info.Rows <= 25, true)
			}
			kt.Equal(t, "rows", [2]int64{rows, result.Rows}, [2]int64{75, 75})
			kt.Equal(t, "reused", result.Reused, task > 0)
			kt.Equal(t, "why it ended", result.Ended, segment.EndedMaxRecords)
		}
		s.storedOnce(100, 0, 1, 2)
		kt.Equal(t, "the commit", s.Committed(2), 100)
	})
}

func TestASegmentIsCutBeforeItPassesMaxBytes(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	for _, size := range []int{40, 40, 40, 500, 60, 40, 1} {
		s.Send(&kgo.Record{Key: []byte("k"), Value: make([]byte, size-1)})
	}
	s.mustDrain(segment.Config{MaxBytes: 100})
	kt.Equal(t, "the chain", s.chain(0), "0-2:2 2-3:1 3-4:1 4-6:2 6-7:1")
}

// onRig runs an assignment against a pooltest Rig.
func onRig(t *testing.T, a segment.Assignment) (*pooltest.Rig, *site, func() ended) {
	rig := pooltest.New(t, pooltest.Config{Partitions: 2})
	s := newSite(t, &kt.Topic{Key: rig.Key})
	return rig, s, s.start(s.builder(rig.Pool, segment.Config{MaxAge: time.Minute}), a)
}

func TestAQuietTopicGetsOneFileAtTheAgeLimitAndNoEmptyOnes(t *testing.T) {
	t.Parallel()
	stop := make(chan struct{})
	rig, s, wait := onRig(t, segment.Assignment{Stop: stop})
	rig.AwaitRead()
	rig.Advance(time.Hour) // Silence does not age a segment.
	rig.Produce(0, "a", "b", "c")
	rig.AwaitRead()
	rig.Advance(time.Minute - time.Nanosecond)
	kt.Equal(t, "the chain", s.chain(0), "")
	rig.Advance(time.Nanosecond)
	kt.Equal(t, "the chain", s.chain(0), "0-3:3")
	kt.Equal(t, "the commit", rig.Committed(0), 3)

	rig.Advance(time.Hour)
	rig.Produce(0, make([]string, 500)...)
	rig.AwaitRead()
	close(stop)
	result := wait()
	kt.Must(t, result.err)
	kt.Equal(t, "why it ended", result.Ended, segment.EndedStop)
	kt.Equal(t, "the chains", s.chain(0)+"|"+s.chain(1), "0-3:3 3-503:500|")
}

func TestMaxDurationSealsWhatIsOpen(t *testing.T) {
	t.Parallel()
	var seen []segment.Info
	rig, s, wait := onRig(t, segment.Assignment{MaxDuration: 10 * time.Second, OnSegment: func(i segment.Info) { seen = append(seen, i) }})
	rig.Produce(1, "a", "b")
	rig.AwaitRead()
	rig.Advance(10 * time.Second)
	result := wait()
	kt.Must(t, result.err)
	kt.Equal(t, "why it ended", result.Ended, segment.EndedMaxDuration)
	kt.Equal(t, "the chain", s.chain(1), "0-2:2")
	stored, _ := s.read(parquet.Format{}, 1)
	kt.Equal(t, "OnSegment got what is stored, and Result nothing", reflect.DeepEqual(seen, stored) && result.Segments == nil, true)
}

func TestTheOpenSegmentOfARevokedPartitionIsDropped(t *testing.T) {
	t.Parallel()
	rig, s, wait := onRig(t, segment.Assignment{MaxRecords: 5})
	rig.Produce(0, "a", "b", "c")
	rig.AwaitRead()
	rig.TakePartition(0)
	rig.Produce(1, "a", "b", "c", "d", "e", "f")
	result := wait()
	kt.Must(t, result.err)
	kt.Equal(t, "the chains", s.chain(0)+"|"+s.chain(1), "|0-5:5")
	kt.Equal(t, "the commit", rig.Committed(0), -1)
}

func TestOffsetsWithNoRecordsAreCoveredToo(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Begin(10, 0)(true)
	s.mustDrain(segment.Config{MaxRows: 10})
	s.Begin(500, 0)(false)
	s.Begin(3, 0)
	s.mustDrain(segment.Config{})
	kt.Equal(t, "the chain", s.chain(0), "0-11:10 11-512:0")
	kt.Equal(t, "the commit", s.Committed(0), 512)
}

func TestRecordsAreKeptExactlyInEveryFormatAndThroughASpill(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1, "message.timestamp.after.max.ms", "9223372036854775807")
	sent := []*kgo.Record{
		{},
		{Key: []byte{}, Value: []byte{}},
		{Key: []byte{0xff, 0}, Value: []byte("\xc3\x28 not UTF-8")},
		{Headers: []kgo.RecordHeader{{Key: "a", Value: []byte("1")}, {Key: "", Value: nil}, {Key: "a", Value: []byte{}}, {Key: "\xff", Value: []byte{0xfe}}}},
		{Value: bytes.Repeat([]byte("0123456789"), 90_000)},
		{Value: []byte("after the big one"), Timestamp: time.UnixMilli(1)},
	}
	topic.Send(sent...)
	micros := time.Now().UnixMicro()
	topic.SendAt(0, micros)
	sent = append(sent, &kgo.Record{Value: []byte("v"), Timestamp: time.UnixMilli(micros)})

	for _, format := range []segment.Format{parquet.Format{}, jsonl.Format{}} {
		topic.Key.Group += format.Extension()
		s := newSite(t, topic)
		s.mustDrain(segment.Config{Format: format, MaxMemory: 1, SpillDir: t.TempDir()})
		_, stored := s.read(format, 0)
		kt.Equal(t, "records", len(stored), len(sent))
		for i, want := range sent {
			got := stored[i]
			same := reflect.DeepEqual([][]byte{got.Key, got.Value}, [][]byte{want.Key, want.Value}) &&
				reflect.DeepEqual(got.Headers, want.Headers) && got.Timestamp.UnixMilli() == want.Timestamp.UnixMilli()
			kt.Equal(t, fmt.Sprint("record ", i, " is the same in ", format.Extension()), same, true)
		}
	}
}

func TestPastMaxMemorySegmentsSpillAndAreNotCutShort(t *testing.T) {
	t.Parallel()
	const partitions = 200
	s := newSite(t, kt.StartFake(t).NewTopic(partitions))
	var all []int32
	for p := range int32(partitions) {
		all = append(all, p)
	}
	s.Produce(40, all...)
	spill := t.TempDir()
	cfg := segment.Config{MaxMemory: 64 << 10, SpillDir: spill}

	// With nowhere to spill it says so, which shows that it does not just take more memory.
	var log kt.Log
	cramped := newSite(t, s.inAnotherGroup().Topic)
	b := cramped.builder(kt.NewProcessWith(t, pool.Config{Logger: log.Logger()}, pool.ConsumerConfig{}).Pool, cfg)
	kt.Must(t, os.Remove(spill))
	cramped.mustRun(b, segment.Assignment{MaxRecords: 40 * partitions})
	kt.Says(t, errors.New(log.String()), "spilling records to disk", spill, "--spill-dir")
	cramped.storedOnce(40, all...)

	b = s.builder(kt.NewProcess(t).Pool, cfg)
	kt.Equal(t, "segments", len(s.mustRun(b, segment.Assignment{MaxRecords: 40 * partitions}).Segments), partitions)
	s.storedOnce(40, all...)
}

func TestReadingGoesOnWhileSegmentsArePublishedUpToAPoint(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	readOnUpToAPoint(t, nil)
	readOnUpToAPoint(t, func(segment.Source, int32, int64) segment.Watcher { return filter{} })
}

func readOnUpToAPoint(t *testing.T, watch func(segment.Source, int32, int64) segment.Watcher) {
	const total = 2000
	s := newSite(t, kt.Start(t).NewTopic(2))
	for range total / 50 {
		s.Produce(50, 0, 1)
	}
	store, arrived, open := gated(s.store)
	p := kt.NewProcess(t, kgo.FetchMaxPartitionBytes(1))
	wait := s.start(s.builder(p.Pool, segment.Config{Store: store, MaxRows: 10, Watch: watch}), segment.Assignment{StopAtEnd: true})
	read := func() int64 { return seam.Of(p.Pool).Events.Count(events.RowRead) }

	<-arrived
	kt.Await(t, func() error { return kt.Want("it reads on", read() > 50, true) })
	for range 50 { // Each is a round trip, in which a reader with no brake would gain a batch.
		kt.Equal(t, "the commit", s.Committed(0), -1)
	}
	held := read()
	open()
	kt.Must(t, wait().err)
	kt.Equal(t, "it was held back", held < total/2, true)
	s.storedOnce(total, 0, 1)
}

func TestALaterStartLiesInsideTheFirstSegment(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(4))
	s.Produce(100, 0, 1, 2, 3)
	s.SetCommit(0, 30)
	s.DeleteBelow(1, 60)
	s.DeleteBelow(2, 100)
	s.SetCommit(3, 100)
	s.mustDrain(segment.Config{StartAtCommit: true})
	kt.Equal(t, "from a commit", s.chain(0), "0-100:70(skipped 0-30)")
	kt.Equal(t, "from the log start", s.chain(1), "0-100:40(skipped 0-60)")
	kt.Equal(t, "emptied, and committed at its end", s.chain(2)+s.chain(3), "")
}

func TestStartLatestHasNothingToPublishUntilRecordsCome(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	latest := pool.ConsumerConfig{Start: lease.Latest()}
	for _, want := range []string{"", "0-20:10(skipped 0-10)"} {
		s.Produce(10, 0)
		_, err := s.drain(segment.Config{}, latest)
		kt.Must(t, err)
		kt.Equal(t, "the chain", s.chain(0), want)
	}
}

func TestStopAtEndWaitsForAnotherProcessesIdleMember(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(2))
	s.Produce(10, 0, 1)
	idle := kt.NewProcess(t)
	l := idle.Lease(s.Key)
	kt.Claims(t, l, 2)
	l.Release()

	var log kt.Log
	p := kt.NewProcessWith(t, pool.Config{Logger: log.Logger()}, pool.ConsumerConfig{})
	wait := s.start(s.builder(p.Pool, segment.Config{}), segment.Assignment{StopAtEnd: true})
	log.Await(t, "waiting for other members")
	idle.ReapIdle()
	result := wait()
	kt.Must(t, result.err)
	kt.Equal(t, "why it ended", result.Ended, segment.EndedStopAtEnd)
	s.storedOnce(10, 0, 1)
}

func TestStopAtEndCountsWhatOtherMembersPublish(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		s := newSite(t, kt.Start(t).NewTopic(6))
		s.Produce(200, 0, 1, 2, 3, 4)
		var waits []func() ended
		for _, rows := range []int64{7, 50, 1000} {
			waits = append(waits, s.start(s.builder(kt.NewProcess(t, protocol).Pool, segment.Config{MaxRows: rows}), segment.Assignment{StopAtEnd: true}))
		}
		for _, wait := range waits {
			kt.Must(t, wait().err)
			s.storedOnce(200, 0, 1, 2, 3, 4)
		}
	})
}

func TestACancelledAssignmentPublishesNothingMoreAndLosesNothing(t *testing.T) {
	t.Parallel()
	rig := pooltest.New(t, pooltest.Config{})
	s := newSite(t, &kt.Topic{Key: rig.Key})
	b := s.builder(rig.Pool, segment.Config{MaxRows: 2})
	rig.Produce(0, kt.Value(0, 0), kt.Value(0, 1), kt.Value(0, 2))
	ctx, cancel := context.WithCancel(t.Context())
	result, err := b.Run(ctx, segment.Assignment{Key: rig.Key, OnSegment: func(segment.Info) { cancel() }})
	kt.Is(t, err, context.Canceled)
	kt.Equal(t, "rows", result.Rows, 2)
	s.mustRun(b, segment.Assignment{StopAtEnd: true})
	s.storedOnce(3, 0)
}

func TestEvictingTheKeyEndsTheAssignment(t *testing.T) {
	t.Parallel()
	rig, _, wait := onRig(t, segment.Assignment{})
	rig.AwaitRead()
	kt.Must(t, rig.Pool.Evict(t.Context(), rig.Key))
	kt.Is(t, wait().err, lease.ErrEnded, "evicted")
}

func TestBadSettingsAreNamed(t *testing.T) {
	t.Parallel()
	rig := pooltest.New(t, pooltest.Config{})
	s := newSite(t, &kt.Topic{Key: rig.Key})
	file := s.dir + "/file"
	kt.Must(t, os.WriteFile(file, nil, 0o600))
	for want, change := range map[string]func(*segment.Config){
		"a Store":         func(c *segment.Config) { c.Store = nil },
		"a Format":        func(c *segment.Config) { c.Format = nil },
		"MaxRows -1":      func(c *segment.Config) { c.MaxRows = -1 },
		"MaxBytes -1":     func(c *segment.Config) { c.MaxBytes = -1 },
		"MaxAge -1ns":     func(c *segment.Config) { c.MaxAge = -1 },
		"MaxMemory -1":    func(c *segment.Config) { c.MaxMemory = -1 },
		"not a directory": func(c *segment.Config) { c.SpillDir = file },
	} {
		cfg := segment.Config{Store: s.store, Format: parquet.Format{}}
		change(&cfg)
		_, err := segment.NewBuilder(rig.Pool, cfg)
		kt.Says(t, err, want)
	}
	b := s.builder(rig.Pool, segment.Config{})
	_, err := s.run(b, segment.Assignment{MaxRecords: -1})
	kt.Says(t, err, "MaxRecords -1")
	s.Key.Topic = "../outside"
	_, err = s.run(b, segment.Assignment{})
	kt.Says(t, err, "not a legal topic name")
}
