package spool

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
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
}

// NewSpace returns a Space with a budget in bytes that spills into dir, or into the system's
// temporary folder. A folder that is named is created and tried now, not hours later.
func NewSpace(budget int64, dir string) (*Space, error) {
	s := &Space{budget: budget, file: spillFile{dir: dir}}
	if dir == "" {
		return s, nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("the spill folder: %w", err)
	}
	e, err := s.file.write([]byte{0})
	if err != nil {
		return nil, err
	}
	s.file.free([]extent{e})
	return s, nil
}

// newChunk returns an empty chunk with room for size bytes. With nothing left to spill it goes
// over the budget by this one chunk, which is the next to be spilled.
func (s *Space) newChunk(size int, victim func() *Spool) ([]byte, error) {
	for s.used.Load()+int64(size) > s.budget {
		v := victim()
		if v == nil || v.inMemory == 0 {
			break
		}
		if err := v.spill(); err != nil {
			return nil, err
		}
	}
	s.used.Add(int64(size))
	if size == chunkBytes {
		if chunk, ok := s.spare.Get().(*[chunkBytes]byte); ok {
			return chunk[:0], nil
		}
	}
	return make([]byte, 0, size), nil
}

func (s *Space) freeChunk(chunk []byte) {
	s.used.Add(-int64(cap(chunk)))
	if cap(chunk) == chunkBytes {
		s.spare.Put((*[chunkBytes]byte)(chunk[:chunkBytes]))
	}
}
