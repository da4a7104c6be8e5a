package lease_test

import (
	"bytes"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
)

// fetchCount counts the records that are unpacked.
type fetchCount struct {
	atomic.Int64
	ofZero atomic.Int64 // those of partition 0
}

func (n *fetchCount) OnFetchRecordBuffered(r *kgo.Record) {
	if n.Add(1); r.Partition == 0 {
		n.ofZero.Add(1)
	}
}

func recordsOf(batches []lease.Batch) (records []*kgo.Record) {
	for _, b := range batches {
		records = append(records, b.Records...)
	}
	return records
}

func TestARewindFetchesOnlyWhatWasDeliveredAgain(t *testing.T) {
	t.Parallel()
	var fetched fetchCount
	topic, p := kt.Start(t).NewTopic(1), kt.NewProcess(t, kgo.WithHooks(&fetched))
	topic.Produce(3, 0)
	topic.Begin(2, 0)(false) // 3 and 4, and a marker
	topic.Begin(2, 0)(true)  // 6 and 7, and a marker
	topic.Produce(2, 0)
	topic.Produce(2, 0)

	first := p.Lease(topic.Key)
	batches := kt.Read(t, first, 7)
	kt.Must(t, batches[0].Claim.Mark(0, 1))
	var values [][]byte
	for _, r := range recordsOf(batches)[1:] {
		values = append(values, bytes.Clone(r.Value))
		clear(r.Value) // They are the holder's to change.
	}
	fetched.Store(0)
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
	kt.Equal(t, "records that were unpacked again", fetched.Load(), 6)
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
