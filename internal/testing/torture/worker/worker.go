// Package worker is the program under torture. It uses klease as a user would: one pool, with a
// segment builder in one group, plain leases in another, and perhaps package retry in a third.
package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/proxy"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
)

// What the workers and the harness agree on.
const (
	Topic          = "torture"
	SessionTimeout = 3 * time.Second
	HistoryFile    = "history.jsonl" // in Spec.Dir
	StoreDir       = "store"         // in Spec.Dir
)

const (
	idleTimeout = time.Second
	contenders  = 3
)

// A Protocol is how a group rebalances.
type Protocol string

// The protocols.
const (
	Cooperative Protocol = "cooperative"
	Eager       Protocol = "eager"
	KIP848      Protocol = "kip848"
)

// Option is nil for a Protocol that is none of those.
func (p Protocol) Option() kgo.Opt {
	return map[Protocol]kgo.Opt{
		Cooperative: kgo.Balancers(kgo.CooperativeStickyBalancer()),
		Eager:       kgo.Balancers(kgo.RangeBalancer()),
		KIP848:      kgo.ServerSideBalancer(),
	}[p]
}

// A Spec tells a worker all that it needs.
type Spec struct {
	Seed                uint64
	Worker, Life        int
	Dir                 string
	Brokers             string
	Proxy               string
	Protocol            Protocol
	Static              bool
	Controlled          bool // its builder takes jobs, and joins no group
	Turns               bool // its leases are turns at chosen partitions, and join no group
	QuickPrune          bool // a segment is pruned within a freeze
	Backlog             bool // its builder has large segments and little memory
	Retry               bool // it runs package retry too
	Steady              bool // it keeps its consumers, so that only faults cause a rebalance
	SkipGaps, Compacted bool
	Crowd               int // further topics
	Grace               time.Duration
	Registry            string  // its URL; empty for raw segments
	Bucket              *Bucket // nil for a directory store
	Table               *Table  // nil for segments
	Faults              bool
	Overwrite           bool // the planted bug

	RebalanceTimeout time.Duration
}

type worker struct {
	Spec
	log  *history.Log
	pool *pool.Pool
	ids  atomic.Int64 // of leases and claims

	turns sync.Map // a *sync.Mutex for each partition, so that a worker's turns at it do not overlap in the history
}

// Run works until ctx is done, and then stops cleanly.
func Run(ctx context.Context, spec Spec, logger *slog.Logger) (err error) {
	w := &worker{Spec: spec}
	if w.log, err = history.Open(filepath.Join(spec.Dir, HistoryFile), spec.Worker, spec.Life); err != nil {
		return err
	}
	w.log.Add(history.Event{Kind: history.Born})
	w.pool, err = pool.New(pool.Config{
		IdleTimeout: idleTimeout,
		JournalDir:  filepath.Join(spec.Dir, fmt.Sprint("journal-", spec.Worker)),
		Cluster:     w.options,
		Consumer: func(context.Context, pool.Key) (pool.ConsumerConfig, error) {
			return pool.ConsumerConfig{SkipGaps: w.SkipGaps}, nil
		},
		Logger: logger,
	})
	if err != nil {
		return err
	}
	builder, err := w.newBuilder(ctx, logger)
	if ctx.Err() != nil {
		w.note(w.pool.Close(context.WithoutCancel(ctx)))
		return nil
	} else if err != nil {
		return err
	}

	var loops sync.WaitGroup
	if w.Controlled || w.Turns {
		loops.Go(func() {
			if err := w.takeJobs(ctx, builder); err != nil {
				w.log.Add(history.Event{Kind: history.Broke, Text: err.Error()})
			}
		})
	}
	if !w.Controlled {
		loops.Go(func() { w.build(ctx, builder) })
	}
	if w.Crowd > 0 {
		loops.Go(func() {
			if err := w.buildCrowd(ctx); err != nil {
				w.log.Add(history.Event{Kind: history.Broke, Text: err.Error()})
			}
		})
	}
	if w.Retry {
		loops.Go(func() { w.retry(ctx) })
	}
	for i := 0; i < contenders && !w.Turns; i++ {
		loops.Go(func() { w.contend(ctx, w.random(2+i)) })
	}
	loops.Wait()
	w.note(w.pool.Close(context.WithoutCancel(ctx)))
	return nil
}

func (w *worker) options(context.Context, string) ([]kgo.Opt, error) {
	options := []kgo.Opt{
		kgo.Dialer(proxy.Dialer(w.Proxy)),
		w.Protocol.Option(),
		kgo.SessionTimeout(SessionTimeout),
		kgo.RebalanceTimeout(w.RebalanceTimeout),
		kgo.HeartbeatInterval(SessionTimeout / 10),
		kgo.FetchMaxPartitionBytes(128 << 10),
	}
	if w.Static {
		options = append(options, kgo.InstanceID(fmt.Sprint("worker-", w.Worker)))
	}
	return options, nil
}

func (w *worker) key(group string) pool.Key {
	return pool.Key{Topic: Topic, Group: group, Cluster: w.Brokers}
}

func (w *worker) random(stream int) *rand.Rand {
	return rand.New(rand.NewPCG(w.Seed, uint64(w.Worker<<40|w.Life<<16|stream)))
}

// note records an error in the history. An error about a truncated log or a gap is a violation, since no run truncates a log
// and gaps are skipped under retention. In a run with no faults, so is any error that does not report a rebalance.
func (w *worker) note(err error) {
	if err == nil {
		return
	}
	_, outside := errors.AsType[*lease.OutOfRangeError](err)
	_, truncated := errors.AsType[*kgo.ErrDataLoss](err)
	_, gap := errors.AsType[*segment.GapError](err)
	rebalance := errors.Is(err, lease.ErrClaimEnded) || errors.Is(err, lease.ErrCommitPending)
	kind := history.Failed
	if outside || truncated || gap || errors.Is(err, lease.ErrTopicRecreated) || errors.Is(err, lease.ErrEnded) || !w.Faults && !rebalance {
		kind = history.Broke
	}
	w.log.Add(history.Event{Kind: kind, Text: err.Error()})
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func upTo(random *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(d)))
}
