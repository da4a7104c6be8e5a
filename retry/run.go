package retry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/internal/timers"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// Run calls handle for each record of key's topic until ctx ends. Then it waits for the calls under
// way, commits, releases its leases and returns nil, unless that commit fails or a record is
// stuck because it is too large for the next topic. It stops sooner, with the error, when a lease
// ends, the cluster refuses the group, a topic is recreated or an offset is out of range.
//
// handle is called side by side for different partitions and for retries. It gets a copy of the record,
// which has the source's topic, partition, offset and timestamp on a retry too. Its context ends with
// ctx, or when the partition goes to another member; an error after that is no failure, and the
// record will be read again.
//
// Run creates the topics that are missing. It holds a lease on the source, one on the replay topic
// and one for each different delay, all set up by what the pool's Consumer function says for key.
// A delay that was taken out of Delays counts too, if records wait in its topic when Run starts.
// If the pool has no room for them, the error matches [pool.ErrFull]. Only the source follows Start.
//
// Writes use key's client options too, always with acks=all. ManualFlushing and DefaultProduceTopicAlways
// are refused. A record goes to its source partition modulo the next topic's partition count. One that
// came compressed and is too large is written again with zstd or gzip at their best. If it is still
// stuck when Run stops, the error matches kerr.MessageTooLarge.
//
// Waits follow the pool's clock, and begin after handle has returned. So on a fake clock, advance until
// the retry comes. Whatever its headers say, no record waits longer than its topic's delay once its turn has come.
func Run(ctx context.Context, p *pool.Pool, key pool.Key, cfg Config, handle func(context.Context, *kgo.Record) error) error {
	if p == nil || handle == nil {
		return errors.New("retry: Run needs a pool and a handler")
	}
	r := &runner{pool: p, clock: seam.Of(p).Clock, events: seam.Of(p).Events, key: key, owner: owner{key.Topic, key.Group}, handle: handle}
	var err error
	if r.cfg, err = cfg.resolve(r.owner); err != nil {
		return err
	}
	r.plan()
	defer r.close()
	if err := r.open(ctx); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}

	running, stop := context.WithCancel(ctx)
	defer stop()
	r.stop = stop
	var wg sync.WaitGroup
	for _, s := range r.stages {
		wg.Go(func() {
			err := s.lease.During(running, func(ctx context.Context) error { return r.read(ctx, s) })
			if err != nil {
				r.fail(err)
			}
			// A lease that has ended has told read so, and a partition that went is not Run's failure.
			if err := s.lease.Commit(context.WithoutCancel(ctx)); errors.Is(err, lease.ErrCommitPending) {
				r.fail(err)
			}
		})
	}
	wg.Wait()
	return errors.Join(r.errs...)
}

// A runner is one call of Run.
type runner struct {
	pool   *pool.Pool
	clock  *timers.Clock
	events *events.Recorder
	key    pool.Key
	owner  owner
	cfg    Config
	handle func(context.Context, *kgo.Record) error

	stages []*stage // the source comes first
	log    *slog.Logger
	writer *writer
	stop   context.CancelFunc

	// turns keeps a claim's work from overlapping with that of the partition's last claim,
	// whose handler may be slow to notice its context.
	turns turns

	mu   sync.Mutex // guards errs
	errs []error
}

// A stage is a topic that Run reads: the source, the replay topic or a retry topic.
type stage struct {
	topic   string
	attempt int           // the lowest that a record here can be at
	delay   time.Duration // the longest that a record here can have to wait
	lease   *lease.Lease

	leftover bool // its delay is no longer in Delays, so only its name says that it is ours
}

func (r *runner) stageOf(topic string) *stage {
	if at := slices.IndexFunc(r.stages, func(s *stage) bool { return s.topic == topic }); at >= 0 {
		return r.stages[at]
	}
	return nil
}

func (r *runner) plan() {
	r.stages = []*stage{{topic: r.owner.topic, attempt: 1}, {topic: r.owner.replayTopic(), attempt: 1}}
	for i, delay := range r.cfg.Delays {
		topic := r.owner.retryTopic(delay)
		if s := r.stageOf(topic); s != nil {
			s.delay = max(s.delay, delay)
			continue
		}
		r.stages = append(r.stages, &stage{topic: topic, attempt: r.cfg.Attempts + 1 + i, delay: delay})
	}
}

// open takes every lease before any record is handled, so that a failure here changes no offset.
func (r *runner) open(ctx context.Context) (err error) {
	if r.stages[0].lease, err = r.acquire(ctx, r.key); err != nil {
		return err
	}
	source := r.stages[0].lease
	r.log = seam.LogOf(source)
	if r.writer, err = newWriter(source); err != nil {
		return err
	}
	return source.During(ctx, func(ctx context.Context) error {
		needs := []need{{topic: r.cfg.DeadLetterTopic, deadLetters: true}}
		for _, s := range r.stages[1:] {
			needs = append(needs, need{topic: s.topic, delay: s.delay})
		}
		if err := provide(ctx, r.writer.client, r.log, r.owner.topic, needs); err != nil {
			return err
		}
		if err := r.planLeftovers(ctx, r.writer.client); err != nil {
			return err
		}
		// These consumers are set up as the source's is, but any later start would pass over retries.
		option := pool.Option(consumer.Terms{SetUpAs: new(consumer.Key(r.key)), Earliest: true}.Option())
		for _, s := range r.stages[1:] {
			key := pool.Key{Topic: s.topic, Group: r.owner.groupFor(s.topic), Cluster: r.key.Cluster}
			if s.lease, err = r.acquire(ctx, key, option); err != nil {
				return err
			}
		}
		return nil
	})
}

// acquire waits for a key's holder but not for room, which Run's own leases may be taking up.
func (r *runner) acquire(ctx context.Context, key pool.Key, opts ...pool.Option) (*lease.Lease, error) {
	l, err := r.pool.TryAcquire(ctx, key, opts...)
	switch {
	case errors.Is(err, pool.ErrInUse):
		return r.pool.Acquire(ctx, key, opts...)
	case errors.Is(err, pool.ErrFull):
		return nil, fmt.Errorf("retry: Run needs %d consumers at once; raise MaxConsumers: %w", len(r.stages), err)
	}
	return l, err
}

// close releases the source last, so that a Run that waits for it finds the rest free.
func (r *runner) close() {
	if r.writer != nil {
		r.writer.close()
	}
	for _, s := range slices.Backward(r.stages) {
		if s.lease != nil {
			s.lease.Release()
		}
	}
}

// fail stops Run, which will return err.
func (r *runner) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.ContainsFunc(r.errs, func(e error) bool { return e.Error() == err.Error() }) {
		r.errs = append(r.errs, err)
	}
	r.stop()
}
