package parquetfile

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/rle"

	"github.com/klease-io/klease/internal/storage/columns"
)

const (
	maxDistinct        = 1 << 15 // values in one dictionary
	maxDictionaryBytes = 1 << 20 // of one dictionary
	maxHeldBytes       = 4 << 20 // of all that a row group has
	entryBytes         = 24      // what it takes to find a value, which counts towards both

	// minValues is the fewest values that a chunk's first page must have. With fewer, a dictionary's own page costs what it saves.
	minValues = 16

	goldenRatio = 0x9e3779b97f4a7c15 // as a factor, it spreads any difference into the high bits
)

// The seeds keep a producer from choosing values that collide. Values are numbered as they come, so no file depends on them.
var (
	textSeed   = maphash.MakeSeed()
	multiplier = maphash.String(textSeed, "") | 1
)

// A distinct is a dictionary that is being written.
type distinct struct {
	values []byte   // in the PLAIN encoding
	starts []uint32 // of each value
	keys   []uint64 // of each value
	slots  []uint16 // a hash table of indexes plus one, at most half full
	seen   int      // values, repeats included
}

func (d *distinct) size() int { return len(d.values) + entryBytes*len(d.keys) }

// home returns the slot at which the search for a key starts.
func (d *distinct) home(key uint64) int {
	high, low := bits.Mul64(key, multiplier)
	return int((high ^ low) * goldenRatio >> 47)
}

// rehash makes a table of so many slots, which is a power of two.
func (d *distinct) rehash(slots int) {
	d.slots = append(d.slots[:0], make([]uint16, slots)...)
	for i, key := range d.keys {
		at := d.home(key) & (slots - 1)
		for d.slots[at] != 0 {
			at = (at + 1) & (slots - 1)
		}
		d.slots[at] = uint16(i + 1)
	}
}

// add numbers a new value, whose search ended at the slot.
func (d *distinct) add(slot int, key uint64, value []byte) {
	d.keys, d.starts, d.values = append(d.keys, key), append(d.starts, uint32(len(d.values))), append(d.values, value...)
	if d.slots[slot] = uint16(len(d.keys)); 2*len(d.keys) > len(d.slots) {
		d.rehash(2 * len(d.slots))
	}
}

// varied reports whether so many values, of which the dictionary has the distinct ones, seem to be drawn from more than most.
// Among n values drawn from m, about n²/2m are repeats, so a few hundred tell.
func (d *distinct) varied(seen, most int) bool {
	const luck = 3 // repeats that are granted, as the first ones come by chance
	repeats := seen - len(d.keys)
	return repeats < len(d.keys) && int64(seen)*int64(seen) > 2*int64(repeats+luck)*int64(most)
}

// mayHaveDictionary is false for booleans, which take a bit each, and for strings outside lists and maps. If such a string has both
// kinds of page, even in different files, fastparquet 2026.11 under pandas 3 gives nulls for the PLAIN ones, with no error.
// It does not read tables, whose columns have IDs.
func mayHaveDictionary(c *columns.Column) bool {
	return c.Field.Type != columns.Bool && (c.Field.Type != columns.String || c.Repetition > 0 || c.Field.ID != 0)
}

// An indexer turns pages' values into indexes of their chunks' dictionaries.
type indexer struct {
	held int // by the dictionaries of the open row group

	spare         distinct // for a chunk's first page, so that a column that gets no dictionary allocates nothing
	indexes       []int32  // of the last page
	runs, encoded []byte
}

// index finds the count values of c's page in d, which is nil at a chunk's first page, and adds those that are new.
// It returns the dictionary and the values that it added. A chunk is expected to have so many pages.
//
// It returns nil if the page is better off PLAIN, or the dictionary would be too large. d is then good only for the earlier pages.
func (x *indexer) index(d *distinct, c *columns.Column, count, pages int) (_ *distinct, added []byte) {
	if d == nil {
		if count < minValues || !mayHaveDictionary(c) {
			return nil, nil
		}
		d = x.emptySpare()
	}
	before := *d
	room := min(maxDictionaryBytes, before.size()+maxHeldBytes-x.held)
	x.indexes = slices.Grow(x.indexes[:0], count)[:count]
	if !d.index(x.indexes, c, room, min(count*pages/4, maxDistinct/2)) {
		d.values, d.keys = d.values[:len(before.values)], d.keys[:len(before.keys)]
		return nil, nil
	}
	if d == &x.spare { // It may have grown for another column, so the chunk gets a copy that fits.
		d = &distinct{slices.Clone(d.values), slices.Clone(d.starts), slices.Clone(d.keys), slices.Clone(d.slots), d.seen}
	}
	x.held += d.size() - before.size()
	return d, d.values[len(before.values):]
}

