package columns

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strings"
)

// A Level is a repetition or a definition level, as Parquet means them.
type Level = uint8

// A Column takes the values of one field.
//
// Each field of a row, and of a group that is not null, is given exactly once, in any order: by a value, by Null,
// or through its children. Every such call takes a repetition level, rep. It is 0 at the top, and is handed
// down unchanged, except that each element of a list or a map after the first gets that list's Next.
type Column struct {
	// What each value touches comes first, to share cache lines.
	Page     // It lacks the nulls that rows have left out. [Batch.Pages] has them all.
	physical Physical

	// Repetition and Definition are the levels of an entry that is not null, and so a leaf's highest.
	Repetition, Definition Level

	ended size                         // the page's when the last row that gave it something ended
	holes []hole                       // the rows before that which left it out
	taken struct{ entries, bytes int } // how much of it has been read back

	Field    Field
	Children []*Column
	Path     []string // in a file, with the middle level of each list and map

	leaves []*Column // at or under this one
	shared *Column   // of a leaf: the deepest ancestor that also has the leaf before it, or nil
	lists  []Level   // for each list or map above, the definition level at which it has an element
	parent *Column
	batch  *Batch

	// Of a column that is no leaf: the rows that left out leaves under it, and whether the open row does.
	marks []mark
	open  struct {
		marked bool
		level  Level
		given  []*Column
	}
}

type size struct{ rows, entries, bytes int }

// A Page is a leaf's entries, neither encoded nor compressed.
type Page struct {
	Values      []byte  // those that are not null
	Definitions []Level // one for each entry
	Repetitions []Level // the same, or none if the leaf is in no list or map
}

func (c *Column) String() string { return strings.Join(c.Path, ".") }

// Leaves returns how many leaves are at or under c.
func (c *Column) Leaves() int { return len(c.leaves) }

// Present returns the number of a leaf's entries that are not null.
func (c *Column) Present() int { return bytes.Count(c.Definitions, []byte{c.Definition}) }

// Next returns the repetition level for each element of a list or a map after the first.
func (c *Column) Next() Level { return c.Repetition + 1 }

// Null gives a field of any type as null.
func (c *Column) Null(rep Level) {
	if c.Field.Required {
		c.misuse("null")
		return
	}
	c.addToAll(rep, c.Definition-1)
}

// Empty gives a list or a map with no elements.
func (c *Column) Empty(rep Level) {
	if c.Field.Type != List && c.Field.Type != Map {
		c.misuse("an empty list")
		return
	}
	c.addToAll(rep, c.Definition)
}

func (c *Column) addToAll(rep, def Level) {
	if c.physical != None {
		c.addLevels(rep, def)
		return
	}
	if len(c.leaves) >= wideLeaves && c.Repetition == 0 && rep == 0 {
		c.leaveOut(def)
		return
	}
	for _, leaf := range c.leaves {
		leaf.addLevels(rep, def)
	}
}

// Bool adds a value.
func (c *Column) Bool(rep Level, v bool) {
	c.addEntry(rep, PhysicalBool)
	var b byte
	if v {
		b = 1
	}
	c.Values = append(c.Values, b)
}

// Int32 adds a value.
func (c *Column) Int32(rep Level, v int32) {
	c.addEntry(rep, PhysicalInt32)
	c.Values = binary.LittleEndian.AppendUint32(c.Values, uint32(v))
}

// Int64 adds a value.
func (c *Column) Int64(rep Level, v int64) {
	c.addEntry(rep, PhysicalInt64)
	c.Values = binary.LittleEndian.AppendUint64(c.Values, uint64(v))
}

// Float adds a value.
func (c *Column) Float(rep Level, v float32) {
	c.addEntry(rep, PhysicalFloat)
	c.Values = binary.LittleEndian.AppendUint32(c.Values, math.Float32bits(v))
}

// Double adds a value.
func (c *Column) Double(rep Level, v float64) {
	c.addEntry(rep, PhysicalDouble)
	c.Values = binary.LittleEndian.AppendUint64(c.Values, math.Float64bits(v))
}

// Bytes adds a copy of v. A nil v is empty, not null.
func (c *Column) Bytes(rep Level, v []byte) {
	c.addEntry(rep, PhysicalBytes)
	c.Values = append(binary.LittleEndian.AppendUint32(c.Values, uint32(len(v))), v...)
}

// Text is Bytes for a string.
func (c *Column) Text(rep Level, v string) {
	c.addEntry(rep, PhysicalBytes)
	c.Values = append(binary.LittleEndian.AppendUint32(c.Values, uint32(len(v))), v...)
}

// BytesOrNull adds a copy of v, or null if v is nil.
func (c *Column) BytesOrNull(rep Level, v []byte) {
	if v == nil {
		c.Null(rep)
		return
	}
	c.Bytes(rep, v)
}

// UUID adds a value.
func (c *Column) UUID(rep Level, v [16]byte) {
	if c.Field.Type != UUID {
		c.misuse("a UUID")
		return
	}
	c.addLevels(rep, c.Definition)
	c.Values = append(c.Values, v[:]...)
}

func (c *Column) addEntry(rep Level, p Physical) {
	if c.physical != p {
		c.misuse("a value of another type")
	}
	c.addLevels(rep, c.Definition)
}

func (c *Column) addLevels(rep, def Level) {
	c.Definitions = append(c.Definitions, def)
	if c.Repetition > 0 {
		c.Repetitions = append(c.Repetitions, rep)
	}
}

func (c *Column) misuse(given string) { c.batch.misused, c.batch.misuse = c, given }

// isOneRow reports whether the first of some repetition levels begins a row, and the others continue it.
func (c *Column) isOneRow(reps []Level) bool {
	for _, rep := range reps[1:] {
		if rep-1 >= c.Repetition { // Zero wraps around.
			return false
		}
	}
	return reps[0] == 0
}

// rowError says why the entries since the last row are not one row's.
func (c *Column) rowError() error {
	rows := len(c.Definitions) - c.ended.entries
	if c.Repetition > 0 {
		rows = 0
		for i, rep := range c.Repetitions[c.ended.entries:] {
			if rep > c.Repetition || (i == 0 && rep != 0) {
				return fmt.Errorf("column %s was given repetition level %d out of place", c, rep)
			}
			if rep == 0 {
				rows++
			}
		}
	}
	return fmt.Errorf("column %s was given %d times in one row", c, rows)
}
