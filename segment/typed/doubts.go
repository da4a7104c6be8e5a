package typed

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/klease-io/klease/internal/storage/columns"
)

// A doubt is a sign that a field is stored which should not be, or under the wrong name.
type doubt struct{ topic, message, about string }

func (f *Format) warnOnce(topic, message string, about ...slog.Attr) {
	if _, told := f.doubts.LoadOrStore(doubt{topic, message, fmt.Sprint(about)}, true); !told {
		f.cfg.Logger.LogAttrs(context.Background(), slog.LevelWarn, message, append([]slog.Attr{slog.String("topic", topic)}, about...)...)
	}
}

// warnOfDoubts is called for a segment that has been written.
func (f *Format) warnOfDoubts(w *writer) {
	if w.values.guessed {
		f.warnOnce(w.topic, "records fit two Protobuf messages that are nested beside a map; they are taken as Java's serializer counts, which is wrong for Go's, Python's and .NET's")
	}
	for _, o := range f.omissions {
		if o.isFor(w.topic) && w.values.fitted && !w.values.erased[o] && (w.keys == nil || !w.keys.erased[o]) {
			f.warnOnce(w.topic, "no record of a segment had a field that is to be omitted; is its path right?", slog.String("field", o.path))
		}
		name := o.path[strings.LastIndexByte(o.path, '.')+1:]
		for _, field := range w.fields {
			for _, path := range namesakes(field, field.Name, name) {
				f.warnOnce(w.topic, "a field is stored that has the name of one that is omitted; should it be omitted too?", slog.String("field", path))
			}
		}
	}
}

// namesakes returns the paths of the fields at or under f that have the name.
func namesakes(f columns.Field, path, name string) (found []string) {
	if strings.EqualFold(f.Name, name) {
		return []string{path}
	}
	for _, child := range f.Children {
		if f.Type == columns.Group {
			found = append(found, namesakes(child, path+"."+child.Name, name)...)
		} else {
			child.Name = ""
			found = append(found, namesakes(child, path, name)...)
		}
	}
	return found
}
