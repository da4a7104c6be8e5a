package files

import (
	"sync"

	"github.com/klease-io/klease/internal/chain"
)

type chainKey struct {
	source    chain.Source
	partition int32
}

// A tip is what a Sink remembers of one chain's end.
type tip struct {
	last     Info // the newest segment that it has seen; zero if none
	recalled bool // the builder has taken last from memory, and the store has not been asked since

	// unsettled are the files that a failed Publish may have created. The slice is replaced, never changed.
	unsettled []link
}

type memory struct {
	mu   sync.Mutex // is never held across a call to the store
	tips map[chainKey]tip
}

func (m *memory) get(key chainKey) tip {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.tips[key]
}

func (m *memory) change(key chainKey, change func(*tip)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.tips[key]
	change(&t)
	m.tips[key] = t
}

// found takes the store's word over what was known before asking, even if the chain has shrunk.
func (m *memory) found(key chainKey, before, last Info) {
	m.change(key, func(t *tip) { t.last, t.recalled = chain.Newest(t.last, before, last), false })
}

// published notes a segment that is now part of the chain. No earlier try can still take a name after that.
func (m *memory) published(key chainKey, info Info) {
	m.change(key, func(t *tip) {
		if info.End > t.last.End {
			*t = tip{last: info}
		}
	})
}
