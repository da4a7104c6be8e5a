package datum

import (
	"fmt"
	"math"
	"slices"
)

// The limits on one record.
const (
	MaxDepth  = 100     // records, lists and maps inside one another
	MaxValues = 1 << 21 // counting nulls, since a few bytes of Avro can claim any number of them

	// spareValues is the room that is left for the other fields once a list has reached MaxValues.
	spareValues = 1 << 16
)

// The errors of a record that is over a limit.
var (
	ErrTooDeep = fmt.Errorf("nested more than %d deep", MaxDepth)
	ErrTooMany = fmt.Errorf("the record expands to more than %d values", MaxValues)
)

// A Ref is a node of a Tree.
type Ref uint32

// Root is the whole value. It is nobody's child, so it also stands for the end of a list.
const Root Ref = 0

type state uint8

const (
	absent state = iota
	null
	faulty  // null, and bits is the index of the cause
	implied // zero, because the value said nothing
	present
)

// A node has no pointers, so the garbage collector has nothing to do for it.
type node struct {
	// A number, or two halves: the start and end of bytes, the first and last element of a list
	// or map, a union's branch and child, or zero and a record's first field.
	bits  uint64
	next  Ref // in a list or map
	state state
}

// A Tree holds one value, whose Type tells how to read each node. It keeps its memory for the next.
type Tree struct {
	// Extra is set if the value has fields that the schema lacks.
	Extra bool
	// Partial is set if it has anything else that the Tree does not keep, such as a field that comes twice.
	Partial bool
	// Rounded is set if a time or a number had more digits than its kind holds.
	Rounded bool

	// Unknown collects the fields that the schema lacks. Reset leaves it alone.
	Unknown Unknown

	// ForTable is set if the value's columns go by Type.Logical. Reset leaves it alone.
	ForTable bool

	nodes []node
	bytes []byte
	keys  []Ref // for DropRepeatedKeys

	causes   []error // of the faults
	leftover error
	spare    int // spareValues, once a list has been too long
}

// Reset leaves only the Root, which is absent.
func (t *Tree) Reset() {
	t.Extra, t.Partial, t.Rounded = false, false, false
	t.nodes, t.bytes = append(t.nodes[:0], node{}), t.bytes[:0]
	t.causes, t.leftover, t.spare = t.causes[:0], nil, 0
}

// KeepsText reports whether a type's nodes hold their JSON text, since a double would lose digits of the decimal that it stands for.
func (t *Tree) KeepsText(typ *Type) bool {
	return t.ForTable && typ.Logical != nil && typ.Kind == Double
}

// Size is the memory that the Tree holds on to.
func (t *Tree) Size() int { return 16*cap(t.nodes) + cap(t.bytes) }

func pair[A, B ~uint32 | ~int](high A, low B) uint64 { return uint64(high)<<32 | uint64(low) }

func (t *Tree) set(r Ref, bits uint64) {
	n := &t.nodes[r]
	n.bits, n.state = bits, present
}

func (t *Tree) grow(n int) (first Ref, err error) {
	if len(t.nodes)+n > MaxValues+2*spareValues {
		return 0, ErrTooMany
	}
	first = Ref(len(t.nodes))
	t.nodes = slices.Grow(t.nodes, n)[:len(t.nodes)+n]
	clear(t.nodes[first:])
	return first, nil
}

// Clear makes a node absent, as it began.
func (t *Tree) Clear(r Ref) { t.nodes[r].state = absent }

// SetNull makes a node an explicit null.
func (t *Tree) SetNull(r Ref) { t.nodes[r].state = null }

// SetZero makes a node zero, false, empty bytes, or an empty list or map.
func (t *Tree) SetZero(r Ref) { t.set(r, 0) }

// SetImplied is SetZero for a field that the value may yet give.
func (t *Tree) SetImplied(r Ref) { t.nodes[r].bits, t.nodes[r].state = 0, implied }

// Given reports whether a node has a value that is not merely implied.
func (t *Tree) Given(r Ref) bool { return t.nodes[r].state == present }

