package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/output"
	"github.com/klease-io/klease/internal/perturb"
	"github.com/klease-io/klease/internal/timers"
)

// The committer sends marks, one attempt at a time.
//
// franz-go would send a commit that began before a rebalance after it, for partitions that have
// moved on. So no period of ownership ends while an attempt is under way: a revoke cancels that
// attempt, waits for it to return, and lets no other begin until the partitions have gone. The member leaves a
// cancelled attempt's marks out of any request that it has yet to send.
type committer struct {
	c        *Consumer
	timer    *timers.Timer
	due      time.Time // what the timer is set for, or zero
	failures int       // in a row, in the background

	cancel   context.CancelCauseFunc // of the attempt under way; nil if there is none
	queue    []uint64                // the attempts that wait, by number
	attempts uint64
	revokes  int // under way
}

var errRebalancing = errors.New("the group is rebalancing")

// Commit sends the marks now.
func (l *Lease) Commit(ctx context.Context) error {
	c := l.c
	if err := l.enter(); err != nil {
		return err
	}
	defer l.leave()
	err := c.commits.commit(ctx)

	c.mu.Lock()
	defer c.unlock()
	if c.closed {
		return errors.Join(l.endedLocked(), err)
	}
	if l.marksDropped {
		l.marksDropped = false
		return errors.Join(fmt.Errorf("%w: a partition went before its marks were committed", partition.ErrClaimEnded), err)
	}
	for p := range c.parts.all() {
		if err == nil && c.lease == l && p.Refuted() {
			return p.claim.stallLocked()
		}
	}
	return err
}

// CommitSoon has the marks sent in the background without the usual delay, unless commits are failing.
func (l *Lease) CommitSoon() {
	c := l.c
	c.mu.Lock()
	defer c.unlock()
	if !slices.ContainsFunc(c.parts, func(p *owned) bool { return p != nil && p.Failing() }) {
		c.commits.setTimerLocked(c.cfg.Clock.Now())
	}
}

func (m *committer) scheduleLocked(p *owned) {
	if p.pendingSince.IsZero() {
		p.pendingSince = m.c.cfg.Clock.Now()
	}
	if m.due.IsZero() {
		m.setTimerLocked(m.c.cfg.Clock.Now().Add(commitDelay))
	}
}

func (m *committer) setTimerLocked(at time.Time) {
	if !m.c.closed {
		m.due = at
		m.timer.Set(at)
	}
}

func (m *committer) inBackground() {
	c := m.c
	began := c.cfg.Clock.Now()
	c.mu.Lock()
	m.due = time.Time{} // A mark from here on sets the timer again.
	c.unlock()

	err := m.commit(kafka.Unhurried(c.ctx))
	if err == nil || c.ctx.Err() != nil || errors.Is(err, ErrTopicRecreated) || errors.Is(err, output.ErrShared) {
		return
	}
	c.mu.Lock()
	m.failures++
	m.setTimerLocked(began.Add(commitBackoff.Delay(m.failures)))
	level := slog.LevelWarn
	if c.cfg.Choice == nil && m.failures <= rebalanceFailures && mayBeRebalance(err) {
		level = slog.LevelDebug
	}
	c.unlock()
	c.log.Log(c.ctx, level, "commit failed; will try again", "error", err)
}

// rebalanceFailures is how many commits in a row a normal rebalance may cost.
const rebalanceFailures = 3

// mayBeRebalance includes a timeout, since franz-go holds a commit back while the member joins.
func mayBeRebalance(err error) bool {
	return slices.ContainsFunc([]error{errRebalancing, kerr.RebalanceInProgress, kerr.IllegalGeneration, kerr.StaleMemberEpoch, context.DeadlineExceeded},
		func(cause error) bool { return errors.Is(err, cause) })
}

func (m *committer) pendingLocked() (marks []Uncommitted) {
	for p := range m.c.parts.all() {
		if p.Pending() {
			marks = append(marks, Uncommitted{m.c.cfg.Key, p.ID(), p.Offsets().Mark})
		}
	}
	return marks
}

