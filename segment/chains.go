package segment

import (
	"sync"

	"github.com/klease-io/klease/internal/storage/layout"
)

type chainID struct {
	source    layout.Manifest
	partition int32
}

// chains is what a Builder remembers of its store. It may be used from any goroutine.
//
// A chain's end is warm during the period of ownership in which the store was asked for it, since
// only a rival can have moved it. What is written on that belief is checked first, in publish.
type chains struct {
	mu     sync.Mutex
	newest map[chainID]Info
	warm   map[layout.Manifest]map[int32]uint64 // the period, by partition; a folder is here once it has been checked
}

func newChains() *chains {
	return &chains{newest: map[chainID]Info{}, warm: map[layout.Manifest]map[int32]uint64{}}
}

// known returns the newest segment that has been seen of a chain.
func (c *chains) known(chain chainID) (Info, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	info, ok := c.newest[chain]
	return info, ok
}

func (c *chains) advance(chain chainID, info Info) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if info.End > c.newest[chain].End {
		c.newest[chain] = info
	}
}

// replace takes the store's word over what was known before asking, even if the chain has shrunk.
func (c *chains) replace(chain chainID, before, found Info) {
	c.mu.Lock()
	if c.newest[chain].Name == before.Name {
		delete(c.newest, chain)
	}
	c.mu.Unlock()
	c.advance(chain, found)
}

func (c *chains) isWarm(chain chainID, period uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return period != 0 && c.warm[chain.source][chain.partition] == period
}

// setWarm with a period of 0 has the store asked again.
func (c *chains) setWarm(chain chainID, period uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if periods := c.warm[chain.source]; periods != nil {
		periods[chain.partition] = period
	}
}

func (c *chains) isChecked(source layout.Manifest) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.warm[source] != nil
}

func (c *chains) setChecked(source layout.Manifest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.warm[source] == nil {
		c.warm[source] = map[int32]uint64{}
	}
}

// doubt has the next assignment ask the store about the folder and all its chains.
func (c *chains) doubt(source layout.Manifest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.warm, source)
}
