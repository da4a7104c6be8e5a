package main

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/pool"
)

const taskRecords = 100

// A stopwatch times from each task's commit to the next task's first record.
type stopwatch struct {
	committedAt time.Time
	laps        []float64
}

func (s *stopwatch) committed() { s.committedAt = time.Now() }

func (s *stopwatch) gotRecord() {
	if !s.committedAt.IsZero() {
		s.laps = append(s.laps, microseconds(time.Since(s.committedAt)))
		s.committedAt = time.Time{}
	}
}

// A stayer is a second member of the group. It calls joined when it has partitions, and stays until ctx is done.
type stayer func(ctx context.Context, key pool.Key, joined func()) error

// A task reads taskRecords and commits.
type task func(context.Context, pool.Key, *stopwatch) error

// handOffs runs tasks for a second, at least five and at most 500, and gives the median hand-off after the first.
func handOffs(ctx context.Context, key pool.Key, company stayer, do task) (figures, error) {
	if company != nil {
		staying, leave := context.WithCancel(ctx)
		joined, left := make(chan struct{}), make(chan error, 1)
		var member sync.WaitGroup
		member.Go(func() { left <- company(staying, key, sync.OnceFunc(func() { close(joined) })) })
		defer member.Wait()
		defer leave()
		select {
		case <-joined:
		case err := <-left:
			return nil, fmt.Errorf("the second member: %w", err)
		}
	}
	var watch stopwatch
	for began := time.Now(); len(watch.laps) < 4 || len(watch.laps) < 500 && time.Since(began) < time.Second; {
		if err := do(ctx, key, &watch); err != nil {
			return nil, err
		}
		if len(watch.laps) == 0 {
			began = time.Now()
		}
	}
	return figures{micros: quantile(watch.laps[1:], 0.5)}, nil
}

func (b *bench) handOff(ctx context.Context) error {
	t, err := b.topic(ctx, 200, topicRecords)
	if err != nil {
		return err
	}
	for _, alone := range []bool{true, false} {
		title := map[bool]string{true: "Hand-off, alone", false: "Hand-off, with a second member"}[alone]
		timed := func(ctx context.Context, key pool.Key, company stayer, do task) (figures, error) {
			if alone {
				company = nil
			}
			return handOffs(ctx, key, company, do)
		}
		peer := func(name string, company stayer, do task) contender {
			return contender{name, func(ctx context.Context) (figures, error) { return timed(ctx, b.key(t), company, do) }}
		}
		recreated := []contender{
			peer("franz-go, recreated", b.franzStayer(), b.franzRecreated()),
			peer("franz-go, recreated, static", b.franzStayer(), b.franzRecreated(kgo.InstanceID("task"))),
			peer("franz-go, recreated, KIP-848", b.franzStayer(kgo.ServerSideBalancer()), b.franzRecreated(kgo.ServerSideBalancer())),
			peer("sarama, recreated", b.saramaStayer, b.saramaTask),
			peer("kafka-go, recreated", b.kafkaGoStayer, b.kafkaGoTask),
		}
		r, err := b.race(ctx, title, append([]contender{
			{"klease", func(ctx context.Context) (figures, error) {
				return withPool([]kgo.Opt{kgo.HeartbeatInterval(heartbeat)}, func(p *pool.Pool) (figures, error) {
					var settled int64
					f, err := timed(ctx, b.key(t), b.franzStayer(), func(ctx context.Context, key pool.Key, watch *stopwatch) error {
						err := kleaseTask(ctx, p, key, watch)
						if len(watch.laps) == 0 {
							settled = p.Stats().Rebalances
						}
						return err
					})
					if err == nil {
						f["rebalances after the first task"] = float64(p.Stats().Rebalances - settled)
					}
					return f, err
				})
			}},
			{"franz-go, never closed", func(ctx context.Context) (_ figures, err error) {
				var client *kgo.Client
				defer func() {
					if client != nil {
						client.Close()
					}
				}()
				return timed(ctx, b.key(t), b.franzStayer(), func(ctx context.Context, key pool.Key, watch *stopwatch) error {
					if client == nil {
						if client, err = b.member(key, kgo.HeartbeatInterval(heartbeat)); err != nil {
							return err
						}
					}
					return franzTask(ctx, client, watch)
				})
			}},
		}, recreated...)...)
		if err != nil {
			return err
		}
		best := math.Inf(1)
		for _, c := range recreated {
			best = min(best, r.median(c.name, micros))
		}
		b.report.add(title+": the best recreated consumer", best, r.median("klease", micros), 500)
		b.report.add(title+": a client that is never closed", r.median("franz-go, never closed", micros), r.median("klease", micros), 0)
	}
	return nil
}

func kleaseTask(ctx context.Context, p *pool.Pool, key pool.Key, watch *stopwatch) error {
	l, err := p.Acquire(ctx, key)
	if err != nil {
		return err
	}
	defer l.Release()
	for left := taskRecords; left > 0; {
		batch, err := l.Poll(ctx, left)
		if err != nil {
			return err
		}
		watch.gotRecord()
		left -= len(batch.Records)
	}
	if err := l.MarkAll(); err != nil {
		return err
	}
	defer watch.committed()
	return l.Commit(ctx)
}

// franzRead takes a task's records from a bare client.
func franzRead(ctx context.Context, client *kgo.Client, watch *stopwatch) error {
	for left := taskRecords; left > 0; {
		fetches := client.PollRecords(ctx, left)
		if err := fetches.Err(); err != nil {
			return err
		}
		watch.gotRecord()
		left -= fetches.NumRecords()
	}
	return nil
}

func franzTask(ctx context.Context, client *kgo.Client, watch *stopwatch) error {
	if err := franzRead(ctx, client, watch); err != nil {
		return err
	}
	defer watch.committed()
	return client.CommitUncommittedOffsets(ctx)
}

// quickStart gets a new franz-go client its first record soonest: one batch a fetch, and an eager
// balancer, which takes one round where a cooperative one takes two.
func quickStart(opts []kgo.Opt) []kgo.Opt {
	return append([]kgo.Opt{kgo.FetchMaxBytes(1), kgo.HeartbeatInterval(heartbeat), kgo.DisableClientMetrics(), kgo.DisableFetchSessions(),
		kgo.Balancers(kgo.StickyBalancer())}, opts...)
}

func (b *bench) franzRecreated(opts ...kgo.Opt) task {
	return func(ctx context.Context, key pool.Key, watch *stopwatch) error {
		client, err := b.member(key, quickStart(opts)...)
		if err != nil {
			return err
		}
		defer client.Close()
		if err := franzTask(ctx, client, watch); err != nil && !isRebalance(err) {
			return err
		}
		return nil
	}
}

func (b *bench) franzStayer(opts ...kgo.Opt) stayer {
	return func(ctx context.Context, key pool.Key, joined func()) error {
		client, err := b.member(key, quickStart(append([]kgo.Opt{
			kgo.Balancers(kgo.StickyBalancer(), kgo.CooperativeStickyBalancer()),
			kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { joined() }),
		}, opts...))...)
		if err != nil {
			return err
		}
		defer client.Close()
		<-ctx.Done()
		return nil
	}
}