// commit sends whatever is pending. If that fails, the marks are in the journal before it returns, or the error says why not.
func (m *committer) commit(ctx context.Context) error {
	c := m.c
	// The disk gets its moment even from a caller that has given up: after a signal, a crash is likeliest.
	disk, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
	defer cancel()
	ctx, cancel = context.WithTimeout(ctx, sendTimeout)
	defer cancel()

	c.mu.Lock()
	journaled := slices.ContainsFunc(c.parts, func(p *owned) bool { return p != nil && p.Failing() })
	cause := m.attemptRelocking(ctx, false)
	for errors.Is(cause, errRebalancing) && ctx.Err() == nil {
		cause = m.attemptRelocking(ctx, false)
	}
	var left []Uncommitted
	if cause != nil {
		left = m.pendingLocked()
		for _, mark := range left {
			c.answerLocked(partition.CommitFailed{Ticket: c.parts[mark.Partition].Period()})
		}
	}
	c.unlock()
	if len(left) == 0 {
		if journaled {
			m.awaitJournalOrLog(disk)
		}
		return nil
	}

	err := fmt.Errorf("%w: %w", PendingError(left), cause)
	if journalErr := m.awaitJournal(disk); journalErr != nil {
		err = fmt.Errorf("%w; and a crash would lose these marks: %w", err, journalErr)
	}
	c.mu.Lock()
	defer c.unlock()
	c.lastErr = err
	return err
}

// attemptRelocking waits for its turn and sends the marks. It lets go of the lock meanwhile. Unless it
// is a revoke's own, it gives errRebalancing if a revoke comes between.
func (m *committer) attemptRelocking(ctx context.Context, revoke bool) error {
	c := m.c
	if err := m.awaitTurnRelocking(ctx, revoke); err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(ctx, attemptTimeout)
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	m.cancel = cancel
	if revoke {
		m.cancel = func(error) {} // A second revoke waits for this one.
	}
	defer func() {
		m.cancel = nil
		c.wakeLocked()
	}()

	if revoke {
		c.strays.mendRelocking(ctx, lastLookTimeout)
	}

	// Marks that must first be held against the log come second, since their leader may be away.
	began := c.cfg.Clock.Now()
	marks, unverified := m.snapshotLocked()
	err := m.sendRelocking(ctx, marks, began)
	for err == nil && len(unverified) > 0 {
		err = m.verifyRelocking(ctx, unverified)
		marks, unverified = m.snapshotLocked()
		err = cmp.Or(m.sendRelocking(ctx, marks, began), err)
	}
	switch {
	case err != nil && errors.Is(context.Cause(ctx), errRebalancing):
		return errRebalancing
	case err == nil:
		m.failures = 0
		if len(m.pendingLocked()) == 0 {
			m.due = time.Time{}
			m.timer.Stop()
		}
	}
	return err
}

// awaitTurnRelocking serves callers in their order, or one that commits without a pause would starve
// the rest. A revoke goes first.
func (m *committer) awaitTurnRelocking(ctx context.Context, revoke bool) error {
	m.attempts++
	own := m.attempts
	m.queue = append(m.queue, own)
	err := m.c.awaitRelocking(ctx, func() bool { return m.cancel == nil && (revoke || m.revokes == 0 && m.queue[0] == own) })
	m.queue = slices.DeleteFunc(m.queue, func(n uint64) bool { return n == own })
	if err == nil {
		return nil
	}
	m.c.wakeLocked()
	if m.revokes > 0 {
		return errRebalancing
	}
	return err
}

// A snapshot is pending marks, by partition.
type snapshot map[int32]partition.Commit

func (m *committer) snapshotLocked() (marks, unverified snapshot) {
	marks, unverified = snapshot{}, snapshot{}
	for p := range m.c.parts.all() {
		if commit, pending := p.Commit(); pending && commit.Unverified {
			unverified[p.ID()] = commit
		} else if pending {
			marks[p.ID()] = commit
		}
	}
	return marks, unverified
}