// GivesAny reports whether a node has given a value to any column. Records and lists that only wrap others have not.
func (t *Tree) GivesAny(r Ref, typ *Type) bool {
	switch {
	case !t.Given(r):
	case typ.Kind == Record && len(typ.Fields) > 0:
		for i, f := range typ.Fields {
			if t.GivesAny(t.Fields(r)+Ref(i), f.Type) {
				return true
			}
		}
	case typ.Kind == List:
		for elem := t.First(r); elem != Root; elem = t.Next(elem) {
			if t.GivesAny(elem, typ.Elem) {
				return true
			}
		}
	default:
		return true
	}
	return false
}

// SetInt sets a node of any kind that is a whole number.
func (t *Tree) SetInt(r Ref, v int64) { t.set(r, uint64(v)) }

// SetBool sets a Bool.
func (t *Tree) SetBool(r Ref, v bool) {
	if t.set(r, 0); v {
		t.set(r, 1)
	}
}

// SetFloat sets a Float or a Double.
func (t *Tree) SetFloat(r Ref, v float64) { t.set(r, math.Float64bits(v)) }

// SetBytes gives a node a copy of v.
func (t *Tree) SetBytes(r Ref, v []byte) {
	start := len(t.bytes)
	t.bytes = append(t.bytes, v...)
	t.set(r, pair(start, len(t.bytes)))
}

// SetRecord makes a node a record of n absent fields, which are first, first+1 and so on.
func (t *Tree) SetRecord(r Ref, n int) (first Ref, err error) {
	first, err = t.grow(n)
	t.set(r, uint64(first))
	return first, err
}

// SetBranch makes a node a union, and returns the node for the branch's value.
func (t *Tree) SetBranch(r Ref, branch int) (child Ref, err error) {
	child, err = t.grow(1)
	t.set(r, pair(branch, child))
	return child, err
}

// AddElem adds an element to a list that SetZero began.
func (t *Tree) AddElem(list Ref) (Ref, error) { return t.add(list, 1) }

// AddEntry adds an entry to a map that SetZero began. The value's node is key+1.
func (t *Tree) AddEntry(m Ref) (key Ref, err error) { return t.add(m, 2) }

func (t *Tree) add(r Ref, n int) (Ref, error) {
	if len(t.nodes)+n > MaxValues+t.spare {
		t.spare = spareValues
		return 0, ErrTooMany
	}
	added, err := t.grow(n)
	if err != nil {
		return 0, err
	}
	first, last := t.First(r), Ref(t.nodes[r].bits)
	if first == Root {
		first = added
	} else {
		t.nodes[last].next = added
	}
	t.set(r, pair(first, added))
	return added, nil
}

// DeleteEntries removes the entries of a map whose keys are picked.
func (t *Tree) DeleteEntries(m Ref, pick func(key Ref) bool) {
	first, last := Root, Root
	for key := t.First(m); key != Root; key = t.Next(key) {
		switch {
		case pick(key):
		case first == Root:
			first, last = key, key
		default:
			t.nodes[last].next, last = key, key
		}
	}
	t.nodes[last].next = Root
	t.set(m, pair(first, last))
}

// Has reports whether a node has a value: it is not null, faulty or absent.
func (t *Tree) Has(r Ref) bool { return t.nodes[r].state >= implied }

// Absent reports whether a node was never set, not even to null.
func (t *Tree) Absent(r Ref) bool { return t.nodes[r].state == absent }

// Int returns what SetInt or SetBool set.
func (t *Tree) Int(r Ref) int64 { return int64(t.nodes[r].bits) }

// Float returns what SetFloat set.
func (t *Tree) Float(r Ref) float64 { return math.Float64frombits(t.nodes[r].bits) }

// Bytes returns what SetBytes set, which is good until Reset.
func (t *Tree) Bytes(r Ref) []byte {
	bits := t.nodes[r].bits
	return t.bytes[bits>>32 : uint32(bits)]
}

// Fields returns a record's first field.
func (t *Tree) Fields(r Ref) Ref { return Ref(t.nodes[r].bits) }

// Branch returns a union's branch and its value.
func (t *Tree) Branch(r Ref) (branch int, child Ref) {
	bits := t.nodes[r].bits
	return int(bits >> 32), Ref(bits)
}

// First returns a list's first element or a map's first key, or Root if it is empty.
func (t *Tree) First(r Ref) Ref { return Ref(t.nodes[r].bits >> 32) }

// Next returns the element or key after r, or Root.
func (t *Tree) Next(r Ref) Ref { return t.nodes[r].next }