// words returns the distinct strings in c's page of count, and sets the indexes. It returns nil unless they are
// so few and short that they hardly count beside the rest. The result is good until the next call of any method.
func (x *indexer) words(c *columns.Column, count int) *distinct {
	if c.Field.Type != columns.String || count < minValues {
		return nil
	}
	d := x.emptySpare()
	x.indexes = slices.Grow(x.indexes[:0], count)[:count]
	if !d.index(x.indexes, c, count/2+maxWords*entryBytes, maxWords) || len(d.keys) > maxWords || len(d.values) > count/2 {
		return nil
	}
	return d
}

func (x *indexer) emptySpare() *distinct {
	d := &x.spare
	*d = distinct{values: d.values[:0], starts: d.starts[:0], keys: d.keys[:0], slots: d.slots}
	d.rehash(256) // so that a few values seldom collide, which would cost a mispredicted branch each time
	return d
}

// index sets the index of each of c's values. It gives up once the dictionary would outgrow room, or seems to need more than most values.
func (d *distinct) index(indexes []int32, c *columns.Column, room, most int) bool {
	values, width := c.Values, 0
	text := c.Field.Type.Physical() == columns.PhysicalBytes
	if !text && len(indexes) > 0 {
		width = len(values) / len(indexes)
	}
	sought := indexes
	if width > 0 && bytes.Equal(values[width:], values[:len(values)-width]) { // All are the same, as a partition's number is.
		sought = indexes[:1]
	}
	for i := range sought {
		// The key of a number or a short text is the value itself. Any other is a hash, which no short text's key equals.
		var key uint64
		size, exact := width, true
		if text {
			size = 4 + int(binary.LittleEndian.Uint32(values))
		}
		switch {
		case width == 8:
			key = binary.LittleEndian.Uint64(values)
		case width == 4:
			key = uint64(binary.LittleEndian.Uint32(values))
		case text && size <= 4+keyBytes:
			key = textKey(values[4:size])
		default:
			key, exact = maphash.Bytes(textSeed, values[:size])|0xff, false
		}
		at := d.home(key) & (len(d.slots) - 1)
		if found := int(d.slots[at]) - 1; exact && found >= 0 && d.keys[found] == key { // the usual case
			indexes[i], values = int32(found), values[size:]
			continue
		}
		for ; ; at = (at + 1) & (len(d.slots) - 1) {
			found := int(d.slots[at]) - 1
			if found < 0 {
				if found = len(d.keys); found == maxDistinct || d.size()+size+entryBytes > room || d.varied(d.seen+i, most) {
					return false
				}
				d.add(at, key, values[:size])
			} else if d.keys[found] != key || !exact && !bytes.HasPrefix(d.values[d.starts[found]:], values[:size]) {
				continue
			}
			indexes[i] = int32(found)
			break
		}
		values = values[size:]
	}
	for i := len(sought); i < len(indexes); i *= 2 {
		copy(indexes[i:], indexes[:i])
	}
	d.seen += len(indexes)
	return true
}

// encode returns the last page's indexes as an RLE_DICTIONARY page holds them. They are good until the next call.
func (x *indexer) encode(d *distinct) (_ []byte, err error) {
	runs := rle.Encoding{BitWidth: max(1, bits.Len(uint(len(d.keys)-1)))}
	x.runs, err = runs.EncodeInt32(x.runs, x.indexes)
	x.encoded = append(append(x.encoded[:0], byte(runs.BitWidth)), x.runs...)
	return x.encoded, err
}
