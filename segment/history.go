package segment

import "sync"

// A history is what a Builder keeps from one assignment to the next: which topics its sink has been prepared
// for, and in which period of ownership it last asked for each chain's end. It may be used from any goroutine.
//
// While that period lasts, only a rival outside the group can have moved the end. So a sink that can recall
// the end need not be asked again, and its Publish finds out if the end has moved after all.
type history struct {
	mu      sync.Mutex
	periods map[Source]map[int32]uint64 // a topic is here once it has been prepared
}

func (h *history) askedIn(src Source, partition int32, period uint64) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return period != 0 && h.periods[src][partition] == period
}

func (h *history) setAsked(src Source, partition int32, period uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if periods := h.periods[src]; periods != nil {
		periods[partition] = period
	}
}

// forgetEnd has the sink asked again about one chain.
func (h *history) forgetEnd(src Source, partition int32) { h.setAsked(src, partition, 0) }

func (h *history) isPrepared(src Source) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.periods[src] != nil
}

func (h *history) setPrepared(src Source) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.periods[src] == nil {
		h.periods[src] = map[int32]uint64{}
	}
}

// forget has the next assignment prepare the sink first, and ask it about all the topic's chains.
func (h *history) forget(src Source) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.periods, src)
}
