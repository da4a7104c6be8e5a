package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/proxy"
	"github.com/klease-io/klease/internal/testing/torture/worker"
)

const (
	maxPartitions = 16

	// settledAfter is how long a restarted process takes to get partitions, when the session of the killed one must first time out.
	settledAfter = worker.SessionTimeout + 2*time.Second

	minioKilled = "MinIO restart by kill -9"
)

// A fault returns when it is over. One that could not be applied returns errMissed, and is not counted.
type fault struct {
	name  string
	apply func(context.Context) error
}

var errMissed = errors.New("the fault did not come about")

// applyFaults runs the kinds of fault side by side, so that they overlap, and returns with all healed.
func (t *trial) applyFaults(ctx context.Context) error {
	all, ctx := errgroup.WithContext(ctx)
	all.Go(func() error {
		pause(ctx, t.duration)
		return ctx.Err()
	})
	if t.prune > 0 {
		all.Go(func() error { return t.pruneOften(ctx) })
	}
	if t.noFaults {
		return all.Wait()
	}
	if t.lateCommits {
		all.Go(func() error { return t.landLateCommits(ctx) })
	}
	if t.retention || t.compaction {
		all.Go(func() error { return t.outrunWorkers(ctx) })
	}
	if t.retention {
		all.Go(func() error { return t.deal(ctx, t.random(17), 8*time.Second, t.retentionFaults(t.random(18))) })
	}
	if t.restartsMinIO() {
		all.Go(func() error { return t.deal(ctx, t.random(19), min(time.Minute, t.duration/2), t.minioFaults()) })
	}
	if t.catalog {
		all.Go(func() error { return t.deal(ctx, t.random(23), min(2*time.Minute, t.duration/2), t.catalogFaults()) })
	}
	if !t.calmWorkers {
		t.harmWorkers(ctx, all)
	}
	if t.typed {
		all.Go(func() error { return t.deal(ctx, t.random(12), 6*time.Second, t.registryFaults(t.random(13))) })
	}
	if t.leaderMoves > 0 {
		all.Go(func() error {
			return t.deal(ctx, t.random(9), t.leaderMoves, mayMiss(t.cluster.faults(t.admin)[:1]))
		})
	}
	if t.rebalances > 0 {
		all.Go(func() error { return t.deal(ctx, t.random(10), t.rebalances, t.strangers(t.random(11))) })
	}
	if !t.calmCluster {
		all.Go(func() error { return t.deal(ctx, t.random(6), 12*time.Second, t.clusterFaults()) })
		all.Go(func() error {
			return t.deal(ctx, t.random(7), min(t.restartGap(), t.duration/2), t.brokerFaults(t.random(8)))
		})
	}
	return all.Wait()
}

// harmWorkers starts the faults of the processes and their connections.
func (t *trial) harmWorkers(ctx context.Context, all *errgroup.Group) {
	counted := func(stream uint64, n int, name string, harm func(c *child, chance float64) error) {
		all.Go(func() error { return t.spread(ctx, t.random(stream), n, name, harm) })
	}
	counted(1, t.orOneIn(t.kills, 8*time.Second), history.Kill, func(c *child, chance float64) error {
		c.kill()
		pause(ctx, scale(time.Second, chance))
		return c.start()
	})
	counted(2, t.orOneIn(t.freezes, 15*time.Second), history.Freeze, func(c *child, chance float64) error {
		return c.freeze(ctx, worker.SessionTimeout+time.Second+scale(2*time.Second, chance))
	})
	counted(3, t.orOneIn(0, 15*time.Second), "clean restart", func(c *child, _ float64) error {
		c.stop(ctx)
		return c.start()
	})
	all.Go(func() error { return t.deal(ctx, t.random(4), 2*time.Second, t.networkFaults(t.random(5))) })
}

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }

