package member

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/kafka"
)

// Each change of the subscription is a rebalance. So changes are gathered until none has come for
// quietFor, or for quietForOpening while a key is still opening, and for gatherFor at most.
const (
	quietFor        = 10 * time.Millisecond
	quietForOpening = 250 * time.Millisecond
	gatherFor       = 3 * time.Second
)

var confirmBackoff = backoff.Policy{First: 10 * time.Millisecond, Limit: time.Second}

// keepSubscribed tells franz-go of the topics that come and go.
func (g *group) keepSubscribed() {
	for {
		select {
		case <-g.changed:
		case <-g.ctx.Done():
			return
		}
		g.gather()
		going, coming := g.changes()
		// A topic that was removed and added again is purged first, or franz-go would not hand its partitions to the new consumer.
		g.client.PurgeTopicsFromClient(going...)
		g.mu.Lock()
		for _, name := range going {
			delete(g.subscribed, name)
		}
		maps.Copy(g.subscribed, coming)
		g.movedLocked()
		g.mu.Unlock()
		g.client.AddConsumeTopics(slices.Collect(maps.Keys(coming))...)
		signal(g.session)
	}
}

func (g *group) gather() {
	for giveUp := time.Now().Add(gatherFor); time.Now().Before(giveUp); {
		quiet := quietFor
		g.mu.Lock()
		if g.opening > 0 {
			quiet = quietForOpening
		}
		g.mu.Unlock()
		select {
		case <-g.changed:
		case <-time.After(quiet):
			return
		case <-g.ctx.Done():
			return
		}
	}
}

func (g *group) changes() (going []string, coming map[string]*topic) {
	g.mu.Lock()
	defer g.mu.Unlock()
	coming = map[string]*topic{}
	for name, t := range g.subscribed {
		if g.topics[name] != t && !t.keepsPlace || t.forbidden {
			going = append(going, name)
		}
	}
	for name, t := range g.topics {
		if t.stage != opening && !t.forbidden && g.subscribed[name] != t {
			coming[name] = t
		}
	}
	return going, coming
}

func (g *group) movedLocked() {
	close(g.moved)
	g.moved = make(chan struct{})
}

// awaitGone returns when the member has given up a topic, and is about to tell the group.
func (g *group) awaitGone(ctx context.Context, t *topic) error {
	for {
		g.mu.Lock()
		gone, moved := g.subscribed[t.topic] != t && len(g.held[t.topic]) == 0, g.moved
		g.mu.Unlock()
		if gone {
			return nil
		}
		select {
		case <-moved:
		case <-g.gone:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// confirmIdleTopics tells a topic that it has joined although it was given no partition. franz-go does not say
// which subscription an assignment answers, and under KIP-848 it says nothing if the assignment stays the same.
func (g *group) confirmIdleTopics() {
	for tries := 0; ; tries++ {
		var again <-chan time.Time
		if tries > 0 {
			again = time.After(confirmBackoff.Delay(tries))
		}
		select {
		case <-g.session:
			tries = 0
		case <-again:
		case <-g.ctx.Done():
			return
		}
		if g.confirm() {
			tries = -1
		}
	}
}

// confirm reports whether nothing is left to do until the next session or subscription.
func (g *group) confirm() (done bool) {
	g.mu.Lock()
	unsure := slices.DeleteFunc(slices.Collect(maps.Values(g.subscribed)), func(t *topic) bool { return t.stage != subscribing })
	inSession := g.inSession
	g.mu.Unlock()
	if !inSession || len(unsure) == 0 && !g.returning {
		return true
	}
	ctx, cancel := context.WithTimeout(g.ctx, kafka.RequestTimeout)
	defer cancel()
	view, err := g.describing.Ask(ctx, struct{}{})
	self, _ := view.Member(g.id())
	if g.returning && view.Stable {
		if g.returning = false; g.isOutdated(view, self) {
			g.client.ForceRebalance()
			return true
		}
	}
	done = !g.returning || kafka.Refused(err)
	for _, t := range unsure {
		idle := kafka.Refused(err) || view.Stable && self.Subscribes(t.topic) && len(self.Share(t.topic, t.topicID)) == 0
		g.mu.Lock()
		tell := idle && t.stage == subscribing
		if tell {
			t.stage = joined
		}
		g.mu.Unlock()
		if done = done && idle; tell {
			t.listener.Assigning(nil)
		}
	}
	return done
}

// isOutdated reports whether the assignment was made for other topics. Kafka hands a static member that
// comes back its old one with no rebalance, whatever it subscribes to now, so a new topic would never be read.
func (g *group) isOutdated(view kafka.Group, self kafka.Member) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for name := range g.held {
		if !self.Subscribes(name) {
			return true
		}
	}
	for _, t := range g.subscribed {
		if self.Subscribes(t.topic) && t.owned(view) == 0 {
			return true
		}
	}
	return false
}
