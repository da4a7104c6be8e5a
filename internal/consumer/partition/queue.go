package partition

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/kafka"
)

// A queue is the run of the log that was fetched and not delivered.
type queue struct {
	records   []*kgo.Record
	markers   []kafka.Position        // what follows each transaction marker
	next      kafka.Position          // where the run ends
	fetchEnds [fetchesPastUntil]int64 // where the last few fetches ended, oldest first
}

func (q *queue) add(f Fetched) {
	records := f.Records[below(f.Records, q.next.Offset):]
	if len(q.records) > 0 {
		records = append(slices.Clip(q.records), records...) // The holder has the front of the old array.
	}
	q.records, q.next = records, f.Next
	q.markers = append(q.markers, f.Markers...)
	copy(q.fetchEnds[:], q.fetchEnds[1:])
	q.fetchEnds[fetchesPastUntil-1] = f.Next.Offset
}

// putBack adds what comes before the queue's front.
func (q *queue) putBack(r Reread) {
	q.records, q.markers = slices.Concat(r.Records, q.records), slices.Concat(r.Markers, q.markers)
}

// entersEpoch reports whether f begins in another leader epoch than the queue is known to end in.
func (q *queue) entersEpoch(f Fetched) bool {
	return q.next.Epoch != kafka.NoEpoch && f.FirstEpoch != q.next.Epoch
}

// cut removes the front of the queue: at most limit records if that is positive, and nothing from until on.
func (q *queue) cut(limit int, until int64) (records []*kgo.Record, next kafka.Position) {
	n, next := len(q.records), q.next
	if until < next.Offset {
		n = below(q.records, until)
		next = q.positionAt(until, n)
	}
	if limit > 0 && n > limit {
		n, next = limit, after(q.records[limit-1])
	}
	records = q.records[:n:n]
	if q.records = q.records[n:]; len(q.records) == 0 {
		q.records = nil // An empty tail would pin the fetch.
	}
	for len(q.markers) > 0 && q.markers[0].Offset <= next.Offset {
		q.markers = q.markers[1:]
	}
	return records, next
}

// positionAt gives offset, which n records precede, the epoch of the record or marker just before
// it. That does not depend on how the log was fetched, so replicas that stop there agree.
func (q *queue) positionAt(offset int64, n int) kafka.Position {
	if n > 0 && q.records[n-1].Offset == offset-1 {
		return after(q.records[n-1])
	}
	if i := slices.IndexFunc(q.markers, func(m kafka.Position) bool { return m.Offset == offset }); i >= 0 {
		return q.markers[i]
	}
	return kafka.At(offset)
}

// below counts the records before offset.
func below(records []*kgo.Record, offset int64) int {
	if len(records) == 0 || records[0].Offset >= offset {
		return 0
	}
	n, _ := slices.BinarySearchFunc(records, offset, func(r *kgo.Record, offset int64) int { return cmp.Compare(r.Offset, offset) })
	return n
}
