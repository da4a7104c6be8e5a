package cluster

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/kafka"
)

const (
	// dialEvery stays below the 4 new connections a second that Amazon MSK allows its smallest brokers.
	dialEvery = 300 * time.Millisecond

	// paceFor is how long dials to a broker are spaced out after it last said "Too many connects", or after the last dial that had to wait.
	paceFor = 15 * time.Second
)

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// A pacer spaces out all of a pool's new connections to a broker that has said "Too many connects".
type pacer struct {
	mu      sync.Mutex
	brokers map[string]*pace // by address
}

type pace struct {
	turn  chan struct{} // is a lock that a dial holds while it waits out dialEvery
	until time.Time     // the pacer's mutex guards this
}

func (p *pacer) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if !kafka.TooManyConnects(err) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.brokers == nil {
		p.brokers = map[string]*pace{}
	}
	address := kafka.Address(broker)
	if p.brokers[address] == nil {
		p.brokers[address] = &pace{turn: make(chan struct{}, 1)}
	}
	p.brokers[address].until = time.Now().Add(paceFor)
}

func (p *pacer) busy() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range p.brokers {
		if time.Now().Before(b.until) {
			return true
		}
	}
	return false
}

// turnAt returns the lock that dials to a broker must take, or nil if they are not being spaced out.
func (p *pacer) turnAt(address string) chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.brokers[address]
	if b == nil || time.Now().After(b.until) {
		return nil
	}
	if len(b.turn) > 0 {
		b.until = time.Now().Add(paceFor)
	}
	return b.turn
}

func (p *pacer) around(dial dialer) dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if turn := p.turnAt(address); turn != nil {
			select {
			case turn <- struct{}{}:
			case <-ctx.Done():
				return nil, ctx.Err()
			}
			err := backoff.Sleep(ctx, dialEvery)
			if <-turn; err != nil {
				return nil, err
			}
		}
		return dial(ctx, network, address)
	}
}
