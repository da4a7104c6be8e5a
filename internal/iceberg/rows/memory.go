package rows

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
)

const (
	// memoryProperty says which field each column is for. Without it, fields go by the columns' names.
	memoryProperty = "klease.fields"
	memoryVersion  = 1

	maxMemory = 1 << 20 // bytes
)

// A memory is the value of memoryProperty. Every commit copies it, so its names are short.
type memory struct {
	Version  int             `json:"version"`
	Messages []string        `json:"messages,omitempty"` // the full names of Protobuf messages
	Ranks    map[string]rank `json:"ranks,omitempty"`    // of the schemas that have no ID, by their digests
	Columns  map[int]*memo   `json:"columns"`            // by ID

	Renumbered []string       `json:"renumbered,omitempty"` // the messages whose fields go by their names
	Records    map[string]int `json:"records,omitempty"`    // numbers Avro's records from 1, by each of their names
}

// A memo says what a struct's column is for.
type memo struct {
	Name  string `json:"n"`           // its field's newest
	Since rank   `json:"s,omitempty"` // of a schema with that name: the first that was seen or, for Protobuf, the highest
	Given string `json:"g,omitempty"` // the name that klease gave the column, if not Name. Any other is the user's, and stays.

	Numbers map[int]int `json:"p,omitempty"` // its Protobuf field's, by the message's place in Messages
	Was     []span      `json:"w,omitempty"` // the other names that its Avro field has had

	// A topic may have several kinds of Avro record. What one says of its field's names is not true of another's.
	Record int  `json:"r,omitempty"` // the first that had the column. Was is of this one's field.
	Shared bool `json:"x,omitempty"` // another has it too, so no alias can rename it

	Holds content `json:"h,omitempty"`

	// Of is the ID of another column, if this one takes the values of that one's field which it does not hold. Name is then their type.
	Of int `json:"o,omitempty"`
}

// A span is a name that a field has in the schemas from one rank up to another.
type span struct {
	Name  string `json:"n"`
	From  rank   `json:"s,omitempty"` // 0 if it is known only as an alias
	Until rank   `json:"u"`           // 0 for the present name
}

func (s span) covers(r rank) bool { return s.From <= r && (s.Until == 0 || r < s.Until) }

func (c *memo) spans() []span { return append(slices.Clip(c.Was), span{Name: c.Name, From: c.Since}) }

// isAnothers reports whether a different Avro record had the column first.
func (c *memo) isAnothers(record int) bool { return record != 0 && c.Record != 0 && c.Record != record }

// followsAliasOf reports whether a record's alias may lead to the column, which no other record's field must be in.
func (c *memo) followsAliasOf(record int) bool { return !c.Shared && !c.isAnothers(record) }

func (c *memo) had(name string) bool {
	return slices.ContainsFunc(c.Was, func(s span) bool { return s.Name == name })
}

// A content tells apart what a table's types do not. In a list or a map it is that of the values.
type content string

const (
	plain     content = ""
	jsonText  content = "json" // in a string
	timeOfDay content = "time" // in a long
)

// recall reads a table's memory. It is empty if it has none, or one that was copied from another table.
func recall(t Table) (*memory, error) {
	m, empty := new(memory), &memory{Version: memoryVersion}
	text := t.Properties[memoryProperty]
	if text == "" {
		return empty, nil
	}
	err := json.Unmarshal([]byte(text), m)
	switch {
	case m.Version > memoryVersion:
		return nil, fmt.Errorf("the table's property %s is of version %d, and this klease knows only %d; upgrade klease", memoryProperty, m.Version, memoryVersion)
	case err != nil || m.Version < 1:
		return nil, fmt.Errorf("the table's property %s is damaged; restore it, or unset it and fields go by the columns' names", memoryProperty)
	}
	if m.isForeign(t) {
		return empty, nil
	}
	return m, nil
}

// isForeign reports whether a memory's IDs cannot be this table's. A copy of a table gets new IDs, and may keep its properties.
func (m *memory) isForeign(t Table) bool {
	for id := range m.Columns {
		path, _ := t.Schema.FindColumnName(id)
		if _, isKafkas := kafkaColumns[path]; id > t.LastID || isKafkas {
			return true
		}
	}
	return false
}

// text returns the property's value for a schema. It leaves out the columns that have been dropped.
func (m *memory) text(root *column) (string, error) {
	kept := memory{Version: memoryVersion, Messages: m.Messages, Ranks: m.Ranks, Columns: map[int]*memo{}, Renumbered: m.Renumbered, Records: m.Records}
	for c := range root.all {
		if c.memo != nil {
			kept.Columns[c.ID] = c.memo
		}
	}
	if len(kept.Columns) == 0 && len(m.Columns) == 0 {
		return "", nil
	}
	text, err := json.Marshal(kept)
	if len(text) > maxMemory {
		return "", fmt.Errorf("the names and aliases of the table's fields take %d bytes, over the limit of %d; drop some columns, or leave fields out with --omit", len(text), maxMemory)
	}
	return string(text), err
}

// message returns the place of a Protobuf message's name, which it adds if it is new.
func (m *memory) message(name string) int {
	if i := slices.Index(m.Messages, name); i >= 0 {
		return i
	}
	m.Messages = append(m.Messages, name)
	return len(m.Messages) - 1
}

// record returns the number of the Avro record that has some names, and adds those that are new. It returns 0 for no names.
func (m *memory) record(names []string) (number int) {
	for _, name := range names {
		number = cmp.Or(number, m.Records[name])
	}
	for _, name := range names {
		if m.Records == nil {
			m.Records = map[string]int{}
		}
		number = cmp.Or(number, len(m.Records)+1)
		m.Records[name] = cmp.Or(m.Records[name], number)
	}
	return number
}
