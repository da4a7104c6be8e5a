package lease_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

func startingAt(t *testing.T, start lease.Start) *kt.Process {
	return kt.NewProcessWith(t, pool.Config{}, pool.ConsumerConfig{Start: start, Options: []kgo.Opt{kgo.MetadataMinAge(100 * time.Millisecond)}})
}

func TestLatestIsFixedAtOpeningAndCommittedBeforeTheFirstRecord(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(1)
	topic.Produce(10, 0)
	p := startingAt(t, lease.Latest())
	p.Wire.RefuseCommits()
	l := p.Lease(topic.Key)
	topic.Produce(5, 0)
	for range 2 { // Also when the start comes back from the journal.
		_, err := l.Poll(ctx, 0)
		kt.Is(t, err, lease.ErrCommitPending)
		l.Release()
		p.ReapIdle()
		l = p.Lease(topic.Key)
	}

	p.Wire.Heal()
	kt.Equal(t, "the first offset", kt.NextOffset(t, l), 10)
	kt.Equal(t, "the commit", topic.Committed(0), 10)
}

func TestAStartFromTheJournalGivesWayToACommit(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(10, 0)
	p := startingAt(t, lease.Latest())
	p.Wire.RefuseCommits()
	l := p.Lease(topic.Key)
	_, err := l.Poll(kt.Context(t), 0)
	kt.Is(t, err, lease.ErrCommitPending)
	l.Release()
	p.ReapIdle()
	p.Wire.Heal()
	topic.SetCommit(0, 3)
	topic.Produce(1, 0)
	kt.Equal(t, "the first offset", kt.NextOffset(t, p.Lease(topic.Key)), 3)
}

func TestAtBeginsAtTheTimeOrAtTheEnd(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(3)
	noon := time.Now().Add(-time.Hour)
	for _, minutes := range []time.Duration{-2, -1, 0, 1} {
		topic.Send(&kgo.Record{Partition: 0, Timestamp: noon.Add(minutes * time.Minute)})
		topic.Send(&kgo.Record{Partition: 1, Timestamp: noon.Add(-time.Hour)})
		topic.Send(&kgo.Record{Partition: 2, Timestamp: noon.Add(-time.Hour)})
	}
	topic.SetCommit(2, 1)
	claims := kt.Claims(t, startingAt(t, lease.At(noon)).Lease(topic.Key), 3)
	kt.Equal(t, "the starts", [3]int64{claims[0].Start(), claims[1].Start(), claims[2].Start()}, [3]int64{2, 4, 1})
}

func TestAnAddedPartitionStartsAtItsBeginning(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	l := startingAt(t, lease.Latest()).Lease(topic.Key)
	kt.Claims(t, l, 1)
	topic.Grow(2)
	topic.Produce(3, 1)
	b := kt.Read(t, l, 1)[0]
	kt.Equal(t, "the value", string(b.Records[0].Value), kt.Value(1, 0))
	kt.Equal(t, "the commit, from which a restart would go on", topic.Committed(1), 0)
}

func TestLogStartIsWhereverTheLogStartsWhateverTheCommit(t *testing.T) {
	t.Parallel()
	for _, option := range []pool.Option{pool.From(offsets{0: pool.LogStart}), resumeAt(pool.LogStart)} {
		topic := kt.Start(t).NewTopic(1)
		topic.Produce(50, 0)
		topic.SetCommit(0, 40)
		topic.DeleteBelow(0, 10)
		l := kt.NewProcess(t).Lease(topic.Key, pool.Partitions(0), option)
		kt.Equal(t, "the first offset", kt.NextOffset(t, l), 10)
		kt.Must(t, l.Commit(kt.Context(t)))
		kt.Equal(t, "the commit before a mark", topic.Committed(0), 40)
		kt.Must(t, errors.Join(l.MarkAll(), l.Commit(kt.Context(t))))
		kt.Equal(t, "the commit", topic.Committed(0), 11)
	}
}

func TestResumeOverrulesTheCommitAndIsAskedForEachClaim(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(3)
	topic.Produce(50, 0, 1)
	topic.SetCommit(0, 40)
	topic.SetCommit(1, 45)
	asked := 0
	l := kt.NewProcess(t).Lease(topic.Key, pool.Resume(func(_ context.Context, partition int32) (int64, bool, error) {
		asked++
		return 10, partition == 0, nil
	}))
	claims := kt.Claims(t, l, 3)
	kt.Equal(t, "asked, also with no records", asked, 3)
	kt.Equal(t, "the starts", [2]int64{claims[0].Start(), claims[1].Start()}, [2]int64{10, 45})
	kt.Must(t, l.Commit(ctx))
	kt.Equal(t, "the commit", topic.Committed(0), 10)
	for _, b := range kt.Read(t, l, 45) {
		kt.Equal(t, "a batch starts at its first record", b.Records[0].Offset, b.Start)
	}

	kt.Must(t, claims[0].Seek(ctx, 30))
	kt.Equal(t, "the next offset", kt.NextOffset(t, l), 30)
	kt.Equal(t, "asked after a seek", asked, 3)
	kt.Must(t, l.Rewind())
	kt.Equal(t, "the start after a rewind", kt.Claims(t, l, 3)[0].Start(), 10)
	kt.Equal(t, "asked after a rewind", asked, 6)
}

func TestResumesErrorComesFromPollAndItIsAskedAgain(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(2)
	topic.Produce(10, 0, 1)
	down := errors.New("the store is down")
	failure := down
	l := kt.NewProcess(t, longPoll()).Lease(topic.Key, pool.Resume(func(_ context.Context, partition int32) (int64, bool, error) {
		if partition == 0 {
			return 4, true, failure
		}
		return 0, false, nil
	}))
	for records, failed := 0, false; records < 10 || !failed; {
		b, err := l.Poll(ctx, 0)
		if err != nil {
			kt.Is(t, err, down, "partition 0")
			failed = true
			continue
		}
		kt.Equal(t, "the partition", b.Claim.Partition(), 1)
		records += len(b.Records)
	}
	failure = nil
	kt.Equal(t, "the next offset", kt.NextOffset(t, l), 4)
}

func TestResumeOverrulesTheJournal(t *testing.T) {
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
	leavePending(t, topic, dir)
	l := journaled(t, dir).Lease(topic.Key, pool.Resume(func(context.Context, int32) (int64, bool, error) { return 30, true, nil }))
	kt.Equal(t, "the next offset", kt.NextOffset(t, l), 30)
	kt.Equal(t, "journal files", len(journalFiles(t, dir)), 0)
}
