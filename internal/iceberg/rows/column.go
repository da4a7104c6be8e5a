package rows

import (
	"fmt"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/storage/columns"
)

// A column is a part of a table's schema, in a form that can be changed.
type column struct {
	ice.NestedField // The parts of a nested Type are out of date: children has them.

	children []*column
	memo     *memo // nil if no field is known to have used it
	used     bool  // by the segment, so its files have it
}

func columnOf(n ice.NestedField) *column {
	c := &column{NestedField: n}
	for _, child := range childrenOf(n.Type) {
		c.children = append(c.children, columnOf(child))
	}
	return c
}

// bare returns the column's type, without its children. Its Type is 0 if klease does not write it.
func (c *column) bare() columns.Field {
	f, _ := bare(c.NestedField)
	return f
}

// nested returns the column as a schema has it.
func (c *column) nested() ice.NestedField {
	n := c.NestedField
	if len(c.children) > 0 {
		n.Type = typeOf(new(c.bare()), c.fields())
	}
	return n
}

func (c *column) fields() (fields []ice.NestedField) {
	for _, child := range c.children {
		fields = append(fields, child.nested())
	}
	return fields
}

// child returns the one that has a name in any case, or nil.
func (c *column) child(name string) *column {
	for _, child := range c.children {
		if strings.EqualFold(child.Name, name) {
			return child
		}
	}
	return nil
}

// all yields the columns under c, each before its own.
func (c *column) all(yield func(*column) bool) { c.walk(yield) }

func (c *column) walk(yield func(*column) bool) bool {
	return !slices.ContainsFunc(c.children, func(child *column) bool { return !yield(child) || !child.walk(yield) })
}

func (c *column) leaves() (n int) {
	for part := range c.all {
		if len(part.children) == 0 {
			n++
		}
	}
	return n
}

// fileFields returns the columns that the segment uses, but for Kafka's. Readers take any other for null.
func (d *draft) fileFields() ([]columns.Field, error) {
	fields, err := d.root.usedFields()
	if i := slices.IndexFunc(fields, func(f columns.Field) bool { return isKafkas(f.Name) }); i >= 0 { // The keys' group comes last.
		fields = slices.Concat(fields[:i], fields[i+1:], fields[i:i+1])
	}
	return fields, err
}

func (c *column) usedFields() (fields []columns.Field, err error) {
	for _, child := range c.children {
		if !child.used {
			continue
		}
		f := child.bare()
		if f.Children, err = child.usedFields(); err == nil && f.Type == columns.Group && len(f.Children) == 0 {
			f.Children, err = child.anyField()
		}
		if err != nil {
			return nil, err
		}
		fields = append(fields, f)
	}
	return fields, nil
}

// anyField is for a struct whose record has no fields. A file can say that it is not null only through some column under it.
func (c *column) anyField() ([]columns.Field, error) {
	for _, child := range c.children {
		if f, err := FieldOf(child.nested()); err == nil {
			return []columns.Field{f}, nil
		}
	}
	return nil, fmt.Errorf("column %q has no field of a type that klease writes; drop it", c.Name)
}
