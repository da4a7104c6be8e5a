package rows

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/klease-io/klease/internal/storage/decoding"
)

// columnsFor returns the column of each field of a record. It adds those that the struct lacks, and renames those whose fields have been.
func (d *draft) columnsFor(group *column, record *decoding.Field, prefix string) ([]*column, error) {
	m := d.match(group, record)
	var unnamed []*column
	var wanted []string
	for i, c := range m.found {
		f, needsName := &record.Children[i], false
		if err := checkNotOmitted(f, c, prefix); err != nil {
			return nil, err
		}
		switch {
		case c == nil:
			c, needsName = d.newColumn(f), true
			c.memo, m.found[i] = &memo{Name: f.Name, Since: d.rank.since(), Holds: contentOf(f)}, c
			d.insert(group, c)
		case c.memo == nil:
			c.memo, d.changed = &memo{Name: f.Name, Since: d.rank.since(), Holds: contentIn(c, f)}, true
			c.give(c.Name)
			needsName = !strings.EqualFold(f.Name, c.Name) && slices.ContainsFunc(f.Aliases, func(alias string) bool { return strings.EqualFold(alias, c.Name) })
		case c.memo.isRenamedBy(f, d.rank, m.aliased[c]):
			needsName, c.memo.Given, d.changed = c.hasGivenName(), cmp.Or(c.memo.Given, c.memo.Name), true
			c.memo.rename(f, d.rank)
		}
		if needsName {
			unnamed, wanted = append(unnamed, c), append(wanted, f.Name)
		}
		if c.memo.note(f, d.rank, m.message, m.record) {
			d.changed = true
		}
	}
	if len(unnamed) > 0 {
		d.name(group, unnamed, wanted)
		d.renameSeconds(group, unnamed)
	}
	return m.found, nil
}

// checkNotOmitted refuses a field that is to be omitted under an alias, or under the name that its column knows it by. c may be nil.
func checkNotOmitted(f *decoding.Field, c *column, prefix string) error {
	if f.OmittedAs == nil {
		return nil
	}
	names := f.Aliases
	if c != nil && c.memo != nil {
		names = append(slices.Clip(names), c.memo.Name)
	}
	if i := slices.IndexFunc(names, f.OmittedAs); i >= 0 {
		return fmt.Errorf("field %q is %q under another name, and would store what is to be omitted; give --omit (Config.Omit) for both names",
			prefix+f.Name, prefix+names[i])
	}
	return nil
}

// isRenamedBy reports whether a field that belongs to the column has a newer name for it. Old producers thus never undo a rename.
func (c *memo) isRenamedBy(f *decoding.Field, r rank, byAlias bool) bool {
	switch {
	case f.Name == c.Name:
		return false
	case f.Number != 0: // If another message has the column too, it still uses the present name.
		return r > c.Since && len(c.Numbers) == 1
	}
	// An alias of the present name shows which schema is the newer, unless that name has itself come by an alias.
	return byAlias && (r > c.Since || slices.Contains(f.Aliases, c.Name) && len(c.Was) == 0)
}

func (c *memo) rename(f *decoding.Field, r rank) {
	r = max(r, c.Since+1)
	if f.Number == 0 {
		c.Was = append(c.Was, span{Name: c.Name, From: c.Since, Until: r})
	}
	c.Name, c.Since = f.Name, r
}

// note remembers what else leads a version of the field to the column. It reports whether any of that is new.
func (c *memo) note(f *decoding.Field, r rank, message, record int) (changed bool) {
	if f.Number != 0 {
		if c.Numbers == nil {
			c.Numbers = map[int]int{}
		}
		changed = c.Numbers[message] == 0
		if c.Numbers[message] = f.Number; f.Name == c.Name && r > c.Since {
			c.Since, changed = r, true
		}
		return changed
	}
	if c.isAnothers(record) {
		changed, c.Shared = !c.Shared, true
		return changed
	}
	if c.Record == 0 && record != 0 {
		c.Record, changed = record, true
	}
	if f.Name != c.Name && !c.had(f.Name) {
		c.Was, changed = append(c.Was, span{Name: f.Name, From: r, Until: max(c.Since, r+1)}), true
	}
	for _, alias := range f.Aliases {
		if alias != c.Name && !c.had(alias) {
			c.Was, changed = append(c.Was, span{Name: alias, Until: r}), true
		}
	}
	return changed
}
