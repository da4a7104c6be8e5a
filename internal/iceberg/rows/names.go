package rows

import (
	"cmp"
	"slices"
	"strings"
)

// isReserved reports whether a lower-case name cannot be at the top level. Folders reserve the first two kinds.
// The rest are Iceberg's own, and Spark refuses to read a column that has one.
func isReserved(name string) bool {
	return name == "partition" || strings.HasPrefix(name, "kafka_") ||
		slices.Contains([]string{"_file", "_pos", "_deleted", "_spec_id", "_partition", "_row_id", "_last_updated_sequence_number"}, name)
}

// freeNames returns names that readers can tell apart, from each other and from those that are taken, in lower case. It adds them to those.
func freeNames(wanted []string, taken map[string]bool, top bool) []string {
	names := slices.Clone(wanted)
	var displaced []*string
	for i, name := range names {
		if folded := strings.ToLower(name); folded == "" || taken[folded] || top && isReserved(folded) {
			displaced = append(displaced, &names[i])
		} else {
			taken[folded] = true
		}
	}
	// Last, so that no field loses a name that is its own.
	for _, name := range displaced {
		for *name += "_"; taken[strings.ToLower(*name)]; {
			*name += "_"
		}
		taken[strings.ToLower(*name)] = true
	}
	return names
}

// name gives some columns of a struct the wanted names, or the nearest that are free.
func (d *draft) name(group *column, some []*column, wanted []string) {
	for _, c := range some {
		c.Name = ""
	}
	taken := map[string]bool{}
	for _, c := range group.children {
		taken[strings.ToLower(c.Name)] = true
	}
	for i, name := range freeNames(wanted, taken, group == d.root) {
		some[i].give(name)
	}
}

func (c *column) give(name string) {
	if c.Name, c.memo.Given = name, name; name == c.memo.Name {
		c.memo.Given = ""
	}
}

// hasGivenName reports whether a column is still called what klease called it.
func (c *column) hasGivenName() bool { return c.Name == cmp.Or(c.memo.Given, c.memo.Name) }

// renameSeconds makes the second columns of those that were renamed follow them.
func (d *draft) renameSeconds(group *column, renamed []*column) {
	var seconds []*column
	var wanted []string
	for _, c := range group.children {
		if c.memo == nil || c.memo.Of == 0 || !c.hasGivenName() {
			continue
		}
		if i := slices.IndexFunc(renamed, func(first *column) bool { return first.ID == c.memo.Of }); i >= 0 {
			seconds, wanted = append(seconds, c), append(wanted, renamed[i].Name+"_"+c.memo.Name)
		}
	}
	d.name(group, seconds, wanted)
}

// separatePaths renames columns until no two have the same path with dots, as "a.b" and the field b of a have. Iceberg refuses such a schema.
func (d *draft) separatePaths() {
	for {
		c := sharedPath(d.root, "", nil, map[string]*place{})
		if c == nil {
			return
		}
		d.name(c.group, []*column{c.column}, []string{c.Name + "_"})
	}
}

// A place is a column that klease may rename, and its struct.
type place struct {
	*column
	group *column
}

// sharedPath looks under c for two columns with one path, and returns the newer of the two that can be renamed, or nil.
// owner is the nearest such at or above c, and seen has that of each path so far.
func sharedPath(c *column, prefix string, owner *place, seen map[string]*place) *place {
	for _, child := range c.children {
		own, path := owner, prefix+strings.ToLower(child.Name)
		if child.memo != nil {
			own = &place{child, c}
		}
		if other, twice := seen[path]; twice && own != other {
			if own == nil || other != nil && other.ID > own.ID {
				return other
			}
			return own
		}
		seen[path] = own
		if found := sharedPath(child, path+".", own, seen); found != nil {
			return found
		}
	}
	return nil
}
