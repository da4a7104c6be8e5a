package consumer

import (
	"time"

	"github.com/klease-io/klease/internal/backoff"
)

// On the pool's clock.
const (
	commitDelay = time.Second // from a mark to its commit in the background

	// After a commit that had no answer, the group's offsets are looked at this often, for about as long as TCP resends.
	strayLookEvery = 5 * time.Second
	strayLifetime  = 15 * time.Minute
)

var commitBackoff = backoff.Policy{First: commitDelay, Limit: 15 * time.Second}

// In real time.
const (
	// A revoke's commit holds up the whole group, so an attempt is short.
	attemptTimeout  = 4 * time.Second
	lastLookTimeout = time.Second // of that, for strays

	// Commit has room for the attempt before its own, its own, and the journal.
	sendTimeout   = 8500 * time.Millisecond
	commitTimeout = 9750 * time.Millisecond

	// journalTimeout is the longest that anyone waits for the disk. A revoke does not wait at all.
	journalTimeout = 3 * time.Second

	// goneAfter is how long the brokers must keep saying that the topic does not exist.
	goneAfter = 3 * time.Second

	// OpenTimeout leaves Acquire room to name the cause within 15 seconds.
	OpenTimeout = 10 * time.Second

	// admitTimeout bounds the look for another output in the group, so that the opening still has time.
	admitTimeout = 3 * time.Second

	// rivalPatience is how long a member waits for an output that joined after its own to leave. It outlasts a session.
	rivalPatience = 2 * time.Minute

	// resumeBackoff is how long a partition is left alone after its Resumer has failed.
	resumeBackoff = 250 * time.Millisecond
)

var (
	openBackoff     = backoff.Policy{First: 300 * time.Millisecond, Limit: 300 * time.Millisecond}
	questionBackoff = backoff.Policy{First: 250 * time.Millisecond, Limit: 2 * time.Second}
	requestBackoff  = backoff.Policy{First: 100 * time.Millisecond, Limit: 5 * time.Second}
	settleBackoff   = backoff.Policy{First: 10 * time.Millisecond, Limit: 250 * time.Millisecond}
)

// graceWithin returns how much a grace may take of the time that the group will wait, so that the last commit still fits.
func graceWithin(wait time.Duration) time.Duration {
	return wait - min(attemptTimeout+time.Second, wait/2)
}
