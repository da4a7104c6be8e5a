package consumer

import (
	"cmp"
	"fmt"
	"slices"
)

// A Choice is partitions that the caller chose. Nil is a group's choice, which may be any of them.
type Choice struct {
	IDs []int32 // in order, with no repeats; nil for all
}

// Choose returns the Choice of ids, in any order and with any repeats.
func Choose(ids []int32) *Choice {
	ids = append(make([]int32, 0, len(ids)), ids...)
	slices.Sort(ids)
	return &Choice{slices.Compact(ids)}
}

func (c *Choice) ids() []int32 {
	if c == nil {
		return nil
	}
	return c.IDs
}

// Equal reports whether two choices name one consumer.
func (c *Choice) Equal(other *Choice) bool {
	return c == other || c != nil && other != nil && slices.Equal(c.IDs, other.IDs)
}

// Has reports whether the choice may include a partition.
func (c *Choice) Has(id int32) bool {
	_, found := slices.BinarySearch(c.ids(), id)
	return found || c.ids() == nil && id >= 0
}

// Overlaps reports whether two choices may share a partition.
func (c *Choice) Overlaps(other *Choice) bool {
	return c.ids() == nil || slices.ContainsFunc(c.IDs, other.Has)
}

// Compare orders choices by their partitions.
func (c *Choice) Compare(other *Choice) int { return slices.Compare(c.ids(), other.ids()) }

// checkOffsets lets the given negative offsets pass, which have a meaning.
func (c *Choice) checkOffsets(name string, offsets Offsets, allowed ...int64) error {
	if c == nil && len(offsets) > 0 {
		return fmt.Errorf("%s needs chosen Partitions: a group may give the lease any", name)
	}
	for _, o := range offsets {
		id, offset := o.id, o.offset
		if !c.Has(id) {
			return fmt.Errorf("%s names partition %d, which is not among those chosen", name, id)
		}
		if offset < 0 && !slices.Contains(allowed, offset) {
			return fmt.Errorf("%s gives partition %d the negative offset %d", name, id, offset)
		}
	}
	return nil
}

// Offsets has one for each of some partitions, in their order. A lease's terms are set up faster in this than in a map.
type Offsets []partitionOffset

type partitionOffset struct {
	id     int32
	offset int64
}

func byID(a, b partitionOffset) int { return cmp.Compare(a.id, b.id) }

// OffsetsOf copies a map.
func OffsetsOf(m map[int32]int64) Offsets {
	offsets := make(Offsets, 0, len(m))
	for id, offset := range m {
		offsets = append(offsets, partitionOffset{id, offset})
	}
	slices.SortFunc(offsets, byID)
	return offsets
}

func (o Offsets) of(id int32) (int64, bool) {
	if i, found := slices.BinarySearchFunc(o, partitionOffset{id: id}, byID); found {
		return o[i].offset, true
	}
	return 0, false
}

// over returns o, with those of old for the partitions that it lacks.
func (o Offsets) over(old Offsets) Offsets {
	all := slices.Concat(o, old)
	slices.SortStableFunc(all, byID)
	return slices.CompactFunc(all, func(a, b partitionOffset) bool { return a.id == b.id })
}
