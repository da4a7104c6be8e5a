package rows

import (
	"fmt"
	"slices"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/decoding"
	"github.com/klease-io/klease/internal/storage/recordfile"
)

// A draft is a table's schema and memory, while they are changed to fit a segment's schemas.
type draft struct {
	root   *column
	lastID int
	memory *memory

	addsColumns bool              // for conflicts
	met         map[conflict]bool // the Segment's

	// Of the pass over the schemas.
	changed  bool
	unsought []conflict // those that get a column if some record has them, which is not yet known

	// Of the schema at hand.
	version   int
	rank      rank
	ofConnect bool // it is Protobuf from Kafka Connect's converter
}

func newDraft(t Table, addsColumns bool, met map[conflict]bool) (*draft, error) {
	m, err := recall(t)
	if err != nil {
		return nil, err
	}
	d := &draft{root: columnOf(ice.NestedField{Type: new(t.Schema.AsStruct())}), lastID: t.LastID, memory: m, addsColumns: addsColumns, met: met}
	for c := range d.root.all {
		c.memo, d.lastID = m.Columns[c.ID], max(d.lastID, c.ID)
	}
	return d, nil
}

func (d *draft) beginPass() {
	d.changed, d.unsought = false, nil
	for c := range d.root.all {
		c.used = false
	}
}

// fit gives each field of a schema a column.
func (d *draft) fit(v decoding.Version) (decoding.Target, error) {
	d.version, d.rank, d.ofConnect = v.Index, d.rankOf(&v), isConnects(&v.Root)
	if !v.Key || len(v.Root.Children) == 0 {
		return d.fitGroup(d.root, &v.Root, "")
	}
	keys := d.root.child(recordfile.KeyFields)
	if keys == nil {
		keys = d.newColumn(&v.Root)
		keys.Name = recordfile.KeyFields
		d.insert(d.root, keys)
	}
	if keys.bare().Type != columns.Group {
		return decoding.Target{}, fmt.Errorf("column %q is %s, and klease needs a struct for the keys' fields; rename or drop the column", keys.Name, spell(keys.Type))
	}
	return d.bind(keys, plain, &v.Root, keys.Name, false)
}

// fitGroup gives each field of a record a column in a struct, whose path is prefix.
func (d *draft) fitGroup(group *column, record *decoding.Field, prefix string) (t decoding.Target, err error) {
	found, err := d.columnsFor(group, d.trusted(group, record), prefix)
	if err != nil {
		return t, err
	}
	for i, c := range found {
		part, err := d.fitField(group, c, &record.Children[i], prefix)
		if err != nil {
			return t, err
		}
		t.Parts = append(t.Parts, part)
	}
	return t, nil
}

// fitField binds a field to its column c, to a second column for what c does not hold, or to both.
func (d *draft) fitField(group, c *column, f *decoding.Field, prefix string) (t decoding.Target, err error) {
	holds := capacity(c, c.memo.Holds, f, false)
	if holds == everyValue {
		return d.bind(c, c.memo.Holds, f, prefix+c.Name, false)
	}
	if holds == someValues {
		if t, err = d.bind(c, c.memo.Holds, f, prefix+c.Name, false); err != nil {
			return t, err
		}
	}
	clash := conflict{version: d.version, column: prefix + c.Name, has: spellColumn(c), needs: spellField(f), second: c.Name + "_" + suffixOf(f)}
	second := d.secondOf(group, c, f)
	if second == nil {
		met, sought := d.met[clash]
		switch {
		case d.addsColumns && (holds == noValue || met):
			second = d.addSecond(group, c, f)
		case holds == noValue:
			return t, clash
		default:
			if t.Conflict = clash; d.addsColumns && !sought {
				d.unsought = append(d.unsought, clash)
			}
			return t, nil
		}
	}
	other, err := d.bind(second, second.memo.Holds, f, prefix+second.Name, false)
	if holds == noValue {
		return other, err
	}
	t.Other = &other
	return t, err
}

// bind widens a column for a field of which it can hold some values, and gives it columns for the field's parts.
func (d *draft) bind(c *column, holds content, f *decoding.Field, path string, isKey bool) (t decoding.Target, err error) {
	have := c.bare()
	for i, child := range c.children {
		if child.Required && (have.Type != columns.Map || i > 0) {
			return t, mayBeNull(path + "." + child.Name)
		}
	}
	switch c.used = true; have.Type {
	case columns.Group:
		t, err = d.fitGroup(c, f, path+".")
	case columns.List, columns.Map:
		t.Parts = make([]decoding.Target, len(c.children))
		for i := 0; i < len(c.children) && err == nil; i++ {
			child, inner := c.children[i], holds
			if isKey = i < len(c.children)-1; isKey {
				inner = plain
			}
			t.Parts[i], err = d.bind(child, inner, &f.Children[i], path+"."+child.Name, isKey)
		}
	default:
		if t.JSON = holds == jsonText && have.Type == columns.String; t.JSON {
			break
		}
		if wider := widened(have, f); !isKey && (wider.Type != have.Type || wider.Precision != have.Precision) {
			c.Type, d.changed = typeOf(&wider, nil), true
		}
		t.Exact = capacity(c, holds, f, isKey) == someValues
	}
	t.ID = c.ID
	return t, err
}

// newColumn returns an optional column with no name. A struct gets its own columns when it is bound.
func (d *draft) newColumn(f *decoding.Field) *column {
	d.lastID, d.changed = d.lastID+1, true
	c, stored := &column{NestedField: ice.NestedField{ID: d.lastID}}, storedAs(f)
	if f.Type == columns.List || f.Type == columns.Map {
		for i := range f.Children {
			c.children = append(c.children, d.newColumn(&f.Children[i]))
		}
	}
	c.Type = typeOf(&stored, c.fields())
	for i, part := range childrenOf(c.Type) {
		c.children[i].Name, c.children[i].Required = part.Name, part.Required
	}
	return c
}

// insert puts a column after a struct's others, but before Kafka's if those come last.
func (d *draft) insert(group, c *column) {
	at := len(group.children)
	for group == d.root && at > 0 && isKafkas(group.children[at-1].Name) {
		at--
	}
	group.children = slices.Insert(group.children, at, c)
}
