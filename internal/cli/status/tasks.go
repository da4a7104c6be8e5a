package status

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/segment"
)

// Tasks are the assignments under way. One that waits for its output at the start has no consumer yet,
// so the pool's Stats cannot show it. The zero value is ready, and may be used from any goroutine.
type Tasks struct {
	mu     sync.Mutex
	topics map[*segment.Task]string
}

// A trouble is what holds up a task of a topic.
type trouble struct {
	topic string
	err   error
}

// Add follows a task until it ends.
func (ts *Tasks) Add(topic string, task *segment.Task) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.topics == nil {
		ts.topics = map[*segment.Task]string{}
	}
	maps.DeleteFunc(ts.topics, func(t *segment.Task, _ string) bool { return hasEnded(t) })
	ts.topics[task] = topic
}

func hasEnded(task *segment.Task) bool {
	select {
	case <-task.Done():
		return true
	default:
		return false
	}
}

// troubles are in the order of their topics.
func (ts *Tasks) troubles() (all []trouble) {
	ts.mu.Lock()
	topics := maps.Clone(ts.topics)
	ts.mu.Unlock()
	for task, topic := range topics {
		if err := task.Trouble(); err != nil && !hasEnded(task) {
			all = append(all, trouble{topic, err})
		}
	}
	slices.SortFunc(all, func(a, b trouble) int { return cmp.Compare(a.topic, b.topic) })
	return all
}

func (ts *Tasks) catalogIsAway() bool {
	return slices.ContainsFunc(ts.troubles(), func(t trouble) bool { return errors.Is(t.err, chain.ErrAway) })
}