// spread harms n workers, each at a random moment in its share of the duration.
func (t *trial) spread(ctx context.Context, random *rand.Rand, n int, name string, harm func(*child, float64) error) error {
	began := time.Now()
	for i := range n {
		if !pause(ctx, time.Until(began.Add(scale(t.duration, (float64(i)+random.Float64())/float64(n))))) {
			return ctx.Err()
		}
		t.calm.RLock()
		c := t.victim(random, name == history.Kill && random.IntN(5) == 0)
		t.log.Add(history.Event{Kind: history.Fault, Worker: c.spec.Worker, Text: name})
		err := harm(c, random.Float64())
		c.mu.Unlock()
		t.calm.RUnlock()
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// victim locks a child that no other fault is using. Unless anyWillDo is set, it prefers one that has had time to get partitions.
func (t *trial) victim(random *rand.Rand, anyWillDo bool) *child {
	for ; ; anyWillDo = true {
		for _, i := range random.Perm(len(t.children)) {
			if c := t.children[i]; c.mu.TryLock() {
				if anyWillDo || time.Since(c.woke) > settledAfter {
					return c
				}
				c.mu.Unlock()
			}
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// deal applies faults one at a time for the duration. Each round has every fault once, in random order.
func (t *trial) deal(ctx context.Context, random *rand.Rand, maxGap time.Duration, deck []fault) error {
	for end := time.Now().Add(t.duration); ; {
		for _, i := range random.Perm(len(deck)) {
			if !pause(ctx, min(scale(maxGap, random.Float64()), time.Until(end))) || !time.Now().Before(end) {
				return ctx.Err()
			}
			t.calm.RLock()
			err := deck[i].apply(ctx)
			t.calm.RUnlock()
			if err == nil {
				t.log.Add(history.Event{Kind: history.Fault, Text: deck[i].name})
			} else if !errors.Is(err, errMissed) {
				return fmt.Errorf("%s: %w", deck[i].name, err)
			}
		}
	}
}

func (t *trial) networkFaults(random *rand.Rand) []fault {
	victim := func() *proxy.Proxy { return t.children[random.IntN(t.workers)].proxy }
	spell := func(mode proxy.Mode) func(context.Context) error {
		return func(ctx context.Context) error {
			p := victim()
			p.Set(mode)
			pause(ctx, scale(2*worker.SessionTimeout, random.Float64()))
			p.Set(proxy.Pass)
			return nil
		}
	}
	return []fault{
		{"connections cut", func(context.Context) error { victim().Cut(); return nil }},
		{"black hole", spell(proxy.BlackHole)},
		{"spell of refused commits", spell(proxy.RefuseCommits)},
		{"spell of lost answers", spell(proxy.LoseAnswers)},
	}
}

// strangers join a group and leave it, having read nothing, so that partitions go and soon come back.
func (t *trial) strangers(random *rand.Rand) []fault {
	return []fault{{"stranger joined and left", func(ctx context.Context) error {
		stay := scale(t.rebalances, random.Float64())
		var visits errgroup.Group
		for _, group := range t.groups() {
			if group != history.Leases || !t.turns { // Kafka refuses commits from outside a group that has a member, and turns commit from outside.
				visits.Go(func() error { return t.visit(ctx, group, stay) })
			}
		}
		return visits.Wait()
	}}}
}

func (t *trial) visit(ctx context.Context, group string, stay time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, worker.SessionTimeout+stay)
	defer cancel()
	waiting, joined := context.WithCancel(ctx)
	defer joined()
	client, err := newClient(t.brokers, kgo.WithContext(ctx), kgo.ConsumerGroup(group), kgo.ConsumeTopics(worker.Topic), kgo.DisableAutoCommit(),
		kgo.ClientID("klease"), // With another client ID, a command would refuse to start a new output in this group.
		t.protocol.Option(), kgo.MaxConcurrentFetches(0), kgo.SessionTimeout(worker.SessionTimeout),
		kgo.HeartbeatInterval(worker.SessionTimeout/10), kgo.RebalanceTimeout(t.rebalanceTimeout()),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { joined() }))
	if err != nil {
		return err
	}
	defer client.Close()
	if <-waiting.Done(); !pause(ctx, stay) {
		return errMissed
	}
	return nil
}

func (t *trial) clusterFaults() []fault {
	return mayMiss(append(t.cluster.faults(t.admin), fault{"partition added", t.addPartition}))
}

// mayMiss ignores the faults' errors, since the cluster may refuse requests around a restart.
func mayMiss(deck []fault) []fault {
	for i, f := range deck {
		deck[i].apply = func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
			defer cancel()
			if err := f.apply(ctx); err != nil {
				return fmt.Errorf("%w: %w", errMissed, err)
			}
			return nil
		}
	}
	return deck
}

// restartGap is longer for a single broker, since no work goes on for the other faults to disturb while it is down.
func (o options) restartGap() time.Duration {
	if o.kafka == 1 {
		return 3 * time.Minute
	}
	return time.Minute
}

func (t *trial) brokerFaults(random *rand.Rand) []fault {
	restarts := random.IntN(6)
	return []fault{{"broker restart", func(ctx context.Context) error {
		t.log.Add(history.Event{Kind: history.Down})
		restarts++
		err := t.cluster.restart(ctx, restarts)
		t.log.Add(history.Event{Kind: history.Up})
		return errors.Join(err, t.reviveCommands())
	}}}
}

// restartsMinIO reports whether the run restarts MinIO. One with commands does not, as they rightly exit if the store is down when they start.
func (o options) restartsMinIO() bool { return o.minio && !o.noFaults && o.commands == 0 }

// minioFaults alternate between kill -9 and a clean stop.
func (t *trial) minioFaults() []fault {
	return []fault{{"MinIO restart", func(context.Context) error {
		t.log.Add(history.Event{Kind: history.Down, Text: history.MinIO})
		defer t.log.Add(history.Event{Kind: history.Up})
		defer t.storeTurns.Add(1)
		if t.storeTurns.Add(1)%4 == 3 {
			_, err := t.apache.services("restart-minio")
			return err
		}
		t.log.Add(history.Event{Kind: history.Fault, Text: minioKilled})
		_, err := t.apache.services("crash-minio")
		return err
	}}}
}

func (t *trial) addPartition(ctx context.Context) error {
	n := t.source.partitions.Load() + 1
	if n > maxPartitions {
		return errMissed
	}
	resp, err := t.admin.UpdatePartitions(ctx, int(n), worker.Topic)
	if err := errors.Join(err, resp.Error()); err != nil {
		return err
	}
	t.source.partitions.Store(n)
	return nil
}
