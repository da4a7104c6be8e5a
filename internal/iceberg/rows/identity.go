package rows

import (
	"cmp"
	"slices"
	"strings"

	"github.com/klease-io/klease/internal/storage/decoding"
)

// A matching finds, for each field of one record, the column of a struct that earlier versions of the field have used.
type matching struct {
	fields   []decoding.Field
	schemaID int32 // or 0
	message  int   // the record's place in the memory, if it is Protobuf's

	found []*column // by field
	taken map[*column]bool

	byName, byFormer map[string][]*column
	byNumber         map[int]*column
	unknown          []*column // that no field is known to have used
}

func (d *draft) match(group *column, record *decoding.Field) *matching {
	m := &matching{
		fields: record.Children, schemaID: d.version.ID, message: -1, found: make([]*column, len(record.Children)),
		taken: map[*column]bool{}, byName: map[string][]*column{}, byFormer: map[string][]*column{}, byNumber: map[int]*column{},
	}
	if record.Message != "" && len(record.Children) > 0 {
		m.message = d.memory.message(record.Message)
	}
	for _, c := range group.children {
		switch {
		case group == d.root && isKafkas(c.Name):
		case c.memo == nil:
			m.unknown = append(m.unknown, c)
		case c.memo.Of != 0:
		case c.memo.Numbers[m.message] != 0: // In this message only its number leads to it, whatever the names.
			m.byNumber[c.memo.Numbers[m.message]] = c
		default:
			m.byName[c.memo.Name] = append(m.byName[c.memo.Name], c)
			for name := range c.memo.Was {
				m.byFormer[name] = append(m.byFormer[name], c)
			}
		}
	}
	// The surest signs come first, since a name may have gone from one field to another.
	for _, rule := range []func(*decoding.Field) *column{m.sameNumber, m.knownRename, m.beforeRename, m.newRename, m.sameName, m.formerName} {
		m.apply(rule)
	}
	m.adopt(group == d.root)
	return m
}

func (m *matching) apply(rule func(*decoding.Field) *column) {
	for i := range m.fields {
		if m.found[i] != nil {
			continue
		}
		if c := rule(&m.fields[i]); c != nil && !m.taken[c] {
			m.found[i], m.taken[c] = c, true
		}
	}
}

// free returns the newest of some columns that no field has taken and that passes a test, or nil.
func (m *matching) free(among []*column, passes func(*memo) bool) *column {
	for _, c := range slices.Backward(among) {
		if !m.taken[c] && (passes == nil || passes(c.memo)) {
			return c
		}
	}
	return nil
}

func (m *matching) sameNumber(f *decoding.Field) *column { return m.byNumber[f.Number] }

// knownRename is for a field whose name and alias are both the column's.
func (m *matching) knownRename(f *decoding.Field) *column {
	return m.free(m.byName[f.Name], func(c *memo) bool {
		return slices.ContainsFunc(f.Aliases, func(alias string) bool { _, was := c.Was[alias]; return was })
	})
}

// beforeRename is for a schema from before a column's field gave up the name. Of several, it is the first that did so after the schema.
func (m *matching) beforeRename(f *decoding.Field) (found *column) {
	for _, c := range m.byFormer[f.Name] {
		until := c.memo.Was[f.Name].Until
		earlier := m.schemaID < until || until == 0
		if earlier && !m.taken[c] && f.Number == 0 && !m.hasLaterName(c.memo, f.Name) && (found == nil || until < found.memo.Was[f.Name].Until) {
			found = c
		}
	}
	return found
}

// hasLaterName reports whether another field of the record has a better claim to a column than the one with this former name.
func (m *matching) hasLaterName(c *memo, name string) bool {
	until := c.Was[name].Until
	return slices.ContainsFunc(m.fields, func(f decoding.Field) bool {
		if f.Name == c.Name {
			return m.schemaID == 0 || until == 0
		}
		_, was := c.Was[f.Name]
		return was && slices.Contains(f.Aliases, name)
	})
}

// newRename is for a field whose alias names a column, unless its own name does too and no other field's alias claims that one.
func (m *matching) newRename(f *decoding.Field) *column {
	if len(f.Aliases) == 0 || m.sameName(f) != nil &&
		!slices.ContainsFunc(m.fields, func(other decoding.Field) bool { return other.Name != f.Name && slices.Contains(other.Aliases, f.Name) }) {
		return nil
	}
	for _, alias := range f.Aliases {
		if c := m.free(m.byName[alias], nil); c != nil {
			return c
		}
	}
	return nil
}

func (m *matching) sameName(f *decoding.Field) *column { return m.free(m.byName[f.Name], nil) }

// formerName is the last resort: the field's name or an alias is one that a column's field once had.
func (m *matching) formerName(f *decoding.Field) *column {
	if f.Number != 0 {
		return nil
	}
	c := m.free(m.byFormer[f.Name], func(c *memo) bool { return !c.Was[f.Name].Freed || m.schemaID < c.Was[f.Name].Until })
	for _, alias := range f.Aliases {
		c = cmp.Or(c, m.free(m.byFormer[alias], nil))
	}
	return c
}

// adopt gives the remaining fields those columns that someone else has made, or that have been forgotten, by their names.
func (m *matching) adopt(top bool) {
	if len(m.unknown) == 0 || !slices.Contains(m.found, nil) {
		return
	}
	exact, folded := map[string]*column{}, map[string]*column{}
	for _, c := range m.unknown {
		exact[c.Name], folded[strings.ToLower(c.Name)] = c, c
	}
	var wanted []string
	for _, f := range m.fields {
		wanted = append(wanted, f.Name)
	}
	names := map[string]string{}
	for i, name := range freeNames(wanted, map[string]bool{}, top) {
		names[wanted[i]] = name
	}
	m.apply(func(f *decoding.Field) *column { return exact[f.Name] })
	m.apply(func(f *decoding.Field) *column { return exact[names[f.Name]] })
	m.apply(func(f *decoding.Field) *column { return folded[strings.ToLower(names[f.Name])] })
	m.apply(func(f *decoding.Field) (c *column) {
		for _, alias := range f.Aliases {
			c = cmp.Or(c, folded[strings.ToLower(alias)])
		}
		return c
	})
}
