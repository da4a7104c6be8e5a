package turns_test

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/klease-io/klease/segment/internal/turns"
)

const patience = time.Minute

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A rig has room for two segments of 100 bytes, and a turn is one of them.
type rig struct {
	*turns.Scheduler
	t    fataler
	now  time.Time
	held map[int32]time.Time
}

func newRig(t fataler) *rig {
	r := &rig{t: t, now: time.Unix(1, 0), held: map[int32]time.Time{}}
	r.Scheduler = turns.New(turns.Config{Room: 200, Turn: 100, MaxWait: patience, Hold: func(partition int32, on bool) {
		if _, was := r.held[partition]; was == on {
			t.Fatalf("partition %d was told twice that held is %v", partition, on)
		}
		if r.held[partition] = r.now; !on {
			delete(r.held, partition)
		}
	}})
	return r
}

// begin gives each partition its first batch.
func (r *rig) begin(behind ...int64) {
	for partition, bytes := range behind {
		r.Read(int32(partition), turns.Batch{Bytes: 10, Behind: bytes, Segment: 100}, r.now)
	}
}

// fill reads a whole segment of a partition.
func (r *rig) fill(partition int32) {
	r.Read(partition, turns.Batch{Bytes: 50, Behind: 1000, Segment: 100}, r.now)
	r.Read(partition, turns.Batch{Bytes: 50, Behind: 1000, Segment: 100, Sealed: true}, r.now)
}

func (r *rig) holds(want ...int32) {
	r.t.Helper()
	var got []int32
	for partition := range r.held {
		got = append(got, partition)
	}
	if slices.Sort(got); !slices.Equal(got, want) || r.Holding() != (len(want) > 0) {
		r.t.Fatalf("held: %v (Holding is %v), want %v", got, r.Holding(), want)
	}
}

func TestThoseFurthestBehindGoFirstAndThenAllTakeTurns(t *testing.T) {
	r := newRig(t)
	r.begin(1000, 2000, 4000, 3000)
	r.holds(0, 1)
	r.fill(2)
	r.holds(0, 2)
	r.fill(3)
	r.holds(2, 3)
	r.fill(0)
	r.holds(0, 3)
}

func TestNoneIsHeldWhileAllFit(t *testing.T) {
	r := newRig(t)
	r.begin(1000, 1000)
	r.fill(0)
	r.holds()
}

func TestAPartitionThatNeedsNoRoomForLongIsNeverHeld(t *testing.T) {
	r := newRig(t)
	r.begin(1000, 1000)
	r.Read(2, turns.Batch{Bytes: 10, Behind: 20}, r.now)
	r.Read(3, turns.Batch{Bytes: 90, Behind: 1000, Segment: 100, Sealed: true}, r.now)
	r.holds()
}

func TestATurnPassesOnWhenItsPartitionCatchesUpOrLeaves(t *testing.T) {
	r := newRig(t)
	r.begin(4000, 3000, 2000, 1000)
	r.Read(0, turns.Batch{Bytes: 10}, r.now)
	r.holds(3)
	r.Leave(1, r.now)
	r.holds()
}

func TestWideningDoublesThoseThatAreRead(t *testing.T) {
	r := newRig(t)
	r.begin(6000, 5000, 4000, 3000, 2000, 1000)
	r.Widen(r.now)
	r.holds(4, 5)
	r.Widen(r.now)
	r.holds()
}

func TestWhateverHappensSomethingIsReadAndNoneWaitsPastMaxWait(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, withBacklog := newRig(t), map[int32]bool{}
		for range 60 {
			r.now = r.now.Add(time.Duration(rapid.IntRange(0, 20).Draw(t, "seconds")) * time.Second)
			partition := rapid.Int32Range(0, 5).Draw(t, "partition")
			switch rapid.IntRange(0, 9).Draw(t, "step") {
			case 0:
				r.Widen(r.now)
			case 1:
				r.Leave(partition, r.now)
				delete(withBacklog, partition)
			default:
				b := turns.Batch{
					Bytes: 40, Sealed: rapid.Bool().Draw(t, "sealed"), Behind: rapid.Int64Range(0, 9).Draw(t, "behind"),
					Segment: rapid.SampledFrom([]int64{0, 100, 100, 500}).Draw(t, "segment"),
				}
				r.Read(partition, b, r.now)
				if withBacklog[partition] = true; b.Segment == 0 {
					delete(withBacklog, partition)
				}
			}
			for partition, since := range r.held {
				if !withBacklog[partition] || r.now.Sub(since) >= patience {
					t.Fatalf("partition %d is held, since %v ago; it has a backlog: %v", partition, r.now.Sub(since), withBacklog[partition])
				}
			}
			if len(r.held) > 0 && len(r.held) == len(withBacklog) {
				t.Fatalf("all are held")
			}
		}
	})
}

func TestOnlyWaitsThatTakeHalfTheTimeAreIdleness(t *testing.T) {
	for every, want := range map[time.Duration]int{time.Second: 4, 2 * time.Second: 4, 3 * time.Second: 0} {
		var idleness turns.Idleness
		now, got := time.Unix(1, 0), 0
		for range 32 {
			if now = now.Add(every); idleness.Note(now, time.Second) {
				got++
			}
		}
		if got != want {
			t.Errorf("32 waits of a second, one in every %v, were idleness %d times, want %d", every, got, want)
		}
	}
}
