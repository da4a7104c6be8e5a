package spool

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

// A Spool's chunks double in size between these, so that one with few records costs little.
const (
	minChunkBytes = 512
	chunkBytes    = 32 << 10
)

// A Space is the memory and the disk that Spools share. It is safe for concurrent use.
type Space struct {
	budget int64
	used   atomic.Int64
	spare  sync.Pool // of *[chunkBytes]byte
	file   spillFile

	// mu guards the fields below. It is never held across the disk or a Spool's lock.
	mu      sync.Mutex
	spools  map[*Spool]struct{}
	full    error         // why spilling failed, until half the budget is free again
	changed chan struct{} // closed when full does
}

// NewSpace returns a Space with a budget in bytes that spills into dir, or into the system's
// temporary folder. A folder that is named is created and tried now, not hours later.
func NewSpace(budget int64, dir string) (*Space, error) {
	s := &Space{budget: budget, file: spillFile{dir: dir}, spools: map[*Spool]struct{}{}, changed: make(chan struct{})}
	if dir == "" {
		return s, nil
	}
	if err := s.try(dir); err != nil && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
		return nil, err // A disk that is full is no mistake in the settings, and may not stay so.
	}
	return s, nil
}

func (s *Space) try(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("the spill folder: %w", err)
	}
	e, err := s.file.write([]byte{0})
	if err == nil {
		s.file.free([]extent{e})
	}
	return err
}

// Full returns an error if the budget is spent and the disk has refused to take more. Spools then take
// memory beyond the budget, so their owners must stop adding and free them. changed is closed when the answer changes.
func (s *Space) Full() (changed <-chan struct{}, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed, s.full
}

func (s *Space) setFullLocked(err error) {
	if (err == nil) != (s.full == nil) {
		s.full = err
		close(s.changed)
		s.changed = make(chan struct{})
	}
}

// newChunk returns an empty chunk with room for size bytes. With nothing left to spill it goes
// over the budget by this one chunk, which is the next to be spilled.
func (s *Space) newChunk(size int) []byte {
	s.makeRoom(int64(size))
	s.used.Add(int64(size))
	if size == chunkBytes {
		if chunk, ok := s.spare.Get().(*[chunkBytes]byte); ok {
			return chunk[:0]
		}
	}
	return make([]byte, 0, size)
}

func (s *Space) makeRoom(size int64) {
	for s.used.Load()+size > s.budget {
		victim := s.victim()
		if victim == nil {
			return
		}
		// A little at a time, since a segment that is being published may free the rest first.
		if err := victim.spill(size + s.budget/64); err != nil {
			s.mu.Lock()
			if len(s.spools) > 0 { // Or else no Free would come to end it.
				s.setFullLocked(err)
			}
			s.mu.Unlock()
		}
	}
}

// victim picks the largest Spool, whoever owns it: if owners spilled only their own, one that came
// second would find the budget spent, and write its records one at a time.
func (s *Space) victim() (largest *Spool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.full != nil {
		return nil
	}
	var most int64
	for spool := range s.spools {
		size := spool.inMemory.Load()
		if !spool.sealed.Load() {
			size *= 8 // A sealed one is about to be freed anyway.
		}
		if size > most {
			largest, most = spool, size
		}
	}
	return largest
}

// freeChunk gives a chunk's memory back, and keeps it for reuse unless somebody may still be reading it.
func (s *Space) freeChunk(chunk []byte, inUse bool) {
	s.used.Add(-int64(cap(chunk)))
	if cap(chunk) == chunkBytes && !inUse {
		s.spare.Put((*[chunkBytes]byte)(chunk[:chunkBytes]))
	}
}

func (s *Space) remove(spool *Spool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.spools, spool)
	if s.used.Load() <= s.budget/2 {
		s.setFullLocked(nil)
	}
}
