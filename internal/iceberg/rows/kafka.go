package rows

import (
	"fmt"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/recordfile"
)

// Initial returns the schema of a new table, which has Kafka's columns alone. A catalog may give them other IDs.
func (e *Encoder) Initial() *ice.Schema {
	var fields []ice.NestedField
	lastID := 0
	for _, f := range e.layout(len(e.cfg.Typed.Omit) > 0).TableFields() {
		fields = append(fields, numbered(f, &lastID))
	}
	return ice.NewSchema(0, fields...)
}

// layout returns which of Kafka's columns are written for a topic.
func (e *Encoder) layout(omits bool) recordfile.Layout {
	switch {
	case omits:
		return recordfile.TypedOmit
	case e.format == nil || e.cfg.KeepRaw:
		return recordfile.Typed
	}
	return recordfile.TypedDropRaw
}

// kafkaColumns are those of every layout, by their names. A table has more than one layout's if its flags have changed.
var kafkaColumns = func() map[string]columns.Field {
	all := map[string]columns.Field{}
	for _, f := range slices.Concat(recordfile.TypedDropRaw.TableFields(), recordfile.TypedOmit.TableFields()) {
		all[f.Name] = f
	}
	return all
}()

// isKafkas reports whether a column at the top level is one that no field of a value can have.
func isKafkas(name string) bool {
	_, ok := kafkaColumns[strings.ToLower(name)]
	return ok || strings.EqualFold(name, recordfile.KeyFields)
}

// Check says why no records can be written to a table, if none can.
func (e *Encoder) Check(t Table) error {
	if len(t.Schema.IdentifierFieldIDs) > 0 {
		name, _ := t.Schema.FindColumnName(t.Schema.IdentifierFieldIDs[0])
		return fmt.Errorf("column %q is an identifier field, but klease only appends, so its values may repeat; drop the table's identifier fields", name)
	}
	for _, have := range t.Schema.Fields() {
		if want, ok := kafkaColumns[strings.ToLower(have.Name)]; ok {
			if _, err := kafkaField(want, have); err != nil {
				return err
			}
		} else if have.Required {
			return mayBeNull(have.Name)
		}
	}
	_, err := recall(t)
	return err
}

func mayBeNull(name string) error {
	return fmt.Errorf("column %q is required, but a row may have no value for it; make it optional, with ALTER COLUMN and DROP NOT NULL", name)
}

// fitKafka returns a layout's columns as the table's files have them. Those that it adds are optional, since older rows have none.
func (d *draft) fitKafka(layout recordfile.Layout) (fields []columns.Field, _ error) {
	for _, want := range layout.TableFields() {
		c := d.root.child(want.Name)
		if c == nil {
			want.Required = false
			c, d.changed = columnOf(numbered(want, &d.lastID)), true
			d.root.children = append(d.root.children, c)
		}
		f, err := kafkaField(want, c.NestedField)
		if err != nil {
			return nil, err
		}
		fields = append(fields, f)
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
