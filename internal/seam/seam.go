// Package seam is all that klease's own packages get from a pool beyond its public API. With this
// one exception, segment, retry and metrics use pool and lease as any program does.
//
// What is here only shares the pool's clock, log and figures, or serves a convenience of ours.
// Nothing that a builder needs to be correct belongs here: make that public instead.
package seam

import (
	"context"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/output"
	"github.com/klease-io/klease/internal/perturb"
	"github.com/klease-io/klease/internal/timers"
	"github.com/klease-io/klease/lease"
)

// Pool is what a pool shares with all that is built on it.
type Pool struct {
	Clock  *timers.Clock
	Events *events.Recorder
	Log    *slog.Logger

	// RefreshEnds asks the brokers where every open consumer's partitions end.
	RefreshEnds func(context.Context)

	// Admit is for the command, which sets it before the first Acquire. It may refuse a builder its group.
	Admit func(context.Context, consumer.Applicant) error

	// Perturb is for tests, which set it before the first Acquire.
	Perturb perturb.Hook
}

// A Carrier, embedded in pool.Pool, lets [Of] find its Pool and adds nothing to its API.
type Carrier struct{ pool *Pool }

// Carry returns a Carrier of p.
func Carry(p *Pool) Carrier { return Carrier{p} }

func (c Carrier) carried() *Pool { return c.pool }

// Of returns what a *pool.Pool shares.
func Of(p interface{ carried() *Pool }) *Pool { return p.carried() }

// Lease is what a lease can do beyond its public methods.
type Lease interface {
	// Log returns the pool's logger, with the topic and the group.
	Log() *slog.Logger

	// Report makes err the LastError of the consumer's Stats.
	Report(err error)

	// Trouble says why the cluster cannot be read just now, or returns nil. It does no I/O.
	Trouble() error

	// Offsets returns those of the partitions that the lease has a claim on. It does no I/O.
	Offsets() map[int32]partition.Offsets

	// OffsetsOf returns those of a partition that is owned, even before its claim has begun. It does no I/O.
	OffsetsOf(id int32) partition.Offsets

	// Start and SkipsGaps return the consumer's settings.
	Start() consumer.Start
	SkipsGaps() bool

	// StartOffsets asks for each partition's first record from the time of Start on, or its end if it has none.
	// Ends asks where they end. The answers that they got stand also with an error.
	StartOffsets(ctx context.Context, partitions []int32) (map[int32]int64, error)
	Ends(ctx context.Context, partitions []int32) (map[int32]int64, error)

	// Period returns a number that no other period of ownership has, or 0 if the partition is not owned.
	Period(partition int32) uint64

	// TryBounds is one try of Bounds, for the given partitions or with nil for all. It does not wait for one
	// that has no leader. The error is about those that are missing, which is nil if not even the topic answered.
	TryBounds(ctx context.Context, partitions []int32) (found map[int32]kafka.Bounds, missing []int32, err error)

	// During runs work, and keeps the lease from timing out meanwhile. If the lease ends all the
	// same, work's context is cancelled and its error becomes the lease's.
	During(ctx context.Context, work func(context.Context) error) error

	// CommitSoon has the marks sent in the background without the usual delay, unless commits are failing.
	CommitSoon()

	// Owns reports whether the lease has a claim on the partition.
	Owns(partition int32) bool

	// Commits returns the group's commit for each of the partitions, or -1 where it has none.
	Commits(ctx context.Context, partitions []int32) (map[int32]int64, error)

	// Beyond describes the fault if offset is past all that the partition's log holds, open transactions included.
	Beyond(ctx context.Context, partition int32, offset int64) (*consumer.OutOfRangeError, error)

	// NewClient returns another client of the cluster, with the user's options and then more. It
	// joins no group. The caller closes it; cancelling ctx first makes that quick.
	NewClient(ctx context.Context, more ...kgo.Opt) (*kgo.Client, error)
}

// OfLease returns the rest of l.
func OfLease(l *lease.Lease) Lease { return (*consumer.Lease)(l) }

// End returns where the claim's partition was last heard to end, or -1. It does no I/O.
func End(c *lease.Claim) int64 { return (*consumer.Claim)(c).End() }

// Mirror converts to a pool.Option for a builder. Its marks are the ends of its segments, so they
// do not pass offsets with no record by themselves. Its member and its commits name its output, which
// is nil for a key with no group.
func Mirror(to *output.Output) consumer.Option {
	return consumer.Terms{Mirrors: true, Output: to}.Option()
}

// The options below convert to a pool.Option. They count only if the Acquire opens the consumer.

// SetUpAs has the user's Consumer function asked about key, in place of the consumer's own.
func SetUpAs(key lease.Key) consumer.Option {
	return consumer.Terms{SetUpAs: new(consumer.Key(key))}.Option()
}

// FromEarliest overrules that function's Start.
func FromEarliest() consumer.Option { return consumer.Terms{Earliest: true}.Option() }

// SkipGaps overrules that function's SkipGaps.
func SkipGaps() consumer.Option { return consumer.Terms{SkipGaps: true}.Option() }
