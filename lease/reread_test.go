package lease_test

import (
	"bytes"
	"crypto/rand"
	"log/slog"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// fetchCount counts the records that a consumer's own fetches bring. The first ones may come twice,
// since a fetch that is slow is taken for a long poll and interrupted. So tests count from their first lease's end.
type fetchCount struct {
	atomic.Int64
	ofZero atomic.Int64 // those of partition 0
}

func (n *fetchCount) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, partition int32, m kgo.FetchBatchMetrics) {
	if partition == 0 {
		n.ofZero.Add(int64(m.NumRecords))
	}
	n.Add(int64(m.NumRecords))
}

var rereadTimedOut = regexp.MustCompile(`cannot fetch only what was unmarked.*(deadline exceeded|i/o timeout)`)

// fetchedAfterRewind returns how many records the consumer's own fetches bring once a story has called rewinding.
// A reread gives way to a seek after a second, as it may on a busy machine, and the story is then told again.
func fetchedAfterRewind(t *testing.T, story func(t *testing.T, cluster *kt.Cluster, p *kt.Process, rewinding func())) (records int64) {
	t.Helper()
	cluster := kt.Start(t)
	kt.Await(t, func() error {
		var fetched fetchCount
		var log kt.Log
		logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
		p := kt.NewProcessWith(t, pool.Config{Logger: logger}, pool.ConsumerConfig{Options: []kgo.Opt{kgo.WithHooks(&fetched)}})
		story(t, cluster, p, sync.OnceFunc(func() { fetched.Store(0) }))
		records = fetched.Load()
		return kt.Want("a reread that timed out", rereadTimedOut.FindString(log.String()), "")
	})
	return records
}

func recordsOf(batches []lease.Batch) (records []*kgo.Record) {
	for _, b := range batches {
		records = append(records, b.Records...)
	}
	return records
}

func TestARewindFetchesOnlyWhatWasDeliveredAgain(t *testing.T) {
	t.Parallel()
	kt.Equal(t, "records that the consumer's own fetches brought again", fetchedAfterRewind(t, rewindAcrossTransactions), 0)
}

func rewindAcrossTransactions(t *testing.T, cluster *kt.Cluster, p *kt.Process, rewinding func()) {
	topic := cluster.NewTopic(1)
	topic.Produce(3, 0)
	topic.Begin(2, 0)(false) // 3 and 4, and a marker
	topic.Begin(2, 0)(true)  // 6 and 7, and a marker
	topic.Produce(4, 0)

	first := p.Lease(topic.Key)
	batches := kt.Read(t, first, 7)
	kt.Must(t, batches[0].Claim.Mark(0, 1))
	var values [][]byte
	for _, r := range recordsOf(batches)[1:] {
		values = append(values, bytes.Clone(r.Value))
		clear(r.Value) // They are the holder's to change.
	}
	rewinding()
	first.Release()

	second := p.Lease(topic.Key)
	defer second.Release()
	var offsets []int64
	for i, r := range recordsOf(kt.Read(t, second, 8)) {
		if offsets = append(offsets, r.Offset); i < len(values) {
			kt.Equal(t, "a value that comes again", string(r.Value), string(values[i]))
		}
	}
	if want := []int64{1, 2, 6, 7, 9, 10, 11, 12}; !slices.Equal(offsets, want) {
		t.Errorf("the next lease got %v, want %v", offsets, want)
	}
}

func TestARewindOverSeveralBatchesOfSeveralPartitionsNeedsNoSeek(t *testing.T) {
	t.Parallel()
	const partitions, each = 3, 4
	fetched := fetchedAfterRewind(t, func(t *testing.T, cluster *kt.Cluster, p *kt.Process, rewinding func()) {
		topic := cluster.NewTopic(partitions)
		for i := range int32(partitions * each) {
			value := make([]byte, 50<<10)
			_, _ = rand.Read(value)
			topic.Send(&kgo.Record{Partition: i % partitions, Value: value})
		}
		for range 3 {
			l := p.Lease(topic.Key)
			var next [partitions]int64
			for _, r := range recordsOf(kt.Read(t, l, partitions*each)) {
				kt.Equal(t, "the offset", r.Offset, next[r.Partition])
				next[r.Partition]++
			}
			rewinding()
			l.Release()
		}
	})
	kt.Equal(t, "records that the consumer's own fetches brought again", fetched, 0)
}

// shouting changes each record as it is fetched.
type shouting struct{}

func (shouting) OnFetchRecordBuffered(r *kgo.Record) { r.Value = bytes.ToUpper(r.Value) }

func TestARecordThatComesAgainHasBeenThroughTheHooks(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Send(&kgo.Record{Value: []byte("quiet")})
	p := kt.NewProcess(t, kgo.WithHooks(shouting{}))
	for range 2 {
		l := p.Lease(topic.Key)
		kt.Equal(t, "the value", string(recordsOf(kt.Read(t, l, 1))[0].Value), "QUIET")
		l.Release()
	}
}
