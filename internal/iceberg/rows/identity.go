package rows

import (
	"cmp"
	"slices"
	"strings"

	"github.com/klease-io/klease/internal/storage/decoding"
)

// A matching finds, for each field of one record, the column of a struct that other versions of the field use.
// A name may go from one field to another, so it counts as of the record's rank.
type matching struct {
	fields  []decoding.Field
	rank    rank
	message int // the record's place in the memory, if it is Protobuf's
	record  int // its number there, if it is Avro's

	found   []*column // by field
	taken   map[*column]bool
	aliased map[*column]bool // it was found by an alias, so the field's name is new to it

	claims   map[string][]claim // by name
	byNumber map[int]*column
	unknown  []*column // that no field is known to have used

	names, aliases map[string]bool // of the fields
}

// A claim is a column's to a name.
type claim struct {
	span
	column *column
}

func (d *draft) match(group *column, record *decoding.Field) *matching {
	m := &matching{
		fields: record.Children, rank: d.rank, message: -1, record: d.memory.record(record.Names), found: make([]*column, len(record.Children)),
		taken: map[*column]bool{}, aliased: map[*column]bool{}, claims: map[string][]claim{}, byNumber: map[int]*column{},
		names: map[string]bool{}, aliases: map[string]bool{},
	}
	if record.Message != "" && len(record.Children) > 0 {
		m.message = d.memory.message(record.Message)
	}
	for _, f := range m.fields {
		m.names[f.Name] = true
		for _, alias := range f.Aliases {
			m.aliases[alias] = m.aliases[alias] || alias != f.Name
		}
	}
	for _, c := range group.children {
		switch {
		case group == d.root && isKafkas(c.Name):
		case c.memo == nil:
			m.unknown = append(m.unknown, c)
		case c.memo.Of != 0:
		case c.memo.Numbers[m.message] != 0: // In this message only its number leads to it, whatever the names.
			m.byNumber[c.memo.Numbers[m.message]] = c
		case c.memo.isAnothers(m.record):
			m.claims[c.memo.Name] = append(m.claims[c.memo.Name], claim{span{Name: c.memo.Name, From: c.memo.Since}, c})
		default:
			for _, s := range c.memo.spans() {
				m.claims[s.Name] = append(m.claims[s.Name], claim{s, c})
			}
		}
	}
	for _, rule := range []func(*decoding.Field) *column{m.sameNumber, m.alreadyRenamed, m.renamed, m.sameName, m.nearName, m.nearAlias} {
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

// holder returns the claim that was the last to begin by the record's rank, if it has not ended. Its column is nil if there is none.
func (m *matching) holder(name string) (last claim) {
	for _, c := range m.claims[name] {
		if c.From <= m.rank && (last.column == nil || c.From > last.From || c.From == last.From && !last.covers(m.rank)) {
			last = c
		}
	}
	if !last.covers(m.rank) {
		return claim{}
	}
	return last
}

// next returns the free column that is the first to have a name after the record's rank, and is known by no other at that rank. It may be nil.
func (m *matching) next(name string) *column {
	var first claim
	for _, c := range m.claims[name] {
		if c.From > m.rank && !m.taken[c.column] && (first.column == nil || c.From < first.From) &&
			!slices.ContainsFunc(c.column.memo.Was, func(s span) bool { return s.From > 0 && s.From <= m.rank }) {
			first = c
		}
	}
	return first.column
}

func (m *matching) sameNumber(f *decoding.Field) *column { return m.byNumber[f.Number] }

// alreadyRenamed is for a schema that has been seen before, or that only keeps the alias of an earlier one.
func (m *matching) alreadyRenamed(f *decoding.Field) *column {
	if own := m.holder(f.Name); own.column != nil && (own.From == m.rank || slices.ContainsFunc(f.Aliases, own.column.memo.had)) {
		return own.column
	}
	return nil
}

// renamed is for a field whose alias names a column. If its own name does too, that column must be another field's:
// one that this schema renames, or has no more.
func (m *matching) renamed(f *decoding.Field) (found *column) {
	owned := m.holder(f.Name).column != nil
	if len(f.Aliases) == 0 || !owned && m.next(f.Name) != nil {
		return nil
	}
	for _, alias := range f.Aliases {
		c, kept := m.holder(alias).column, m.names[alias]
		if c != nil && !m.taken[c] && c.memo.followsAliasOf(m.record) && (!kept || found == nil && (!owned || m.aliases[f.Name])) {
			found = c
		}
	}
	m.aliased[found] = true
	return found
}

func (m *matching) sameName(f *decoding.Field) *column { return m.holder(f.Name).column }

// near is for a schema that is older than those seen so far. It may also have been registered after the one
// that renames its field, if the old name is known only as an alias.
func (m *matching) near(name string) *column {
	found := m.next(name)
	for _, c := range m.claims[name] {
		if found == nil && c.From == 0 && !m.taken[c.column] {
			found = c.column
		}
	}
	return found
}

func (m *matching) nearName(f *decoding.Field) *column { return m.near(f.Name) }

func (m *matching) nearAlias(f *decoding.Field) *column {
	for _, alias := range f.Aliases {
		if c := m.near(alias); c != nil && c.memo.followsAliasOf(m.record) {
			m.aliased[c] = true
			return c
		}
	}
	return nil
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