func (m *committer) verifyRelocking(ctx context.Context, marks snapshot) error {
	c := m.c
	c.unlock()
	c.cfg.Perturb.At(perturb.BeforeAsk)
	bounds, err := c.topic.bounds(ctx, slices.Collect(maps.Keys(marks)))
	c.cfg.Perturb.At(perturb.AfterAsk)
	c.mu.Lock()
	for id, log := range bounds {
		c.answerLocked(partition.MarkChecked{Ticket: marks[id].Ticket, Bounds: log})
	}
	c.wakeLocked()
	if err != nil {
		return fmt.Errorf("checking that the log has the offset: %w", err)
	}
	return nil
}

// lookRelocking shows the group's commits to the marks that need that, and takes out those that give way.
func (m *committer) lookRelocking(ctx context.Context, marks snapshot) error {
	c := m.c
	looks := c.looksLocked(func(p *owned) bool { return marks[p.ID()].Look })
	if len(looks) == 0 {
		return nil
	}
	err := c.lookRelocking(ctx, looks)
	// A process that was frozen meanwhile can get here before its context's timer has fired.
	if deadline, _ := ctx.Deadline(); err == nil && time.Now().After(deadline) {
		err = context.DeadlineExceeded
	}
	if err != nil {
		c.cfg.Events.Add(events.CommitFailed, 1)
		return err
	}
	for id := range looks { // The look has judged the mark as it is now, which may be a later one.
		if commit, pending := c.parts[id].Commit(); pending && !commit.Unverified {
			marks[id] = commit
		} else {
			delete(marks, id)
		}
	}
	return nil
}

// sendRelocking tries again on chosen partitions while the coordinator is out of reach. For a group, franz-go does that.
func (m *committer) sendRelocking(ctx context.Context, marks snapshot, began time.Time) error {
	c := m.c
	for tries := 1; ; tries++ {
		err := m.tryRelocking(ctx, marks, began)
		if !c.unfenced() || !coordinatorIsAway(err) {
			return err
		}
		c.unlock()
		_ = backoff.Sleep(ctx, requestBackoff.Delay(tries))
		if c.mu.Lock(); ctx.Err() != nil {
			return err
		}
		marks, _ = m.snapshotLocked()
	}
}

func coordinatorIsAway(err error) bool {
	return kgo.IsRetryableBrokerErr(err) || errors.As(err, new(*net.OpError)) || kafka.TooManyConnects(err) ||
		errors.Is(err, kerr.NotCoordinator) || errors.Is(err, kerr.CoordinatorNotAvailable) || errors.Is(err, kerr.CoordinatorLoadInProgress)
}

func (m *committer) tryRelocking(ctx context.Context, marks snapshot, began time.Time) error {
	c := m.c
	if len(marks) == 0 {
		return nil
	}
	if err := cmp.Or(c.broken, ctx.Err()); err != nil {
		return err
	}
	if err := m.lookRelocking(ctx, marks); err != nil || len(marks) == 0 {
		return err
	}
	c.unlock()
	by, positions := output.Digest(c.member.ID()), make(map[int32]kafka.Commit, len(marks))
	for id, commit := range marks {
		positions[id] = kafka.Commit{Position: commit.Mark, Metadata: output.Stamp{By: by, Output: commit.Output}.String()}
	}
	c.cfg.Perturb.At(perturb.BeforeCommit)
	accepted, strayed, err := c.member.Commit(ctx, positions)
	if errors.Is(err, kerr.UnknownTopicID) || errors.Is(err, kerr.UnknownTopicOrPartition) {
		if _, gone := c.topic.check(ctx); errors.Is(gone, ErrTopicRecreated) {
			accepted, err = nil, gone
		}
	}
	if err == nil {
		c.cfg.Events.Add(events.CommitDone, 1)
	} else if !errors.Is(context.Cause(ctx), errRebalancing) {
		c.cfg.Events.Add(events.CommitFailed, 1)
	}
	c.cfg.Perturb.At(perturb.AfterCommit)

	c.mu.Lock()
	if strayed {
		c.strays.addLocked(marks)
	}
	for id, offset := range accepted {
		if p := c.parts.get(id); p != nil {
			starting := p.Stage() == partition.CommittingStart
			c.stepLocked(p, partition.Committed{Ticket: marks[id].Ticket, Offset: offset, Output: marks[id].Output})
			if p.Pending() {
				p.pendingSince = began
			}
			if starting {
				c.wakeLocked()
			}
		}
	}
	return err
}
