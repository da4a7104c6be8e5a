package topics

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/cli/groups"
	"github.com/klease-io/klease/internal/output"
)

// retryPace stays below a consumer's idle timeout, so that trying a topic again causes no rebalance.
var retryPace = backoff.Policy{First: time.Second, Limit: 30 * time.Second}

// Config says which topics to store, and how.
type Config struct {
	Selection
	Cluster *Cluster
	Log     *slog.Logger

	// KeepGoing has a topic that fails tried again while the others go on. Otherwise it stops them.
	KeepGoing bool

	// Finite says that Store ends by itself. No new topic is then looked for, and one that fails is
	// tried again only while another is still being stored.
	Finite bool

	// Store works on one topic until stop is done. It calls healthy whenever it sees that the topic is being stored.
	// healthy is nil on the first try, when there is no failure to recover from.
	Store func(stop context.Context, topic string, healthy func()) error

	// LetGo is called for a matching topic that has been deleted, once Store has returned.
	LetGo func(topic string)
}

// A Keeper runs Store for each topic. Its methods may be called from any goroutine.
type Keeper struct {
	cfg     Config
	initial []string      // the names as given, and then the first matches
	every   time.Duration // between listings
	running sync.WaitGroup

	// retries is done when every topic of a Finite run has ended or is failing. A try that is under way goes on.
	retries context.Context
	giveUp  context.CancelFunc

	mu     sync.Mutex
	topics map[string]*topic
}

type topic struct {
	State
	stop    context.CancelFunc
	ended   bool // Store has returned nil
	deleted bool
}

// A State is how one topic is doing.
type State struct {
	Name     string
	Late     bool // it was found after the start
	Err      error
	Since    time.Time // when it began to fail
	Failures int       // in all
}

// Find looks the patterns up for the first time.
func Find(ctx context.Context, cfg Config) (*Keeper, error) {
	k := &Keeper{cfg: cfg, initial: slices.Clone(cfg.Names), topics: map[string]*topic{}}
	k.retries, k.giveUp = context.WithCancel(context.Background())
	if len(cfg.Patterns) > 0 {
		matches, maxAge, err := cfg.Cluster.list(ctx, cfg.Selection)
		if err != nil {
			return nil, err
		}
		k.every = min(maxAge/2, 30*time.Second)
		k.initial = append(k.initial, slices.DeleteFunc(matches, k.isNamed)...)
	}
	for _, name := range k.initial {
		k.topics[name] = &topic{State: State{Name: name}}
	}
	return k, nil
}

func (k *Keeper) isNamed(name string) bool { return slices.Contains(k.cfg.Names, name) }

// Initial returns the topics as of the start.
func (k *Keeper) Initial() []string { return k.initial }

// States returns the topics as of now, by name.
func (k *Keeper) States() (states []State) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(k.topics)) {
		states = append(states, k.topics[name].State)
	}
	return states
}

// IsLate reports whether a topic was found after the start, so that all its records are news.
func (k *Keeper) IsLate(name string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.topics[name] != nil && k.topics[name].Late
}

// Run returns when ctx is done, or a Finite run has ended, and every Store has returned. The States then tell of failures.
func (k *Keeper) Run(ctx context.Context) {
	ctx, end := context.WithCancel(ctx)
	defer end()
	defer k.giveUp()
	k.mu.Lock()
	for _, t := range k.topics {
		k.startLocked(ctx, end, t)
	}
	k.mu.Unlock()
	if len(k.cfg.Patterns) > 0 && !k.cfg.Finite {
		k.follow(ctx, end)
	}
	k.running.Wait()
}

