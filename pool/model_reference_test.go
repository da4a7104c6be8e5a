package pool_test

import (
	"slices"
	"time"

	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// modelKey is the reference for one key. With no rival in the group, a mark lasts as long as the journal.
type modelKey struct {
	key        pool.Key
	partitions [modelPartitions]modelPartition

	member   string // "" with no consumer
	holder   *modelLease
	reapAt   time.Time
	commitBy time.Time // zero with nothing pending
	retrying bool      // so the commit may come before commitBy
}

type modelPartition struct {
	committed         int64 // -1 for none
	marked, delivered int64
	done              [modelRecords + 1]bool
}

func (p *modelPartition) pending() bool { return p.marked > max(p.committed, 0) }

func (k *modelKey) pending() bool {
	return slices.ContainsFunc(k.partitions[:], func(p modelPartition) bool { return p.pending() })
}

// rewind forgets what was delivered and not marked.
func (k *modelKey) rewind() {
	for i, p := range k.partitions {
		k.partitions[i] = modelPartition{committed: p.committed, marked: p.marked, delivered: p.marked}
	}
}

// sent is the effect of one try at committing.
func (m *model) sent(k *modelKey) {
	for i := range k.partitions {
		if p := &k.partitions[i]; p.pending() && !slices.Contains(m.refused, int32(i)) {
			p.committed = p.marked
		}
	}
	if !k.pending() {
		k.commitBy, k.retrying = time.Time{}, false
	}
}

// marked is the effect of a new mark, or of one from the journal.
func (m *model) marked(k *modelKey) {
	if k.pending() && k.commitBy.IsZero() {
		k.commitBy = m.clock.Now().Add(time.Second)
	}
}

// released is the effect of a lease's end.
func (m *model) released(k *modelKey) {
	k.rewind()
	k.holder, k.reapAt = nil, m.clock.Now().Add(modelIdle)
	m.idle = append(m.idle, k)
}

// closed is the effect of closing k's consumer, if it has one.
func (m *model) closed(k *modelKey) {
	if k.member != "" {
		m.sent(k)
	}
	k.rewind()
	*k = modelKey{key: k.key, partitions: k.partitions}
	m.unidle(k)
}

func (m *model) unidle(k *modelKey) {
	m.idle = slices.DeleteFunc(m.idle, func(other *modelKey) bool { return other == k })
}

// use returns the error that is due from any call on l.
func (m *model) use(l *modelLease) error {
	l.lastUse = m.clock.Now()
	return modelIf(l.of.holder != l, lease.ErrEnded)
}

// background expects a commit a second after a mark, and then at least every 15 seconds.
// The steps of the backoff are no promise, so there it asks the broker.
func (m *model) background(k *modelKey) {
	if k.commitBy.IsZero() {
		return
	}
	due := !m.clock.Now().Before(k.commitBy)
	for i, p := range k.partitions {
		due = due || k.retrying && modelCommit(m.group(k), i) != p.committed
	}
	if due {
		m.sent(k)
	}
	if k.pending() && (due || k.retrying) {
		k.commitBy, k.retrying = m.clock.Now().Add(15*time.Second), true
	}
}
