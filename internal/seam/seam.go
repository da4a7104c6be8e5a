// Package seam shares a pool's clock, log and counters with the packages that are built on it.
// Whatever else a builder needs of a pool or a lease is public.
package seam

import (
	"context"
	"log/slog"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/perturb"
	"github.com/klease-io/klease/internal/timers"
	"github.com/klease-io/klease/lease"
)

// Pool is what a pool shares with all that is built on it.
type Pool struct {
	Clock  *timers.Clock
	Events *events.Recorder
	Log    *slog.Logger
	Life   context.Context // is done once the pool has closed

	// RefreshEnds asks the brokers where every open consumer's partitions end.
	RefreshEnds func(context.Context)

	// Spare asks whether the topic's group has settled, with no partition for this pool.
	Spare func(ctx context.Context, topic string) bool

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

// LogOf returns the pool's logger, with the lease's key.
func LogOf(l *lease.Lease) *slog.Logger { return (*consumer.Lease)(l).Log() }
