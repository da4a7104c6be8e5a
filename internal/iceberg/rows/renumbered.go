package rows

import (
	"slices"
	"strings"

	"github.com/klease-io/klease/internal/storage/decoding"
)

// Kafka Connect's converter numbers a Protobuf message's fields by their places. When a database's column is dropped or inserted,
// each later field gets its neighbour's number, and going by numbers would put its values into that neighbour's column.
// This file tells such messages from those whose numbers last. Their fields go by their names.

// isConnects reports whether a whole value or key is a message that Connect names, or Debezium.
func isConnects(root *decoding.Field) bool {
	has := func(name string) bool {
		return slices.ContainsFunc(root.Children, func(f decoding.Field) bool { return f.Name == name })
	}
	parts := strings.Split(root.Message, ".")
	name, ofTable := parts[len(parts)-1], len(parts) > 3 // Debezium's package is PREFIX.SCHEMA.TABLE.
	return isNumberedByPlace(root) &&
		(name == "ConnectDefault1" || ofTable && (name == "Value" || name == "Key") || name == "Envelope" && has("op") && (has("after") || has("source")))
}

func isNumberedByPlace(record *decoding.Field) bool {
	return !slices.ContainsFunc(record.Children, func(f decoding.Field) bool { return f.Number != f.Place+1 })
}

// hasClosedUp reports whether a newer version of a message keeps its names in their order, and gives some of them lower numbers.
// One such name beside a new one is not enough: that is also how two renames look, if the first takes the name that the second frees.
func (d *draft) hasClosedUp(group *column, record *decoding.Field) bool {
	message := slices.Index(d.memory.Messages, record.Message)
	if message < 0 || !isNumberedByPlace(record) {
		return false
	}
	known := map[string]*memo{}
	for _, c := range group.children {
		if c.memo != nil && c.memo.Numbers[message] != 0 {
			known[c.memo.Name] = c.memo
		}
	}
	var previous, lowered, added int
	for _, f := range record.Children {
		c := known[f.Name]
		if c == nil {
			added++
			continue
		}
		was := c.Numbers[message]
		if was < max(previous, f.Number) {
			return false
		}
		if previous = was; f.Number < was && d.rank > c.Since {
			lowered++
		}
	}
	return lowered > min(added, 1)
}

// trusted returns a record without its numbers, if they do not last. The table remembers a message that has shown so.
func (d *draft) trusted(group *column, record *decoding.Field) *decoding.Field {
	switch {
	case record.Message == "":
		return record
	case d.ofConnect || slices.Contains(d.memory.Renumbered, record.Message):
	case d.hasClosedUp(group, record):
		d.memory.Renumbered, d.changed = append(d.memory.Renumbered, record.Message), true
	default:
		return record
	}
	named := *record
	named.Message, named.Children = "", slices.Clone(record.Children)
	for i := range named.Children {
		named.Children[i].Number = 0
	}
	return &named
}
