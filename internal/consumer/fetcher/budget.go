package fetcher

import (
	"math"
	"slices"
	"sync"
	"time"
)

const (
	// A round of fetches is sized to the budget's fair share, within these.
	minShare, maxShare = 1 << 20, 16 << 20

	// A permit rests when its lease ends, when it is this old, or when a Poll waits and no permit
	// at all has been granted for stalledAfter. Age alone will not do: on a busy machine all grow old.
	restingAfter = 30 * time.Second
	stalledAfter = 2 * time.Second
)

// A Budget is the memory that the Fetchers of one pool share for records that are not yet delivered.
//
// Each round of fetches takes a permit before its answers are read, and gives it back when the records
// have gone to the holder. A Poll that waits comes before any prefetch, and is never held up for good:
// it takes no account of permits that are resting, and one permit is always granted, however large.
type Budget struct {
	limit int64

	direct sync.Mutex // one probe or reread at a time, since each has a fetch of its own; it is only ever tried

	mu      sync.Mutex // guards the rest, and every ration
	members int64
	granted []*permit
	waiting []*permit // in order of arrival
	movedAt time.Time // when a permit was last granted
	recheck *time.Timer
}

// NewBudget returns a Budget of that many bytes, or with zero nil, which has no limit.
func NewBudget(limit int64) *Budget {
	if limit == 0 {
		return nil
	}
	return &Budget{limit: limit}
}

// tryDirect reports whether a direct fetch may begin. If so, done must follow it.
func (b *Budget) tryDirect() (done func(), ok bool) {
	if b == nil {
		return func() {}, true
	}
	return b.direct.Unlock, b.direct.TryLock()
}

type permit struct {
	owner   *ration
	bytes   int64
	ready   chan struct{} // closed when it is granted
	movedAt time.Time     // when it was granted, or its records were polled
	resting bool
}

func (b *Budget) share() int64 {
	if b == nil {
		return math.MaxInt64
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.shareLocked()
}

// shareLocked leaves each member room for the round that is being delivered and the next.
// A poll may end after the last member has left.
func (b *Budget) shareLocked() int64 {
	return min(max(b.limit/(2*max(b.members, 1)), minShare), maxShare, b.limit)
}

func (b *Budget) askLocked(owner *ration, bytes int64) *permit {
	p := &permit{owner: owner, bytes: bytes, ready: make(chan struct{})}
	b.waiting = append(b.waiting, p)
	b.grantLocked()
	return p
}

// returnLocked takes back a permit, granted or not. It may be nil.
func (b *Budget) returnLocked(p *permit) {
	is := func(other *permit) bool { return other == p }
	b.granted, b.waiting = slices.DeleteFunc(b.granted, is), slices.DeleteFunc(b.waiting, is)
	b.grantLocked()
}

func (b *Budget) grantLocked() {
	if len(b.waiting) == 0 {
		return
	}
	now := time.Now()
	var used, moving int64
	for _, p := range b.granted {
		used += p.bytes
		if !p.resting && now.Sub(p.movedAt) < restingAfter {
			moving += p.bytes
		}
	}
	blocked := false
	for _, polled := range []bool{true, false} {
		b.waiting = slices.DeleteFunc(b.waiting, func(p *permit) bool {
			if p.owner.polling != polled || blocked {
				return false
			}
			against := used
			if polled {
				against = moving
			}
			if against > 0 && against+p.bytes > b.limit {
				blocked = polled
				return false
			}
			used, moving, p.movedAt, b.movedAt = used+p.bytes, moving+p.bytes, now, now
			p.resting, b.granted = p.owner.resting, append(b.granted, p)
			close(p.ready)
			return true
		})
	}
	if blocked && b.recheck == nil {
		b.recheck = time.AfterFunc(stalledAfter/8, b.checkForStall)
	}
}

// checkForStall gives up on the oldest permit that is not resting, if nothing has moved for a while.
func (b *Budget) checkForStall() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.recheck = nil
	if i := slices.IndexFunc(b.granted, func(p *permit) bool { return !p.resting }); i >= 0 && time.Since(b.movedAt) >= stalledAfter {
		b.granted[i].resting = true
	}
	b.grantLocked()
}
