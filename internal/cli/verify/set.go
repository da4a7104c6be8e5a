package verify

const (
	blockBits = 14
	blockSize = 1 << blockBits
)

// A set holds offsets, which may come in any order. It takes a bit for each offset of a block
// that it has a part of, and a few bytes for a block that it has all of. The zero value is empty.
type set struct {
	blocks map[int64]*block
	size   int64
}

type block struct {
	bits *[blockSize / 64]uint64 // nil once it is full
	size int
}

// add reports whether the offset is new.
func (s *set) add(offset int64) bool {
	b := s.blocks[offset>>blockBits]
	if b == nil {
		if s.blocks == nil {
			s.blocks = map[int64]*block{}
		}
		b = &block{bits: new([blockSize / 64]uint64)}
		s.blocks[offset>>blockBits] = b
	}
	if b.has(offset) {
		return false
	}
	b.bits[offset&(blockSize-1)/64] |= 1 << (offset & 63)
	if s.size, b.size = s.size+1, b.size+1; b.size == blockSize {
		b.bits = nil
	}
	return true
}

func (s *set) has(offset int64) bool {
	b := s.blocks[offset>>blockBits]
	return b != nil && b.has(offset)
}

func (b *block) has(offset int64) bool {
	return b.bits == nil || b.bits[offset&(blockSize-1)/64]&(1<<(offset&63)) != 0
}
