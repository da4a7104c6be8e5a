package infer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-faster/jx"
)

// types returns JSON Schema's names for what was seen, apart from null.
func (s *shape) types() (names []string) {
	for kind, name := range map[kinds]string{boolean: "boolean", integer: "integer", number: "number", anyText: "string", array: "array", object: "object"} {
		if s.seen&kind != 0 && (kind != integer || s.seen&number == 0) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Schema returns the JSON Schema, and a warning for each field that it leaves untyped.
func (d *Draft) Schema() (schema []byte, warnings []string) {
	var w writer
	w.out.SetIdent(2)
	w.out.Obj(func(out *jx.Encoder) {
		out.FieldStart("$schema")
		out.Str("https://json-schema.org/draft/2020-12/schema")
		w.keywords(&d.root, "")
	})
	return append(w.out.Bytes(), '\n'), w.warnings
}

type writer struct {
	out      jx.Encoder
	warnings []string
}

func (w *writer) schema(name string, s *shape, path string) {
	w.out.FieldStart(name)
	w.out.Obj(func(*jx.Encoder) { w.keywords(s, path) })
}

func (w *writer) keywords(s *shape, path string) {
	types := s.types()
	switch {
	case s.seen&tooDeep != 0:
		w.untyped(path, "is nested too deep")
		return
	case len(types) == 0:
		w.untyped(path, "is always null")
		return
	case len(types) > 1:
		w.untyped(path, "has mixed types ("+strings.Join(types, ", ")+")")
		return
	}
	if w.out.FieldStart("type"); s.seen&null == 0 {
		w.out.Str(types[0])
	} else {
		w.out.RawStr(`["` + types[0] + `", "null"]`)
	}
	if format, ok := map[kinds]string{dateTime: "date-time", date: "date"}[s.seen&anyText]; ok {
		w.out.FieldStart("format")
		w.out.Str(format)
	}
	switch {
	case s.items != nil:
		w.schema("items", s.items, path+"[]")
	case s.values != nil:
		w.schema("additionalProperties", s.values, path+".*")
	case len(s.names) > 0:
		w.out.FieldStart("properties")
		w.out.Obj(func(*jx.Encoder) {
			for _, name := range s.names {
				w.schema(name, s.fields[name], path+"."+name)
			}
		})
	}
}

func (w *writer) untyped(path, why string) {
	what := "the value"
	if path != "" {
		what = fmt.Sprintf("field %q", strings.TrimPrefix(path, "."))
	}
	w.warnings = append(w.warnings, what+" "+why+" in the sample, so it is left untyped, and its column is JSON text")
	w.out.FieldStart("$comment")
	w.out.Str("Untyped: it " + why + " in the sample.")
}
