package main

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/puddle/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/pool"
)

const nanos, allocsPerCycle = "ns", "allocations"

// cycles times a million calls of cycle.
func (b *bench) cycles(cycle func(i int) error) (figures, error) {
	n := int(1e6 * b.scale)
	m := startMeter()
	for i := range n {
		if err := cycle(i); err != nil {
			return nil, err
		}
	}
	f := m.per(n)
	return figures{nanos: 1000 / f[rate], allocsPerCycle: f[allocs]}, nil
}

// openKeys leaves n consumers idle, each in a group of its own.
func (b *bench) openKeys(ctx context.Context, p *pool.Pool, t *topic, n int) ([]pool.Key, error) {
	keys := make([]pool.Key, n)
	for i := range keys {
		keys[i] = b.key(t)
		l, err := p.Acquire(ctx, keys[i])
		if err != nil {
			return nil, err
		}
		_, err = l.Claims(ctx)
		if l.Release(); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

func (b *bench) acquireInTurn(ctx context.Context, p *pool.Pool, keys []pool.Key) (figures, error) {
	return b.cycles(func(i int) error {
		l, err := p.Acquire(ctx, keys[i%len(keys)])
		if err == nil {
			l.Release()
		}
		return err
	})
}

func (b *bench) acquire(ctx context.Context) error {
	t, err := b.topic(ctx, 200, 0)
	if err != nil {
		return err
	}

	// The consumers stay open all through, so their heartbeats weigh on every contender alike.
	_, err = withPool([]kgo.Opt{kgo.HeartbeatInterval(15 * time.Second)}, func(p *pool.Pool) (figures, error) {
		keys, err := b.openKeys(ctx, p, t, max(2, int(1000*min(1, b.scale))))
		if err != nil {
			return nil, err
		}
		over := func(keys []pool.Key) func(context.Context) (figures, error) {
			return func(ctx context.Context) (figures, error) { return b.acquireInTurn(ctx, p, keys) }
		}
		// puddle has no keys, so a program with many keeps a pool for each.
		peers := map[pool.Key]*puddle.Pool[int]{}
		for _, key := range keys {
			peers[key], err = puddle.NewPool(&puddle.Config[int]{Constructor: func(context.Context) (int, error) { return 0, nil }, Destructor: func(int) {}, MaxSize: 1})
			if err != nil {
				return nil, err
			}
			defer peers[key].Close()
		}
		peer := func(find func(i int) *puddle.Pool[int]) func(context.Context) (figures, error) {
			return func(ctx context.Context) (figures, error) {
				return b.cycles(func(i int) error {
					resource, err := find(i).Acquire(ctx)
					if err == nil {
						resource.Release()
					}
					return err
				})
			}
		}
		const title, one, many, onePeer, manyPeers = "Warm Acquire and Release", "klease, 1 key", "klease, all keys in turn", "puddle", "puddle, a pool for each key"
		first := peers[keys[0]]
		r, err := b.race(ctx, fmt.Sprintf("%s, among %d keys", title, len(keys)), contender{one, over(keys[:1])}, contender{many, over(keys)},
			contender{onePeer, peer(func(int) *puddle.Pool[int] { return first })},
			contender{manyPeers, peer(func(i int) *puddle.Pool[int] { return peers[keys[i%len(keys)]] })})
		b.report.add(title+": puddle's time, 1 key", r.median(onePeer, nanos), r.median(one, nanos), 0.7)
		b.report.add(title+": one puddle's time, all keys", r.median(onePeer, nanos), r.median(many, nanos), 0.7)
		b.report.add(title+": the time of a puddle for each key", r.median(manyPeers, nanos), r.median(many, nanos), 0.7)
		return nil, err
	})
	return err
}
