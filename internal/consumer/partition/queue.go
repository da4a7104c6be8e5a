package partition

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/kafka"
)

// A queue is the run of the log that was fetched and not delivered.
type queue struct {
	records []*kgo.Record
	markers []kafka.Position // what follows each batch that ends in no record, such as a transaction's marker
	next    kafka.Position   // where the run ends
	fetches []fetch          // that have brought the run
}

type fetch struct{ next, bytes int64 }

// ahead is a queue that a rewind has set aside. It begins at from.
type ahead struct {
	from kafka.Position
	queue
}

func (q *queue) add(f Fetched) {
	records := f.Records
	if len(q.records) > 0 {
		records = slices.Concat(q.records, records) // The holder has the front of the old array.
	}
	q.records, q.next = records, f.Next
	q.markers = append(q.markers, f.Markers...)
	q.fetches = append(q.fetches, fetch{f.Next.Offset, f.Bytes})
}

func (q *queue) bytes() (sum int64) {
	for _, f := range q.fetches {
		sum += f.bytes
	}
	return sum
}

// join goes on with a, which the queue has reached, if that is of the same log and has more.
// It rests on Kafka's rule that two logs with the same epoch at an offset agree up to there.
func (q *queue) join(a *ahead) {
	n := below(q.records, a.from.Offset)
	if q.positionAt(a.from.Offset, n) != a.from || a.next.Offset <= q.next.Offset {
		return
	}
	q.records = slices.Concat(q.records[:n], a.records)
	q.markers = append(slices.DeleteFunc(q.markers, func(m kafka.Position) bool { return m.Offset > a.from.Offset }), a.markers...)
	q.fetches[len(q.fetches)-1].next = a.from.Offset
	q.fetches, q.next = append(q.fetches, a.fetches...), a.next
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
	for len(q.fetches) > 0 && q.fetches[0].next <= next.Offset {
		q.fetches = q.fetches[1:]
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
