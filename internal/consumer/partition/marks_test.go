package partition

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/klease-io/klease/internal/kafka"
)

func TestTheMarkIsTheEndOfTheUnbrokenDoneRange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const start, delivered = 5, 40
		var o marks
		o.restart(at(start, kafka.NoEpoch), at(start, kafka.NoEpoch))
		o.deliver(at(delivered, kafka.NoEpoch), delivered)
		done := map[int64]bool{}
		for range rapid.IntRange(1, 30).Draw(t, "marks") {
			from := rapid.Int64Range(0, delivered).Draw(t, "from")
			to := from + rapid.Int64Range(0, 6).Draw(t, "length")
			before := o.mark.Offset
			moved, err := o.finish(from, to)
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
			if o.mark.Offset != want || moved != (want > before) {
				t.Fatalf("the mark went from %d to %d (moved: %v), want %d", before, o.mark.Offset, moved, want)
			}
		}
	})
}

func TestAMarkHasAnEpochOnlyWhereItIsKnown(t *testing.T) {
	var o marks
	o.restart(at(0, kafka.NoEpoch), at(0, kafka.NoEpoch))
	o.deliver(at(10, 3), 1)
	o.deliver(at(20, 4), 20) // The epoch changed somewhere in this batch.
	o.deliver(at(30, 4), 21)
	for _, want := range []kafka.Position{at(15, kafka.NoEpoch), at(20, 4), at(25, 4)} {
		if _, err := o.finish(0, want.Offset); err != nil || o.mark != want {
			t.Fatalf("got %v, %v; want %v", o.mark, err, want)
		}
	}
}

func at(offset int64, epoch int32) kafka.Position {
	return kafka.Position{Offset: offset, Epoch: epoch}
}
