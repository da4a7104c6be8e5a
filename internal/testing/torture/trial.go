package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/testing/torture/check"
	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/proxy"
	"github.com/klease-io/klease/internal/testing/torture/worker"
)

const firstPartitions = 6

// A trial is one run, from starting the brokers to gathering the evidence.
type trial struct {
	options
	dir      string
	log      *history.Log
	cluster  cluster
	brokers  []string
	admin    *kadm.Client
	bucket   *worker.Bucket // nil for a directory store
	children []*child
	source   *source
}

// runTrial leaves its files in dir, and no process.
func runTrial(ctx context.Context, o options, dir string) (e check.Evidence, err error) {
	t := &trial{options: o, dir: dir}
	if t.log, err = history.Open(filepath.Join(dir, worker.HistoryFile), 0, 0); err != nil {
		return e, err
	}
	defer func() {
		t.endWorkers()
		if t.admin != nil {
			t.admin.Close()
		}
		err = errors.Join(err, t.cluster.stop(), t.log.Close())
	}()
	if err := t.startServices(ctx); err != nil {
		return e, err
	}
	if err := t.startWorkers(); err != nil {
		return e, err
	}
	if err := t.torment(ctx); err != nil {
		return e, err
	}
	healed := time.Now()
	if e.Behind, err = t.awaitEnds(ctx); err != nil {
		return e, err
	}
	e.Drained = time.Since(healed)
	var stopping sync.WaitGroup
	for _, c := range t.children {
		stopping.Go(func() { c.stop(ctx) })
	}
	stopping.Wait()
	t.endWorkers()
	err = t.gather(ctx, &e)
	return e, err
}

func (t *trial) startServices(ctx context.Context) (err error) {
	apache := &kafka{options: t.options, dir: t.dir}
	if t.cluster = apache; t.kafka == 0 {
		t.cluster = &fake{dir: t.dir, port: t.port}
	}
	if t.brokers, err = t.cluster.start(ctx); err != nil {
		return err
	}
	if t.minio {
		if t.bucket, err = apache.createBucket(ctx); err != nil {
			return err
		}
	}
	client, err := newClient(t.brokers)
	if err != nil {
		return err
	}
	t.admin = kadm.NewClient(client)
	return persist(ctx, time.Minute, func(ctx context.Context) error { return createTopic(ctx, t.admin, firstPartitions) })
}

func (t *trial) startWorkers() error {
	rebalance := 2 * worker.SessionTimeout
	if t.kafka == 0 {
		// kfake starts this timeout anew at every join, so under steady faults a long one may never run out.
		rebalance = worker.SessionTimeout / 2
	}
	for n := 1; n <= t.workers; n++ {
		p, err := proxy.Listen(n, t.brokers, t.log)
		if err != nil {
			return err
		}
		c := &child{program: t.program, proxy: p, log: t.log, spec: worker.Spec{
			Seed: t.seed, Worker: n, Dir: t.dir, Brokers: strings.Join(t.brokers, ","), Proxy: p.Addr(),
			KIP848: t.protocol == "kip848", Bucket: t.bucket, Faults: !t.noFaults, Overwrite: t.overwrite,
			RebalanceTimeout: rebalance,
		}}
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
		c.kill()
		c.proxy.Close()
	}
}

// torment applies the faults under a live producer.
func (t *trial) torment(ctx context.Context) error {
	t.source = newSource(t.options, t.brokers, firstPartitions)
	t.log.Add(history.Event{Kind: history.Began})
	all, ctx := errgroup.WithContext(ctx)
	over := make(chan struct{})
	for id := range producers {
		all.Go(func() error { return t.source.produce(ctx, id, t.random(uint64(100+id)), over) })
	}
	all.Go(func() error {
		defer close(over)
		defer t.log.Add(history.Event{Kind: history.Healed})
		return t.applyFaults(ctx)
	})
	return all.Wait()
}

// awaitEnds restarts nobody, so a worker that a fault has wedged shows as a partition left behind.
func (t *trial) awaitEnds(ctx context.Context) (left []string, err error) {
	err = persist(ctx, t.drain, func(ctx context.Context) error {
		now, err := behind(ctx, t.admin)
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

func (t *trial) gather(ctx context.Context, e *check.Evidence) error {
	ends := map[int32]int64{}
	err := persist(ctx, time.Minute, func(ctx context.Context) error {
		listed, err := t.admin.ListEndOffsets(ctx, worker.Topic)
		listed.Each(func(end kadm.ListedOffset) { ends[end.Partition] = end.Offset })
		return errors.Join(err, listed.Error())
	})
	if err != nil {
		return err
	}
	if err := t.source.settle(ctx, ends); err != nil {
		return err
	}
	e.Acknowledged, e.Aborted = t.source.acknowledged, t.source.aborted

	store := filepath.Join(t.dir, worker.StoreDir)
	if t.bucket != nil {
		if err := download(ctx, t.bucket, store); err != nil {
			return fmt.Errorf("copying the bucket: %w", err)
		}
	}
	if e.Segments, err = check.ReadSegments(os.DirFS(store)); err != nil {
		return err
	}
	file, err := os.Open(filepath.Join(t.dir, worker.HistoryFile))
	if err != nil {
		return err
	}
	lives := 0
	for _, c := range t.children {
		lives += c.spec.Life
	}
	e.Events, err = history.Read(file, lives)
	return errors.Join(err, file.Close())
}
