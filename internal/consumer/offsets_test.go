package consumer

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

func TestTheMarkIsTheEndOfTheUnbrokenDoneRange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const start, delivered = 5, 40
		var o offsets
		o.restart(Position{start, noEpoch})
		o.deliver(Position{delivered, noEpoch}, delivered)
		done := map[int64]bool{}
		for range rapid.IntRange(1, 30).Draw(t, "marks") {
			from := rapid.Int64Range(0, delivered).Draw(t, "from")
			to := from + rapid.Int64Range(0, 6).Draw(t, "length")
			before := o.marked.Offset
			moved, err := o.mark(from, to)
			if (err != nil) != (to > delivered) {
				t.Fatalf("marking %d to %d: %v", from, to, err)
			}
			for offset := from; offset < to && err == nil; offset++ {
				done[offset] = true
			}
			want := int64(start)
			for done[want] {
				want++
			}
			if o.marked.Offset != want || moved != (want > before) {
				t.Fatalf("the mark went from %d to %d (moved: %v), want %d", before, o.marked.Offset, moved, want)
			}
		}
	})
}

func TestAMarkHasAnEpochOnlyWhereItIsKnown(t *testing.T) {
	var o offsets
	o.restart(Position{0, noEpoch})
	o.deliver(Position{10, 3}, 1)
	o.deliver(Position{20, 4}, 20) // The epoch changed somewhere in this batch.
	o.deliver(Position{30, 4}, 21)
	for _, want := range []Position{{15, noEpoch}, {20, 4}, {25, 4}} {
		if _, err := o.mark(0, want.Offset); err != nil || o.marked != want {
			t.Fatalf("got %v, %v; want %v", o.marked, err, want)
		}
	}
}

func TestAnOverflowedTimestampComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		millis := rapid.Int64Range(-1<<57, 1<<57-1).Draw(t, "millis")
		r := kgo.Record{Timestamp: time.Unix(0, millis*1e6)}
		if repairTimestamp(&r); r.Timestamp.UnixMilli() != millis {
			t.Fatalf("got %d", r.Timestamp.UnixMilli())
		}
	})
}
