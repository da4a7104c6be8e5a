package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/testing/torture/check"
	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/proxy"
	"github.com/klease-io/klease/internal/testing/torture/worker"
)

// firstPartitions is how many partitions the topic starts with. With a backlog each worker gets several, so that it must choose between them.
func (o options) firstPartitions() int32 {
	if o.backlog > 0 {
		return 12
	}
	return 6
}

// A trial is one run, from starting the brokers to gathering the evidence.
type trial struct {
	options
	dir      string
	log      *history.Log
	cluster  cluster
	brokers  []string
	admin    *kadm.Client
	apache   *kafka         // nil for kfake
	bucket   *worker.Bucket // nil for a directory store
	archive  *archive
	children []*child // the workers, then the commands
	source   *source
	crowd    check.Records    // the ledger of the further topics
	witness  *witness         // nil until the end, unless the log loses records
	registry *srfake.Registry // nil unless typed
	ranges   *controller      // nil if the group chooses
	gate     *gate            // nil unless there is a catalog
	python   string           // that has a table's readers

	calm         sync.RWMutex // read-locked during each fault, and write-locked by a fault that must run alone
	storeTurns   atomic.Int64 // how often MinIO has gone down or come up
	catalogTurns atomic.Int64 // and the catalog
	written      atomic.Bool  // the table is known to have a segment
	errands      atomic.Int64 // how many assignments klease worker has been given
}

// runTrial leaves its files in dir, and no process.
func runTrial(ctx context.Context, o options, dir string) (e check.Evidence, err error) {
	t := &trial{options: o, dir: dir, crowd: check.Records{}}
	if t.log, err = history.Open(filepath.Join(dir, worker.HistoryFile), 0, 0); err != nil {
		return e, err
	}
	defer func() {
		t.endWorkers()
		if t.witness != nil {
			t.witness.stop()
		}
		if t.gate != nil {
			t.gate.close()
		}
		if t.admin != nil {
			t.admin.Close()
		}
		err = errors.Join(err, t.cluster.stop(), t.log.Close())
	}()
	if err := t.startServices(ctx); err != nil {
		return e, err
	}
	if t.table {
		if err := t.setUpTable(ctx); err != nil {
			return e, err
		}
	}
	if t.typed {
		t.registry = startRegistry()
		defer t.registry.Close()
	}
	if err := t.buildCommand(ctx); err != nil {
		return e, err
	}
	if t.retention || t.compaction {
		if t.witness, err = startWitness(t.brokers, worker.Topic, asItIs); err != nil {
			return e, err
		}
	}
	t.source = newSource(t.options, t.brokers)
	if err := t.source.fill(ctx, t.backlog<<20, t.random(99)); err != nil {
		return e, err
	}
	if err := t.startWorkers(ctx); err != nil {
		return e, err
	}
	if err := t.startCommands(); err != nil {
		return e, err
	}
	dismiss := t.startOverseers(ctx)
	defer dismiss()
	if err := t.torment(ctx); err != nil {
		return e, err
	}
	if err := t.reviveCommands(); err != nil {
		return e, err
	}
	healed := time.Now()
	if e.Behind, err = t.awaitEnds(ctx, t.drain); err != nil {
		return e, err
	}
	e.Drained = time.Since(healed)
	dismiss()
	var stopping sync.WaitGroup
	for _, c := range t.children {
		stopping.Go(func() { c.stop(ctx) })
	}
	stopping.Wait()
	t.endWorkers()
	err = t.gather(ctx, &e)
	return e, err
}

