package pool

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/lease"
)

// Config sets up a Pool. The zero value works.
type Config struct {
	// IdleTimeout is how long a released consumer stays in its group, keeping its partitions
	// from the other members. The default is 60 seconds.
	IdleTimeout time.Duration

	// MaxConsumers limits the open consumers. The default is no limit.
	MaxConsumers int

	// LeaseTimeout ends a lease that goes unused this long, as Release would. Polling, waiting in Poll,
	// marking, committing and seeking are all use. The default is never.
	LeaseTimeout time.Duration

	// JournalDir makes pending commits survive the process. One pool at a time may use a folder.
	// The default keeps them in memory.
	JournalDir string

	// Consumer is called each time a consumer is opened, so it can read credentials afresh. It gets
	// the key as the caller of Acquire spelled it, and has 10 seconds together with the opening.
	Consumer func(context.Context, Key) (ConsumerConfig, error)

	// Clock drives idle deadlines, lease timeouts, background commits, catch-up, retries and the age
	// of segments and assignments. Network timeouts use real time. The default is real time.
	Clock clockwork.Clock

	// Logger gets the pool's log and franz-go's. The default is slog.Default().
	Logger *slog.Logger
}

// ConsumerConfig sets up one consumer.
type ConsumerConfig struct {
	// Options are for TLS, SASL, timeouts, fetch sizes and the balancer. The defaults are
	// read_committed and cooperative-sticky. Eager balancers, kgo.InstanceID and
	// kgo.ServerSideBalancer work; keys that share a group each need an instance ID of their own.
	//
	// These are overridden: SeedBrokers, ConsumerGroup, ConsumeTopics, ConsumeStartOffset,
	// ConsumeResetOffset, WithContext, automatic commits, and the rebalance and offset callbacks.
	// These are refused: ConsumeRegex, ConsumePartitions, ShareGroup, TransactionalID,
	// AutoCommitMarks and GreedyAutoCommit.
	//
	// Hooks see every client that is opened with these options, so use none that expects a single
	// client, such as kprom; package metrics takes its place.
	Options []kgo.Opt

	// Start says where a partition with no commit begins. The default is its earliest record.
	Start lease.Start

	// SkipGaps logs, counts and goes on when retention has overtaken the reader. By default
	// that is a [*lease.OutOfRangeError] from Poll.
	SkipGaps bool
}

func (c Config) check() error {
	switch {
	case c.IdleTimeout < 0:
		return fmt.Errorf("pool: IdleTimeout %v is negative", c.IdleTimeout)
	case c.LeaseTimeout < 0:
		return fmt.Errorf("pool: LeaseTimeout %v is negative", c.LeaseTimeout)
	case c.MaxConsumers < 0:
		return fmt.Errorf("pool: MaxConsumers %d is negative", c.MaxConsumers)
	}
	return nil
}

// An Option changes one lease. The zero value changes nothing.
type Option consumer.Option

// Resume is for holders that keep their offsets with their data.
//
// where is asked as each claim begins, except after a Seek, by Poll, Claims or Lag, whether or not
// there are records. Its answer becomes the position and the mark, over the group's commit and the
// journal, and is committed; ok == false leaves them alone. Its error comes from the call that asked,
// and it is asked again.
//
// It is called for one partition at a time, and must not call Poll, Claims, Lag or CatchUp.
func Resume(where func(ctx context.Context, partition int32) (next int64, ok bool, err error)) Option {
	if where == nil {
		return Option{}
	}
	return Option(consumer.WithResumer(func(ctx context.Context, partitions []int32) []consumer.Answer {
		answers := make([]consumer.Answer, len(partitions))
		for i, partition := range partitions {
			a := &answers[i]
			if a.Epoch, a.Err = -1, ctx.Err(); a.Err == nil {
				a.Offset, a.OK, a.Err = where(ctx, partition)
			}
		}
		return answers
	}))
}

var (
	// ErrInUse is from TryAcquire: the key has a holder, or a caller that was first.
	ErrInUse = errors.New("pool: the consumer is in use")

	// ErrFull is from TryAcquire: MaxConsumers are open, and none is idle.
	ErrFull = errors.New("pool: no room for another consumer")

	// ErrClosed means that Close has been called.
	ErrClosed = errors.New("pool: closed")
)
