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
	peer, err := puddle.NewPool(&puddle.Config[int]{Constructor: func(context.Context) (int, error) { return 0, nil }, Destructor: func(int) {}, MaxSize: 1})
	if err != nil {
		return err
	}
	defer peer.Close()

	// The consumers stay open all through, so their heartbeats weigh on every contender alike.
	_, err = withPool([]kgo.Opt{kgo.HeartbeatInterval(15 * time.Second)}, func(p *pool.Pool) (figures, error) {
		keys, err := b.openKeys(ctx, p, t, max(2, int(1000*min(1, b.scale))))
		if err != nil {
			return nil, err
		}
		over := func(keys []pool.Key) func(context.Context) (figures, error) {
			return func(ctx context.Context) (figures, error) { return b.acquireInTurn(ctx, p, keys) }
		}
		one, many := "klease, 1 key", fmt.Sprintf("klease, %d keys in turn", len(keys))
		const title = "Warm Acquire and Release"
		r, err := b.race(ctx, title, contender{one, over(keys[:1])}, contender{many, over(keys)},
			contender{"puddle", func(ctx context.Context) (figures, error) {
				return b.cycles(func(int) error {
					resource, err := peer.Acquire(ctx)
					if err == nil {
						resource.Release()
					}
					return err
				})
			}})
		b.report.add(title+": puddle's time, 1 key", r.median("puddle", nanos), r.median(one, nanos), 0.5)
		b.report.add(fmt.Sprintf("%s: puddle's time, %d keys", title, len(keys)), r.median("puddle", nanos), r.median(many, nanos), 0.5)
		return nil, err
	})
	return err
}
