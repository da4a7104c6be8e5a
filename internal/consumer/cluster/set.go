package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/consumer/fetcher"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/perturb"
)

// Config is all that a Set needs from its pool.
type Config struct {
	Context context.Context // ends every client at once
	Log     *slog.Logger
	Events  *events.Recorder
	Budget  *fetcher.Budget
	Perturb func() perturb.Hook
}

// A Set has the clusters that one pool is using.
type Set struct {
	cfg Config

	mu     sync.Mutex // guards the maps, and the users of each entry
	shared map[string]*shared
	pacers map[string]*pacer // by seeds. Consumers with options of their own use these too
}

// shared counts the users of a shared Cluster, from before it is set up until the last has released it.
type shared struct {
	seeds string
	users int

	ready     chan struct{} // closed once the rest is set
	cluster   *Cluster
	err       error
	cancelled bool // the caller that was setting it up gave up, so err does not apply to the others
}

// NewSet returns a Set with no clusters.
func NewSet(cfg Config) *Set {
	return &Set{cfg: cfg, shared: map[string]*shared{}, pacers: map[string]*pacer{}}
}

// Options gives the options of a cluster's clients. It is called each time that clients are made.
type Options func(context.Context) ([]kgo.Opt, error)

// Open returns the shared Cluster for these seeds. If own has any options, it returns a new one for the
// caller alone. It sends nothing.
func (s *Set) Open(ctx context.Context, seeds string, common Options, own []kgo.Opt) (*Cluster, error) {
	if len(own) > 0 {
		return s.setUp(ctx, seeds, common, own)
	}
	for {
		entry, first := s.enter(seeds)
		if first {
			if entry.cluster, entry.err = s.setUp(ctx, seeds, common, nil); entry.err == nil {
				entry.cluster.shared = entry
			} else {
				entry.cancelled = ctx.Err() != nil
				s.forget(entry)
			}
			close(entry.ready)
			return entry.cluster, entry.err
		}
		select {
		case <-entry.ready:
			if !entry.cancelled {
				return entry.cluster, entry.err
			}
		case <-ctx.Done():
			s.leave(entry)
			return nil, fmt.Errorf("waiting for the cluster's options: %w", ctx.Err())
		}
	}
}

func (s *Set) setUp(ctx context.Context, seeds string, common Options, own []kgo.Opt) (*Cluster, error) {
	options, err := common(ctx)
	if err != nil {
		return nil, err
	}
	c, err := s.connect(seeds, slices.Concat(options, own))
	if err != nil {
		return nil, fmt.Errorf("client options: %w", err)
	}
	return c, nil
}

func (s *Set) enter(seeds string) (entry *shared, first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry = s.shared[seeds]; entry == nil {
		entry = &shared{seeds: seeds, ready: make(chan struct{})}
		s.shared[seeds], first = entry, true
	}
	entry.users++
	return entry, first
}

func (s *Set) forget(entry *shared) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.shared, entry.seeds)
}

// leave closes the clients after their last user. A caller that is still setting them up counts as a user.
func (s *Set) leave(entry *shared) {
	s.mu.Lock()
	entry.users--
	last := entry.users == 0 && s.shared[entry.seeds] == entry
	if last {
		delete(s.shared, entry.seeds)
	}
	s.mu.Unlock()
	if last {
		entry.cluster.disconnect()
	}
}

// Release closes the clients, unless others are using them.
func (c *Cluster) Release() {
	if c.shared == nil {
		c.disconnect()
	} else {
		c.set.leave(c.shared)
	}
}

func (s *Set) pacerOf(seeds string) *pacer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pacers[seeds] == nil {
		s.pacers[seeds] = &pacer{}
	}
	return s.pacers[seeds]
}

// Paced reports whether a broker has just asked for fewer new connections, so that anything may have timed out waiting for one.
func (c *Cluster) Paced() bool { return c.template.pacer.busy() }
