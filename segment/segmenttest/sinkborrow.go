package segmenttest

import (
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"weak"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// lentRows leaves a nearly full batch open at the end, for the usual sizes of a batch.
	lentRows = 399

	// A correct sink may still point at a few old records, from variables that it will not read again.
	stalePointers = 4
)

// borrows wipes each record when the next is asked for, which shows in the rows of a sink that kept it.
// It needs no rows to catch one, though: after the last record it asks the garbage collector how many are still held.
func (c *sinkCheck) borrows() error {
	return c.onNewChain(nil, func(ch *testChain) error {
		d := ch.next(lentRows)
		var held atomic.Int64
		err := ch.addFrom(d, func(yield func(*kgo.Record, error) bool) {
			var loans []loan
			for _, r := range d.records {
				lent := cloneRecord(r)
				loans = append(loans, newLoan(lent))
				if !yield(lent, nil) {
					return
				}
				wipe(lent)
			}
			runtime.GC()
			runtime.GC() // The second empties every sync.Pool.
			if n := len(slices.DeleteFunc(loans, loan.returned)); n > stalePointers {
				held.Store(int64(n))
			}
		})
		if n := held.Load(); n > 0 {
			return fmt.Errorf("after the last record, the sink still held %d of %d records, or their keys, values or headers; "+
				"copy what you keep, as with bytes.Clone", n, lentRows)
		}
		return err
	})
}

// A loan watches the memory of a lent record, and does not keep it alive.
type loan struct {
	record  weak.Pointer[kgo.Record]
	headers weak.Pointer[kgo.RecordHeader]
	bytes   []weak.Pointer[byte]
}

func newLoan(r *kgo.Record) loan {
	l := loan{record: weak.Make(r)}
	if len(r.Headers) > 0 {
		l.headers = weak.Make(&r.Headers[0])
	}
	for _, b := range byteSlices(r) {
		if len(b) > 0 {
			l.bytes = append(l.bytes, weak.Make(&b[0]))
		}
	}
	return l
}

func (l loan) returned() bool {
	return l.record.Value() == nil && l.headers.Value() == nil &&
		!slices.ContainsFunc(l.bytes, func(b weak.Pointer[byte]) bool { return b.Value() != nil })
}

func byteSlices(r *kgo.Record) [][]byte {
	all := [][]byte{r.Key, r.Value}
	for _, h := range r.Headers {
		all = append(all, h.Value)
	}
	return all
}

func wipe(r *kgo.Record) {
	for _, b := range byteSlices(r) {
		clear(b)
	}
	clear(r.Headers)
	*r = kgo.Record{}
}

func cloneRecord(r *kgo.Record) *kgo.Record {
	clone := *r
	clone.Key, clone.Value, clone.Headers = cloneBytes(r.Key), cloneBytes(r.Value), slices.Clone(r.Headers)
	for i, h := range r.Headers {
		clone.Headers[i].Value = cloneBytes(h.Value)
	}
	return &clone
}

// cloneBytes takes at least 16 bytes. Go packs smaller objects into one block, which any of them keeps alive.
func cloneBytes(b []byte) []byte {
	if b == nil {
		return nil
	}
	return slices.Clip(append(make([]byte, 0, max(len(b), 16)), b...))
}
