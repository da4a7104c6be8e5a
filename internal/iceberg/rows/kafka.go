package rows

import (
	"fmt"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/storage/columns"
)

// Initial returns the schema of a new table, which has Kafka's columns alone. A catalog may give them other IDs.
func (e *Encoder) Initial() *ice.Schema {
	fields, _ := e.withKafka(nil, new(int))
	return ice.NewSchema(0, fields...)
}

// withKafka adds those of Kafka's columns that a table lacks. Unless it is new they are optional, since its rows have none.
func (e *Encoder) withKafka(fields []ice.NestedField, lastID *int) (_ []ice.NestedField, added bool) {
	isNew := *lastID == 0
	for _, f := range e.layout.TableFields() {
		if named(fields, f.Name) < 0 {
			f.Required = f.Required && isNew
			fields, added = append(fields, numbered(f, lastID)), true
		}
	}
	return fields, added
}

// named returns the place of the column that has a name in any case, or -1.
func named(fields []ice.NestedField, name string) int {
	return slices.IndexFunc(fields, func(f ice.NestedField) bool { return strings.EqualFold(f.Name, name) })
}

// Check says why no records can be written to a table, if none can.
func (e *Encoder) Check(t Table) error {
	if len(t.Schema.IdentifierFieldIDs) > 0 {
		name, _ := t.Schema.FindColumnName(t.Schema.IdentifierFieldIDs[0])
		return fmt.Errorf("column %q is an identifier field, but klease only appends, so its values may repeat; drop the table's identifier fields", name)
	}
	own := t.Schema.Fields()
	for _, want := range e.layout.TableFields() {
		if i := named(own, want.Name); i >= 0 {
			if _, err := kafkaField(want, own[i]); err != nil {
				return err
			}
			own = slices.Delete(own, i, i+1)
		}
	}
	for _, f := range own {
		if f.Required {
			return mayBeNull(f.Name)
		}
	}
	return nil
}

func mayBeNull(name string) error {
	return fmt.Errorf("column %q is required, but a row may have no value for it; make it optional, with ALTER COLUMN and DROP NOT NULL", name)
}

// kafkaFields returns Kafka's columns as a table's files have them.
func (e *Encoder) kafkaFields(have []ice.NestedField) ([]columns.Field, error) {
	fields := e.layout.TableFields()
	for i, want := range fields {
		at := named(have, want.Name)
		if at < 0 {
			return nil, fmt.Errorf("the table has no column %q", want.Name)
		}
		var err error
		if fields[i], err = kafkaField(want, have[at]); err != nil {
			return nil, err
		}
	}
	return fields, nil
}

// kafkaField returns the file's field for one of Kafka's columns, if the table's can take what klease has for it.
func kafkaField(want columns.Field, have ice.NestedField) (columns.Field, error) {
	if have.Required && !want.Required {
		return want, mayBeNull(have.Name)
	}
	f, err := FieldOf(have)
	if err != nil || !takes(f, want) {
		return want, fmt.Errorf("column %q is %s, and klease needs %s; rename or drop the column, and klease adds its own",
			have.Name, spell(have.Type), spell(numbered(want, new(int)).Type))
	}
	return f, nil
}

func takes(have, want columns.Field) bool {
	return (have.Type == want.Type || have.Type == columns.Int64 && want.Type == columns.Int32) &&
		have.Local == want.Local && (want.Required || !have.Required) &&
		slices.EqualFunc(have.Children, want.Children, func(h, w columns.Field) bool {
			return takes(h, w) && (want.Type != columns.Group || strings.EqualFold(h.Name, w.Name))
		})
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
