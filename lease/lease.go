package lease

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/consumer"
)

// A Key names a consumer.
type Key struct {
	Topic string
	Group string // may be empty with pool.Partitions; then nothing is committed

	// Cluster is a bootstrap list, such as "a:9092,b:9092". Order, spaces, the case of hosts,
	// a scheme and the default port make no difference.
	Cluster string
}

// A Lease is one task's exclusive use of a consumer, from Acquire to Release.
type Lease consumer.Lease

func (l *Lease) inner() *consumer.Lease { return (*consumer.Lease)(l) }

// A Batch is records of one partition, in order.
type Batch struct {
	Claim *Claim

	// Records is empty when only transaction markers, aborted records or a gap were passed, in a Last
	// batch, and in the first after a Resumption's Read or Announce. The records are the holder's to keep or change,
	// but each pins the whole fetch that it came in.
	Records []*kgo.Record

	// Start and Next are the offsets covered, Next excluded. Start is the last batch's Next,
	// or the claim's Start.
	Start, Next int64

	// Skipped is how many offsets, from Start on, were deleted before they could be read. It is zero
	// except under SkipGaps, and where a partition with no commit begins above 0.
	Skipped int64

	// LeaderEpoch is the epoch in which offset Next-1 was written, or -1 if that is not known. Stored
	// with Next and given back through pool.ResumeAll, it shows whether the log was truncated meanwhile.
	LeaderEpoch int32

	// Last is set on the one empty batch that announces a revoke, under pool.Grace.
	Last bool
}

// Mark records that the whole batch is done.
func (b Batch) Mark() error {
	if b.Claim == nil {
		return errNoBatch
	}
	if b.Last {
		return nil // It covers nothing, and marking the rest may just have let the revoke go ahead.
	}
	return b.Claim.Mark(b.Start, b.Next)
}

// Poll waits for the next batch, of at most maxRecords records; zero or less means no limit.
// Partitions take turns.
//
// It waits out a broker that is away, and a lost session. An error concerns one partition or one
// moment, and Poll may be called again, except after [ErrEnded] and [ErrTopicRecreated].
// With every partition delivered up to its pool.Until it gives [ErrDone].
// An offset outside the log gives an [*OutOfRangeError]. A log that was truncated under the reader
// ends the claim and gives a [*kgo.ErrDataLoss]; reading goes on from where the log still agrees.
func (l *Lease) Poll(ctx context.Context, maxRecords int) (Batch, error) {
	b, err := l.inner().Poll(ctx, maxRecords)
	if err != nil {
		return Batch{}, public(err)
	}
	return Batch{Claim: (*Claim)(b.Claim), Records: b.Records, Start: b.Start, Next: b.Next.Offset, Skipped: b.Skipped, LeaderEpoch: b.Next.Epoch, Last: b.Last}, nil
}

// MarkAll records that all that Poll has returned is done. It suits a single polling loop; work
// that is spread over goroutines marks its own batches.
//
// If a partition has gone with records unmarked, it marks the rest and gives [ErrClaimEnded], once.
func (l *Lease) MarkAll() error { return l.inner().MarkAll() }

// Commit sends the marks now. It marks nothing, and returns within 10 seconds. Without it,
// marks are sent in the background a second after they are made.
//
// [ErrCommitPending] means that the marks are kept and will be tried again, so the task may release
// and go on. [ErrClaimEnded] means that a partition went before this lease's marks were committed;
// it is given once.
func (l *Lease) Commit(ctx context.Context) error { return public(l.inner().Commit(ctx)) }

// CommitSoon has the marks sent in the background now, and not a second later. It does not wait.
// While commits are failing it does nothing, since those are tried again with backoff.
func (l *Lease) CommitSoon() { l.inner().CommitSoon() }

// Rewind ends every claim and goes back to the marks, with no rebalance.
func (l *Lease) Rewind() error { return l.inner().Rewind() }

// StopAt sets or changes pool.Until for the partitions that it names, which must be chosen ones.
// An offset below a partition's position is an error that gives the position, and then nothing changes.
func (l *Lease) StopAt(end map[int32]int64) error { return l.inner().StopAt(end) }

// Claims waits until the group has settled: it is stable, and every partition has an owner.
// It returns a claim for each of this member's partitions, in order. There may be none.
// With chosen partitions it waits for no group, and is about those alone; so are Lag and CatchUp.
func (l *Lease) Claims(ctx context.Context) ([]*Claim, error) {
	inner, err := l.inner().Claims(ctx)
	claims := make([]*Claim, len(inner))
	for i, c := range inner {
		claims[i] = (*Claim)(c)
	}
	return claims, err
}

// During runs work, and keeps the lease from timing out meanwhile. If the lease ends all the same,
// work's context is cancelled, and an error of work is replaced by the lease's, which matches [ErrEnded].
func (l *Lease) During(ctx context.Context, work func(context.Context) error) error {
	return l.inner().During(ctx, work)
}

// Context is cancelled when the lease ends. Its cause matches [ErrEnded], and says why.
func (l *Lease) Context() context.Context { return l.inner().Context() }

// Release ends the lease and gives the consumer back to the pool. It returns at once, and may be
// called again. Marks are still committed; what was polled and not marked goes to the next lease.
func (l *Lease) Release() { l.inner().Release() }