// startOverseers starts the controllers and the observer of the commands' commits, if the run has them.
// dismiss waits for them to stop, and may be called again.
func (t *trial) startOverseers(ctx context.Context) (dismiss func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	if t.controlled {
		t.ranges = newController(t)
		running.Go(func() { t.ranges.run(ctx) })
	}
	if t.turns {
		running.Go(func() { t.giveTurns(ctx) })
	}
	if t.commands > 0 {
		running.Go(func() { t.observeCommits(ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func (t *trial) startServices(ctx context.Context) (err error) {
	if t.cluster = (&fake{dir: t.dir, port: t.port}); t.kafka > 0 {
		t.apache = &kafka{options: t.options, dir: t.dir}
		t.cluster = t.apache
	}
	if t.brokers, err = t.cluster.start(ctx); err != nil {
		return err
	}
	t.archive = &archive{store: folder(filepath.Join(t.dir, worker.StoreDir)), seen: map[string]time.Time{}}
	if t.prune > 0 {
		t.archive.returned = map[string]time.Time{}
	}
	if t.minio || t.prune > 0 {
		t.archive.copies = filepath.Join(t.dir, "copies")
	}
	if t.minio {
		b, err := t.apache.createBucket(ctx)
		if err != nil {
			return err
		}
		t.bucket, t.archive.store = b.Bucket, b
	}
	client, err := newClient(t.brokers)
	if err != nil {
		return err
	}
	t.admin = kadm.NewClient(client)
	return persist(ctx, time.Minute, func(ctx context.Context) error {
		return errors.Join(createTopics(ctx, t.admin, t.firstPartitions(), t.topicSettings(), worker.Topic),
			createTopics(ctx, t.admin, crowdPartitions, nil, t.crowdTopics()...))
	})
}

func (t *trial) rebalanceTimeout() time.Duration {
	if t.kafka == 0 {
		// kfake starts this timeout anew at every join, so under steady faults a long one may never run out.
		return worker.SessionTimeout / 2
	}
	return 2 * worker.SessionTimeout
}

func (t *trial) spec(n int) worker.Spec {
	s := worker.Spec{
		Seed: t.seed, Worker: n, Dir: t.dir, Brokers: strings.Join(t.brokers, ","),
		Protocol: t.protocol, Static: t.static, Controlled: t.controlled, Turns: t.turns, QuickPrune: t.prunesQuickly(), Grace: t.grace, RebalanceTimeout: t.rebalanceTimeout(),
		Bucket: t.bucket, Faults: !t.noFaults, Overwrite: t.overwrite,
		Backlog: t.backlog > 0, Retry: t.retry, Steady: t.lateCommits, SkipGaps: t.retention, Compacted: t.compaction, Crowd: t.topics,
	}
	if t.typed {
		s.Registry = t.registry.URL()
	}
	if t.catalog {
		s.Table = &worker.Table{Catalog: t.gate.URL, Settings: t.bucket.Settings()}
	} else if t.table {
		s.Table = &worker.Table{}
	}
	return s
}

func (t *trial) startWorkers(ctx context.Context) error {
	topics, err := t.admin.ListTopics(ctx)
	if err != nil {
		return err
	}
	unwatched := proxy.Unwatched{}
	for _, name := range t.crowdTopics() {
		unwatched[name] = topics[name].ID
	}
	for n := 1; n <= t.workers; n++ {
		p, err := proxy.Listen(n, t.brokers, unwatched, t.log)
		if err != nil {
			return err
		}
		c := &child{program: t.program, arguments: []string{workerArgument}, env: t.environment(), proxy: p, log: t.log, spec: t.spec(n)}
		c.spec.Proxy = p.Addr()
		t.children = append(t.children, c)
		if err := c.start(); err != nil {
			return err
		}
	}
	return nil
}

// endWorkers may be called again.
func (t *trial) endWorkers() {
	for _, c := range t.children {
		if c.kill(); c.proxy != nil {
			c.proxy.Close()
		}
	}
}

// torment applies the faults while the producers run.
func (t *trial) torment(ctx context.Context) error {
	t.source.start()
	t.log.Add(history.Event{Kind: history.Began})
	all, ctx := errgroup.WithContext(ctx)
	over := make(chan struct{})
	for id := range producers {
		all.Go(func() error { return t.source.produce(ctx, id, t.random(uint64(100+id)), over) })
	}
	if t.table {
		all.Go(func() error { return t.compactOften(ctx, 21, over) })
		all.Go(func() error { return t.compactOften(ctx, 22, over) })
	}
	if t.topics > 0 {
		all.Go(func() error { return t.feedCrowd(ctx, t.random(98), over) })
	}
	all.Go(func() error {
		defer close(over)
		defer t.log.Add(history.Event{Kind: history.Healed})
		return t.applyFaults(ctx)
	})
	return all.Wait()
}

// awaitEnds waits for the groups to commit every partition to its end. It restarts no worker, so one that is stuck shows as a partition left behind.
func (t *trial) awaitEnds(ctx context.Context, patience time.Duration) (left []string, err error) {
	err = persist(ctx, patience, func(ctx context.Context) error {
		now, err := t.behind(ctx)
		if err != nil {
			return fmt.Errorf("asking for the commits: %w", err)
		}
		if left = now; len(left) > 0 {
			return errors.New(left[0])
		}
		return nil
	})
	if len(left) > 0 {
		return left, ctx.Err()
	}
	return nil, err
}
