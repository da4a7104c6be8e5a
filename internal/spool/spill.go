package spool

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"sync"
)

// A spillFile holds the spilled chunks of all Spools, so that a thousand partitions take one
// descriptor. It is cut into slots of chunkBytes, and exists only while some are in use.
type spillFile struct {
	dir string

	// mu is not held across a read or a write: the file stays open while its caller has slots.
	mu     sync.Mutex
	f      *os.File
	linked bool    // it still has a name, as on Windows
	slots  int64   // in the file
	vacant []int64 // of those
}

// An extent is one chunk on disk.
type extent struct {
	f     *os.File
	slots []int64
	size  int
	sum   uint32
}

func checksum(b []byte) uint32 { return crc32.ChecksumIEEE(b) }

// pieces calls do for each slot of e, with the part of b that belongs there.
func (e extent) pieces(b []byte, do func([]byte, int64) (int, error)) error {
	for i, slot := range e.slots {
		if _, err := do(b[i*chunkBytes:min(len(b), (i+1)*chunkBytes)], slot*chunkBytes); err != nil {
			return err
		}
	}
	return nil
}

func (s *spillFile) write(chunk []byte) (extent, error) {
	e, err := s.reserve(len(chunk))
	if err == nil {
		if err = e.pieces(chunk, e.f.WriteAt); err != nil {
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
	err := e.pieces(buf, e.f.ReadAt)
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
		s.f, s.linked = f, os.Remove(f.Name()) != nil
	}
	e := extent{f: s.f, size: size}
	for ; size > 0; size -= chunkBytes {
		if last := len(s.vacant) - 1; last >= 0 {
			e.slots, s.vacant = append(e.slots, s.vacant[last]), s.vacant[:last]
		} else {
			e.slots = append(e.slots, s.slots)
			s.slots++
		}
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
		s.vacant = append(s.vacant, e.slots...)
	}
	if int64(len(s.vacant)) < s.slots {
		return
	}
	_ = s.f.Close() // Nothing in it is wanted any more.
	if s.linked {
		_ = os.Remove(s.f.Name())
	}
	s.f, s.slots, s.vacant = nil, 0, nil
}
