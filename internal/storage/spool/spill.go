package spool

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"
	"os"
	"slices"
	"sync"
)

// A spillFile holds the spilled chunks of all Spools, so that a thousand partitions take one
// descriptor. It is cut into slots whose sizes are powers of two, and exists only while some are in use.
type spillFile struct {
	dir string

	// mu is not held across a read or a write: the file stays open while its caller has slots.
	mu     sync.Mutex
	f      *os.File
	linked bool // it still has a name, as on Windows
	size   int64
	taken  int             // slots
	vacant map[int][]int64 // where free slots start, by their size
}

// An extent is one chunk on disk.
type extent struct {
	f    *os.File
	at   int64
	size int
	sum  uint32
}

func slotSize(size int) int { return max(minChunkBytes, 1<<bits.Len(uint(size-1))) }

func checksum(b []byte) uint32 { return crc32.ChecksumIEEE(b) }

func (s *spillFile) write(chunk []byte) (extent, error) {
	e, err := s.reserve(len(chunk))
	if err == nil {
		if _, err = e.f.WriteAt(chunk, e.at); err != nil {
			s.free([]extent{e})
		}
	}
	if err != nil {
		return extent{}, fmt.Errorf("spilling records to disk: %w", err)
	}
	e.sum = checksum(chunk)
	return e, nil
}

// read returns e's bytes, in buf if they fit.
func (*spillFile) read(e extent, buf []byte) ([]byte, error) {
	buf = slices.Grow(buf[:0], e.size)[:e.size]
	_, err := e.f.ReadAt(buf, e.at)
	if err == nil && checksum(buf) != e.sum {
		err = errors.New("they changed on disk")
	}
	if err != nil {
		return nil, fmt.Errorf("reading spilled records back: %w", err)
	}
	return buf, nil
}

func (s *spillFile) reserve(size int) (extent, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.f == nil {
		f, err := os.CreateTemp(s.dir, "klease-spill-")
		if err != nil {
			return extent{}, err
		}
		// With no name, it leaves nothing behind after a crash.
		s.f, s.linked, s.vacant = f, os.Remove(f.Name()) != nil, map[int][]int64{}
	}
	s.taken++
	e, slot := extent{f: s.f, at: s.size, size: size}, slotSize(size)
	if free := s.vacant[slot]; len(free) > 0 {
		e.at, s.vacant[slot] = free[len(free)-1], free[:len(free)-1]
	} else {
		s.size += int64(slot)
	}
	return e, nil
}

func (s *spillFile) free(extents []extent) {
	if len(extents) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range extents {
		s.vacant[slotSize(e.size)] = append(s.vacant[slotSize(e.size)], e.at)
	}
	if s.taken -= len(extents); s.taken > 0 {
		return
	}
	_ = s.f.Close() // Nothing in it is wanted any more.
	if s.linked {
		_ = os.Remove(s.f.Name())
	}
	s.f, s.size, s.vacant = nil, 0, nil
}
