package rows

import (
	"fmt"
	"slices"
	"strings"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/decoding"
)

// A conflict is the error of a value that its column does not hold.
type conflict struct {
	version            int // the schema's place among the segment's
	column, has, needs string
	second             string // the name of a column that would hold it
}

func (c conflict) Error() string {
	return fmt.Sprintf("column %q is %s, which does not hold the %s that a record has for it; "+
		"give --on-conflict column (Config.ConflictColumns) to add a column %q for such values, or fill a new table with klease copy, once you have given it a column that holds both",
		c.column, c.has, c.needs, c.second)
}

func spellColumn(c *column) string {
	if c.memo.Holds == timeOfDay {
		return spell(c.nested().Type) + " (a time of day)"
	}
	return spell(c.nested().Type)
}

// spellField is spell for the type that a field would have.
func spellField(f *decoding.Field) string {
	switch f.Type {
	case columns.Group:
		return "struct"
	case columns.List:
		return "list<" + spellField(&f.Children[0]) + ">"
	case columns.Map:
		return "map<" + spellField(&f.Children[0]) + ", " + spellField(&f.Children[1]) + ">"
	case columns.JSON:
		return "json"
	case columns.TimeMicros:
		return "time"
	default:
		return spell(typeOf(new(storedAs(f)), nil))
	}
}

// suffixOf returns the words of a field's type, as the name of its second column ends: double, or list_decimal.
func suffixOf(f *decoding.Field) string {
	return strings.Join(strings.FieldsFunc(spellField(f), func(r rune) bool { return r < 'a' }), "_")
}

// secondOf returns the column that takes those values of a field which c does not hold, or nil.
func (d *draft) secondOf(group, c *column, f *decoding.Field) *column {
	suffix := suffixOf(f)
	for _, other := range group.children {
		if m := other.memo; m != nil && m.Of == c.ID && m.Name == suffix && capacity(other, m.Holds, f, false) == everyValue {
			return other
		}
	}
	return nil
}

// addSecond adds such a column, after c and among its others by name. It takes over one of that name which the table has already, if that will do.
func (d *draft) addSecond(group, c *column, f *decoding.Field) *column {
	m := &memo{Name: suffixOf(f), Of: c.ID, Holds: contentOf(f)}
	second := group.child(c.Name + "_" + m.Name)
	if second != nil && second.memo == nil && contentIn(second, f) == m.Holds && capacity(second, m.Holds, f, false) == everyValue {
		second.memo, m.Given, d.changed = m, second.Name, true
		return second
	}
	second = d.newColumn(f)
	second.memo = m
	at := slices.Index(group.children, c) + 1
	for ; at < len(group.children); at++ {
		if other := group.children[at].memo; other == nil || other.Of != c.ID || other.Name > m.Name {
			break
		}
	}
	group.children = slices.Insert(group.children, at, second)
	d.name(group, []*column{second}, []string{c.Name + "_" + m.Name})
	return second
}
