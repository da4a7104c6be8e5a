package datum

import (
	"bytes"
	"cmp"
	"slices"
)

// DropRepeatedKeys leaves each key of a map only its last entry. Every encoding allows repeats
// on the wire, and one of them in a file makes DuckDB fail the whole query.
func (t *Tree) DropRepeatedKeys(m Ref, key *Type) {
	if t.Next(t.First(m)) == Root {
		return
	}
	compare := func(a, b Ref) int {
		if key.Kind == String {
			return bytes.Compare(t.Bytes(a), t.Bytes(b))
		}
		return cmp.Compare(t.Int(a), t.Int(b))
	}
	keys := t.keys[:0]
	for k := t.First(m); k != Root; k = t.Next(k) {
		keys = append(keys, k)
	}
	t.keys = keys
	slices.SortFunc(keys, func(a, b Ref) int { return cmp.Or(compare(a, b), cmp.Compare(b, a)) })
	kept := slices.CompactFunc(keys, func(a, b Ref) bool { return compare(a, b) == 0 })
	if len(kept) == len(keys) {
		return
	}
	t.Partial = true
	slices.Sort(kept)
	for i, k := range kept {
		if t.nodes[k].next = Root; i > 0 {
			t.nodes[kept[i-1]].next = k
		}
	}
	t.set(m, pair(kept[0], kept[len(kept)-1]))
}
