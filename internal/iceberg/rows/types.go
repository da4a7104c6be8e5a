package rows

import (
	"fmt"
	"strings"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/storage/columns"
)

// primitives are the types with no parameters that klease can write.
var primitives = []struct {
	table ice.Type
	file  columns.Type
	local bool
}{
	{ice.BooleanType{}, columns.Bool, false},
	{ice.Int32Type{}, columns.Int32, false},
	{ice.Int64Type{}, columns.Int64, false},
	{ice.Float32Type{}, columns.Float, false},
	{ice.Float64Type{}, columns.Double, false},
	{ice.DateType{}, columns.Date, false},
	{ice.TimeType{}, columns.TimeMicros, true},
	{ice.TimestampType{}, columns.TimestampMicros, true},
	{ice.TimestampTzType{}, columns.TimestampMicros, false},
	{ice.StringType{}, columns.String, false},
	{ice.BinaryType{}, columns.Bytes, false},
	{ice.UUIDType{}, columns.UUID, false},
}

// FieldOf returns a table's column as klease writes it into a file. It fails if some part has a type that klease does not write.
func FieldOf(n ice.NestedField) (columns.Field, error) {
	f, ok := bare(n)
	if !ok {
		return f, fmt.Errorf("column %q is of type %s, which klease does not write", n.Name, n.Type)
	}
	for _, child := range childrenOf(n.Type) {
		c, err := FieldOf(child)
		if err != nil {
			return f, fmt.Errorf("in %q: %w", n.Name, err)
		}
		f.Children = append(f.Children, c)
	}
	return f, nil
}

// bare is FieldOf without the children.
func bare(n ice.NestedField) (_ columns.Field, ok bool) {
	f := columns.Field{Name: n.Name, ID: n.ID, Required: n.Required}
	switch t := n.Type.(type) {
	case *ice.StructType:
		f.Type = columns.Group
	case *ice.ListType:
		f.Type = columns.List
	case *ice.MapType:
		f.Type = columns.Map
	case ice.DecimalType:
		switch f.Precision, f.Scale = t.Precision(), t.Scale(); { // The specification gives each precision its layout.
		case f.Precision <= 9:
			f.Type = columns.Decimal32
		case f.Precision <= 18:
			f.Type = columns.Decimal64
		default:
			f.Type = columns.Decimal
		}
	default:
		for _, p := range primitives {
			if p.table.Equals(t) {
				f.Type, f.Local = p.file, p.local
			}
		}
	}
	return f, f.Type != 0
}

// childrenOf returns a struct's fields, a list's element, or a map's key and value.
func childrenOf(t ice.Type) []ice.NestedField {
	if nested, ok := t.(ice.NestedType); ok {
		return nested.Fields()
	}
	return nil
}

// typeOf returns the type of a field that has these children.
func typeOf(f *columns.Field, children []ice.NestedField) ice.Type {
	switch {
	case f.Type == columns.Group:
		return &ice.StructType{FieldList: children}
	case f.Type == columns.List:
		return &ice.ListType{ElementID: children[0].ID, Element: children[0].Type, ElementRequired: children[0].Required}
	case f.Type == columns.Map:
		key, value := children[0], children[1]
		return &ice.MapType{KeyID: key.ID, KeyType: key.Type, ValueID: value.ID, ValueType: value.Type, ValueRequired: value.Required}
	case f.Type.IsDecimal():
		return ice.DecimalTypeOf(f.Precision, f.Scale)
	}
	for _, p := range primitives {
		if p.file == f.Type && p.local == f.Local {
			return p.table
		}
	}
	return nil
}

// numbered returns a new column for f, whose IDs follow lastID.
func numbered(f columns.Field, lastID *int) ice.NestedField {
	*lastID++
	n := ice.NestedField{ID: *lastID, Name: f.Name, Required: f.Required}
	var children []ice.NestedField
	for _, child := range f.Children {
		children = append(children, numbered(child, lastID))
	}
	n.Type = typeOf(&f, children)
	return n
}

// spell returns a type as people write it, without IDs. Of a large struct it gives only the start.
func spell(t ice.Type) string {
	const most = 4
	children := childrenOf(t)
	if len(children) == 0 {
		return strings.ReplaceAll(t.String(), " ", "")
	}
	var parts []string
	for _, child := range children[:min(len(children), most)] {
		part := spell(child.Type)
		if _, ok := t.(*ice.StructType); ok {
			part = child.Name + ": " + part
		}
		parts = append(parts, part)
	}
	if len(children) > most {
		parts = append(parts, "…")
	}
	return t.Type() + "<" + strings.Join(parts, ", ") + ">"
}
