package lease_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// markEachRecord polls up to an offset, and marks every record by itself but the one at spare.
func markEachRecord(t *testing.T, l *lease.Lease, limit int, upTo, spare int64) {
	t.Helper()
	for next := int64(0); next < upTo; {
		b, err := l.Poll(kt.Context(t), limit)
		kt.Must(t, err)
		for _, r := range b.Records {
			if r.Offset != spare {
				kt.Must(t, b.Claim.Mark(r.Offset, r.Offset+1))
			}
		}
		next = b.Next
	}
	kt.Must(t, l.Commit(kt.Context(t)))
}

func TestOffsetsWithNoRecordNeedNoMark(t *testing.T) {
	t.Parallel()
	for name, fill := range map[string]func(*kt.Topic){
		"retention": func(topic *kt.Topic) {
			topic.Produce(20, 0)
			topic.DeleteBelow(0, 8)
		},
		"a gap that is skipped": func(topic *kt.Topic) {
			topic.Produce(20, 0)
			topic.SetCommit(0, 3)
			topic.DeleteBelow(0, 8)
		},
		"transactions": func(topic *kt.Topic) {
			for _, commit := range []bool{false, true, true, false} {
				topic.Begin(4, 0)(commit)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topic := kt.Start(t).NewTopic(1)
			fill(topic)
			// The smallest fetches bring the last markers in batches of their own, with no record to mark.
			p := kt.NewProcessWith(t, pool.Config{}, pool.ConsumerConfig{SkipGaps: true, Options: []kgo.Opt{kgo.FetchMaxPartitionBytes(1)}})
			l := p.Lease(topic.Key)
			markEachRecord(t, l, 3, 20, 11)
			kt.Equal(t, "the commit, at the record with no mark", topic.Committed(0), 11)
			l.Release()
			markEachRecord(t, p.Lease(topic.Key), 0, 20, -1)
			kt.Equal(t, "the commit", topic.Committed(0), 20)
		})
	}
}

func TestALeaseThatMarksNothingCommitsNothing(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Begin(4, 0)(false)
	topic.Produce(1, 0)
	markEachRecord(t, kt.NewProcess(t).Lease(topic.Key), 0, 6, 5)
	kt.Equal(t, "the commit", topic.Committed(0), -1)
}

func TestAGraceDoesNotWaitForOffsetsWithNoRecord(t *testing.T) {
	t.Parallel()
	topic, patient := kt.Start(t).NewTopic(2), kgo.RebalanceTimeout(2*kt.Patience)
	topic.Begin(2, 0)(false)
	topic.Begin(2, 1)(false)
	l := kt.NewProcess(t, patient).Lease(topic.Key, pool.Grace(time.Hour))
	for reached := map[int32]int64{}; reached[0]+reached[1] < 6; {
		b, err := l.Poll(kt.Context(t), 0)
		kt.Must(t, err)
		reached[b.Claim.Partition()] = b.Next
	}
	kt.Claims(t, kt.NewProcess(t, patient).Lease(topic.Key), 1)
	kt.Must(t, l.MarkAll())
}
