package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/proxy"
	"github.com/klease-io/klease/internal/testing/torture/worker"
)

const maxPartitions = 16

// A fault returns when it is over. One that did not come about gives errMissed, and is not counted.
type fault struct {
	name  string
	apply func(context.Context) error
}

var errMissed = errors.New("the fault did not come about")

// applyFaults runs the kinds of fault side by side, so that they overlap, and returns with all healed.
func (t *trial) applyFaults(ctx context.Context) error {
	if t.noFaults {
		pause(ctx, t.duration)
		return ctx.Err()
	}
	idle := make(chan *child, len(t.children)) // not being killed, frozen or restarted
	for _, c := range t.children {
		idle <- c
	}
	all, ctx := errgroup.WithContext(ctx)
	counted := func(stream uint64, n int, name string, harm func(c *child, chance float64) error) {
		all.Go(func() error { return t.spread(ctx, t.random(stream), n, idle, name, harm) })
	}
	counted(1, t.orOneIn(t.kills, 8*time.Second), "kill -9", func(c *child, chance float64) error {
		c.kill()
		pause(ctx, scale(time.Second, chance))
		return c.start()
	})
	counted(2, t.orOneIn(t.freezes, 15*time.Second), "freeze", func(c *child, chance float64) error {
		return c.freeze(ctx, worker.SessionTimeout+time.Second+scale(2*time.Second, chance))
	})
	counted(3, t.orOneIn(0, 15*time.Second), "clean restart", func(c *child, _ float64) error {
		c.stop(ctx)
		return c.start()
	})
	all.Go(func() error { return t.deal(ctx, t.random(4), 2*time.Second, t.networkFaults(t.random(5))) })
	if !t.calmCluster {
		all.Go(func() error { return t.deal(ctx, t.random(6), 12*time.Second, t.clusterFaults()) })
		all.Go(func() error {
			return t.deal(ctx, t.random(7), min(time.Minute, t.duration/2), t.brokerFaults(t.random(8)))
		})
	}
	return all.Wait()
}

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }

// spread harms n workers, each at a random moment in its share of the duration.
func (t *trial) spread(ctx context.Context, random *rand.Rand, n int, idle chan *child, name string, harm func(*child, float64) error) error {
	began := time.Now()
	for i := range n {
		if !pause(ctx, time.Until(began.Add(scale(t.duration, (float64(i)+random.Float64())/float64(n))))) {
			return ctx.Err()
		}
		c := <-idle // There are no more kinds of harm than workers.
		for range random.IntN(len(t.children)) {
			idle <- c
			c = <-idle
		}
		t.log.Add(history.Event{Kind: history.Fault, Worker: c.spec.Worker, Text: name})
		err := harm(c, random.Float64())
		idle <- c
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// deal applies faults one at a time for the duration. It shuffles them like cards, so that each comes up.
func (t *trial) deal(ctx context.Context, random *rand.Rand, maxGap time.Duration, deck []fault) error {
	for end := time.Now().Add(t.duration); ; {
		for _, i := range random.Perm(len(deck)) {
			if !pause(ctx, min(scale(maxGap, random.Float64()), time.Until(end))) || !time.Now().Before(end) {
				return ctx.Err()
			}
			if err := deck[i].apply(ctx); err == nil {
				t.log.Add(history.Event{Kind: history.Fault, Text: deck[i].name})
			} else if !errors.Is(err, errMissed) {
				return fmt.Errorf("%s: %w", deck[i].name, err)
			}
		}
	}
}

func (t *trial) networkFaults(random *rand.Rand) []fault {
	victim := func() *proxy.Proxy { return t.children[random.IntN(len(t.children))].proxy }
	spell := func(mode proxy.Mode) func(context.Context) error {
		return func(ctx context.Context) error {
			p := victim()
			p.Set(mode)
			pause(ctx, scale(2*worker.SessionTimeout, random.Float64()))
			p.Set(proxy.Pass)
			return nil
		}
	}
	deck := []fault{
		{"connections cut", func(context.Context) error { victim().Cut(); return nil }},
		{"black hole", spell(proxy.BlackHole)},
		{"spell of refused commits", spell(proxy.RefuseCommits)},
		{"spell of lost answers", spell(proxy.LoseAnswers)},
	}
	if t.lateCommits {
		deck = append(deck, fault{"spell with a late commit", spell(proxy.DelayCommit)})
	}
	return deck
}

func (t *trial) clusterFaults() []fault {
	deck := append(t.cluster.faults(t.admin), fault{"partition added", t.addPartition})
	for i, f := range deck {
		// Around a restart, the cluster may be in no state to oblige.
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

func (t *trial) brokerFaults(random *rand.Rand) []fault {
	restarts := random.IntN(6)
	return []fault{{"broker restart", func(ctx context.Context) error {
		t.log.Add(history.Event{Kind: history.BrokerDown})
		defer t.log.Add(history.Event{Kind: history.BrokerUp})
		restarts++
		return t.cluster.restart(ctx, restarts)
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
