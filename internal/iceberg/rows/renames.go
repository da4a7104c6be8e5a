package rows

import (
	"slices"
	"strings"

	"github.com/klease-io/klease/internal/storage/decoding"
)

// columnsFor returns the column of each field of a record. It adds those that the struct lacks, and renames those whose fields have been.
func (d *draft) columnsFor(group *column, record *decoding.Field) []*column {
	m := d.match(group, record)
	var unnamed []*column
	var wanted []string
	for i, c := range m.found {
		f := &record.Children[i]
		switch {
		case c == nil:
			c = d.newColumn(f)
			c.memo, m.found[i] = &memo{Name: f.Name, Since: m.schemaID, Holds: contentOf(f)}, c
			d.insert(group, c)
			unnamed, wanted = append(unnamed, c), append(wanted, f.Name)
		case c.memo == nil:
			c.memo, d.changed = &memo{Name: f.Name, Since: m.schemaID, Holds: contentIn(c, f)}, true
			if slices.ContainsFunc(f.Aliases, func(alias string) bool { return strings.EqualFold(alias, c.Name) }) && !strings.EqualFold(f.Name, c.Name) {
				unnamed, wanted = append(unnamed, c), append(wanted, f.Name)
			}
			c.give(c.Name)
		case c.memo.isRenamedBy(f, m.schemaID):
			ours, name := c.hasGivenName(), c.memo.Name
			if c.memo.rename(f.Name, m.schemaID); ours {
				unnamed, wanted = append(unnamed, c), append(wanted, f.Name)
			} else if c.memo.Given == "" {
				c.memo.Given = name
			}
			d.changed = true
		}
		if c.memo.note(f, m.schemaID, m.message) {
			d.changed = true
		}
	}
	if d.name(group, unnamed, wanted); len(unnamed) > 0 {
		d.renameSeconds(group, unnamed)
	}
	return m.found
}

// isRenamedBy reports whether a field that belongs to the column has a newer name for it.
// A name that it has had comes back only with a higher schema ID, so old producers do not undo a rename.
func (c *memo) isRenamedBy(f *decoding.Field, schemaID int32) bool {
	_, was := c.Was[f.Name]
	ordered := schemaID > 0 && c.Since > 0
	switch {
	case f.Name == c.Name:
		return false
	case f.Number != 0 && len(c.Numbers) > 1: // Another message has it too, under its present name.
		return false
	case f.Number != 0 && ordered:
		return schemaID > c.Since
	case f.Number != 0:
		return !was
	case slices.Contains(f.Aliases, c.Name):
		return !was || ordered && schemaID > c.Since
	}
	return !was && schemaID >= c.Since // It shares an older name with the column.
}

func (c *memo) rename(name string, schemaID int32) {
	was := former{Freed: c.Since > 0 && schemaID > c.Since}
	if schemaID > 0 {
		was.Until = max(schemaID, c.Since+1)
	}
	c.remember(c.Name, was)
	delete(c.Was, name)
	c.Name, c.Since = name, max(c.Since, schemaID)
}

func (c *memo) remember(name string, was former) {
	if c.Was == nil {
		c.Was = map[string]former{}
	}
	c.Was[name] = was
}

// note remembers what else leads a version of the field to the column. It reports whether any of that is new.
func (c *memo) note(f *decoding.Field, schemaID int32, message int) (changed bool) {
	if f.Number != 0 && c.Numbers[message] == 0 {
		if c.Numbers == nil {
			c.Numbers = map[int]int{}
		}
		c.Numbers[message], changed = f.Number, true
	}
	if f.Number != 0 && f.Name == c.Name && schemaID > c.Since {
		c.Since, changed = schemaID, true
	}
	if _, known := c.Was[f.Name]; !known && f.Name != c.Name {
		c.remember(f.Name, former{Until: c.Since})
		changed = true
	}
	for _, alias := range f.Aliases {
		// Schemas often keep their aliases, so the first that has one says when the name was given up.
		was, known := c.Was[alias]
		if alias != c.Name && alias != f.Name && (!known || 0 < schemaID && schemaID < was.Until && (was.Freed || schemaID < c.Since && was.Until <= c.Since)) {
			was.Until, changed = schemaID, true
			c.remember(alias, was)
		}
	}
	return changed
}
