package member

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// SetConfig is all that a Set needs from its cluster.
type SetConfig struct {
	Control  *kgo.Client                     // for the offsets of chosen partitions
	Settings *kgo.Client                     // shows the user's options
	Options  func(context.Context) []kgo.Opt // for a member's client, which lasts as long as the context
	LookUp   func()                          // asks for a metadata refresh. It does not wait
	Log      *slog.Logger
}

// A Set has one cluster's Members.
type Set struct {
	cfg SetConfig
	ctx context.Context

	mu      sync.Mutex // guards the maps, and who uses each entry
	groups  map[string][]*group
	offsets map[string]*offsets
}

// NewSet returns a Set whose clients end with ctx.
func NewSet(ctx context.Context, cfg SetConfig) *Set {
	return &Set{cfg: cfg, ctx: ctx, groups: map[string][]*group{}, offsets: map[string]*offsets{}}
}

// Chosen returns a Member with the given partitions, in order. With none it has all, as the topic grows.
func (s *Set) Chosen(cfg Config, ids []int32) Member {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.offsets[cfg.Group]
	if o == nil {
		o = &offsets{}
		o.init(s.cfg.Control, cfg.Group, o.commitChosen)
		s.offsets[cfg.Group] = o
	}
	o.users++
	return &chosen{topicOffsets: topicOffsets{topicName{topic: cfg.Topic}, o}, set: s, listener: cfg.Listener, id: rand.Text(), ids: ids}
}

func (s *Set) releaseOffsets(o *offsets) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if o.users--; o.users == 0 {
		delete(s.offsets, o.group)
	}
}

// InGroup returns a topic's part in the group's member, which has not joined yet. If the last member is still leaving, it waits for that.
func (s *Set) InGroup(ctx context.Context, cfg Config) (Member, error) {
	for {
		t, leaving, err := s.enter(cfg)
		if leaving == nil {
			return t, err
		}
		select {
		case <-leaving:
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for the group's last member to leave: %w", ctx.Err())
		}
	}
}

// enter gives builders with different outputs a member each, since a member's client ID names its output.
func (s *Set) enter(cfg Config) (_ Member, leaving <-chan struct{}, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.groups[cfg.Group], func(g *group) bool {
		return cfg.Writer.ID == "" || g.writer.ID == "" || g.writer.Output == cfg.Writer.Output
	})
	var g *group
	if i >= 0 {
		if g = s.groups[cfg.Group][i]; g.users == 0 {
			return nil, g.gone, nil
		}
	} else {
		if g, err = newGroup(s, cfg, len(s.groups[cfg.Group]) > 0); err != nil {
			return nil, nil, fmt.Errorf("client options: %w", err)
		}
		s.groups[cfg.Group] = append(s.groups[cfg.Group], g)
	}
	g.users++
	return g.add(cfg), nil, nil
}

// release reports whether that was the group's last user, who must then have it leave the group.
func (s *Set) release(g *group, vacate bool) (last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g.users, g.stopping = g.users-1, g.stopping || !vacate
	return g.users == 0
}

func (s *Set) forget(g *group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.groups[g.group] = slices.DeleteFunc(s.groups[g.group], func(other *group) bool { return other == g }); len(s.groups[g.group]) == 0 {
		delete(s.groups, g.group)
	}
	close(g.gone)
}

func (s *Set) instanceID() string {
	instance, _ := s.cfg.Settings.OptValue(kgo.InstanceID).(string)
	return instance
}

// serverSide reports whether the user asked for KIP-848. An older broker gives the classic protocol all the same.
func (s *Set) serverSide() bool {
	asked, _ := s.cfg.Settings.OptValue(kgo.ServerSideBalancer).(bool)
	return asked
}