// follow starts the topics that come to match, and stops those that are deleted.
func (k *Keeper) follow(ctx context.Context, end func()) {
	tick := time.NewTicker(k.every)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		matches, _, err := k.cfg.Cluster.list(ctx, k.cfg.Selection)
		if err != nil {
			if ctx.Err() == nil {
				k.cfg.Log.Warn("cannot look for new topics; will try again", "error", err)
			}
			continue
		}
		k.mu.Lock()
		for _, name := range matches {
			if k.topics[name] == nil {
				k.cfg.Log.Info("found a new topic", "topic", name)
				k.topics[name] = &topic{State: State{Name: name, Late: true}}
				k.startLocked(ctx, end, k.topics[name])
			}
		}
		for name, t := range k.topics {
			if _, listed := slices.BinarySearch(matches, name); !listed && !k.isNamed(name) && !t.deleted {
				t.deleted = true
				t.stop()
			}
		}
		k.mu.Unlock()
	}
}

func (k *Keeper) startLocked(ctx context.Context, end func(), t *topic) {
	ctx, t.stop = context.WithCancel(ctx)
	k.running.Go(func() {
		defer t.stop()
		k.keep(ctx, end, t)
		k.mu.Lock()
		deleted := t.deleted
		k.mu.Unlock()
		if deleted {
			k.letGo(t)
		}
	})
}

func (k *Keeper) letGo(t *topic) {
	k.cfg.Log.Info("a topic has been deleted, and is let go", "topic", t.Name)
	k.cfg.LetGo(t.Name)
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.topics, t.Name)
}

// keep stores one topic, again and again if that fails.
func (k *Keeper) keep(ctx context.Context, end func(), t *topic) {
	var healthy func()
	for inARow := 1; ; inARow++ {
		err := k.cfg.Store(ctx, t.Name, healthy)
		healthy = func() { k.recovered(t) }
		if err == nil && ctx.Err() == nil { // One that was stopped may not have come to its fault.
			k.recovered(t)
		}
		if err != nil && k.wasDeleted(ctx, t) {
			err = nil
		}
		isNews, allOver := k.note(t, err)
		// A group that is not ours to use is a fault of the call, which no retry mends.
		if wrongGroup := errors.Is(err, output.ErrShared) || errors.Is(err, groups.ErrTaken); err != nil && (!k.cfg.KeepGoing || wrongGroup && !t.Late) {
			end()
		}
		if k.cfg.Finite && allOver {
			k.giveUp()
		}
		if err == nil || ctx.Err() != nil || k.retries.Err() != nil {
			return
		}
		if isNews {
			inARow = 1
		}
		delay := retryPace.Delay(inARow)
		k.cfg.Log.Error("a topic failed; the others go on, and it will be tried again", "topic", t.Name, "in", delay.Round(100*time.Millisecond), "error", err)
		select {
		case <-time.After(delay):
		case <-k.retries.Done():
			return
		case <-ctx.Done():
			return
		}
	}
}

// wasDeleted reports whether a matching topic that has failed is simply gone.
func (k *Keeper) wasDeleted(ctx context.Context, t *topic) bool {
	gone := false
	if !k.isNamed(t.Name) && ctx.Err() == nil {
		matches, _, err := k.cfg.Cluster.list(ctx, k.cfg.Selection)
		gone = err == nil && !slices.Contains(matches, t.Name)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	t.deleted = t.deleted || gone
	return t.deleted
}

// note takes in how Store ended. It reports whether the topic was healthy until now, and whether every topic has ended or is failing.
func (k *Keeper) note(t *topic, err error) (isNews, allOver bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if t.ended, isNews = err == nil, t.Err == nil; err != nil {
		if t.Err, t.Failures = err, t.Failures+1; isNews {
			t.Since = time.Now()
		}
	}
	for _, other := range k.topics {
		if !other.ended && other.Err == nil {
			return isNews, false
		}
	}
	return isNews, true
}

func (k *Keeper) recovered(t *topic) {
	k.mu.Lock()
	failed := t.Err != nil
	t.Err, t.Since = nil, time.Time{}
	k.mu.Unlock()
	if failed {
		k.cfg.Log.Info("a topic that failed is being stored again", "topic", t.Name)
	}
}
