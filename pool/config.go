package pool

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/lease"
)

// Config sets up a Pool. The zero value works.
type Config struct {
	// IdleTimeout is how long a released consumer stays in its group, keeping its partitions
	// from the other members. The default is 60 seconds.
	IdleTimeout time.Duration

	// MaxConsumers limits the open consumers. The default is no limit.
	MaxConsumers int

	// MaxFetchMemory limits the bytes that all consumers together hold in records that were fetched
	// and not yet delivered, after decompression. A holder's last batch counts until its next Poll or Release.
	// Fetches are sized to fit, and batches are unpacked only while there is room. Records that nobody
	// takes are dropped when others need the room, and fetched again later. The default is no limit.
	//
	// One batch, however large, is always unpacked. A broker also sends an answer's first batch
	// whole, so one that is larger than was asked for may wait its turn, still compressed.
	MaxFetchMemory int64

	// LeaseTimeout ends a lease that goes unused this long, as Release would. Polling, waiting in Poll,
	// marking, committing and seeking are all use. The default is never.
	LeaseTimeout time.Duration

	// JournalDir makes pending commits survive the process. One pool at a time may use a folder.
	// The default keeps them in memory.
	JournalDir string

	// Cluster gives the options, such as TLS and SASL, of the clients that a cluster's keys share.
	// The keys of one group also share one member, so one kgo.InstanceID serves them all.
	// [ConsumerConfig.Options] says which options there are.
	//
	// It is called when the first of those keys opens, and again if all have closed since. It is also
	// called for each key with Options of its own. Give credentials that expire as a function, as kgo.SASL
	// and tls.Config allow. It gets the bootstrap list as the caller of Acquire spelled it, and has
	// 10 seconds together with the opening.
	Cluster func(ctx context.Context, cluster string) ([]kgo.Opt, error)

	// Consumer is called each time a consumer is opened. It gets the key as the caller of Acquire
	// spelled it, and has the same 10 seconds.
	Consumer func(context.Context, Key) (ConsumerConfig, error)

	// Clock drives idle deadlines, lease timeouts, background commits, catch-up, retries, WithTimeout and the age
	// of segments and assignments. Network timeouts use real time. The default is real time.
	Clock clockwork.Clock

	// Logger gets the pool's log and franz-go's. The default is slog.Default().
	Logger *slog.Logger
}

// ConsumerConfig sets up one consumer.
type ConsumerConfig struct {
	// Options give the key clients and a member of its own, with [Config.Cluster]'s options and then these.
	// That takes about five connections, and two or three for each further broker, so leave them empty
	// unless this key must differ from the rest.
	//
	// Options are for TLS, SASL, timeouts, fetch sizes and the balancer. The defaults are read_committed,
	// cooperative-sticky, and fetches that grow to 8 MiB for a partition that is behind. Eager balancers,
	// kgo.InstanceID and kgo.ServerSideBalancer work; members of one group each need an instance ID of their own.
	//
	// These are overridden: SeedBrokers, ConsumerGroup, ConsumeTopics, ConsumeStartOffset,
	// ConsumeResetOffset, WithContext, automatic commits, and the rebalance and offset callbacks.
	// These are refused: ConsumeRegex, ConsumePartitions, ShareGroup, TransactionalID,
	// AutoCommitMarks and GreedyAutoCommit.
	// These do nothing, since klease sends its own fetches: MaxConcurrentFetches, ConsumePreferringLagFn,
	// KeepRetryableFetchErrors, KeepControlRecords and DisableFetchSessions.
	//
	// A segment builder's member adds its output to the ClientID.
	//
	// Hooks are called for every connection, request, batch and record. They see one client open and
	// close each time that the options are asked for, and that client itself never connects. They also see
	// package retry's producers. So use none that expects a single client in the process, such as kprom;
	// package metrics takes its place.
	Options []kgo.Opt

	// Start says where a partition with no commit begins, or under a builder one with no segment. The default is its earliest record.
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
	case c.MaxFetchMemory < 0:
		return fmt.Errorf("pool: MaxFetchMemory %d is negative", c.MaxFetchMemory)
	case c.MaxConsumers < 0:
		return fmt.Errorf("pool: MaxConsumers %d is negative", c.MaxConsumers)
	}
	return nil
}

var (
	// ErrInUse is from TryAcquire: the key, or one of the partitions, has a holder or a caller that was first.
	ErrInUse = errors.New("pool: the consumer is in use")

	// ErrFull is from TryAcquire: MaxConsumers are open, and none is idle.
	ErrFull = errors.New("pool: no room for another consumer")

	// ErrClosed means that Close or Shutdown has been called.
	ErrClosed = errors.New("pool: closed")
)
