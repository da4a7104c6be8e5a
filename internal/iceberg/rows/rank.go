package rows

import (
	"fmt"
	"hash/fnv"
	"io"
	"math"
	"strconv"

	"github.com/klease-io/klease/internal/storage/decoding"
)

// A rank says which of two schemas is the newer. It is a schema's ID in the registry.
// A schema that has none, such as a file, is newer than all that the table had seen before it.
type rank int64

// present is the rank of a schema that has no ID and cannot rename a field. Its fields have the names that the columns' have now.
const present rank = math.MaxInt64 - 1

// since returns the rank that a column remembers for a name.
func (r rank) since() rank {
	if r == present {
		return 0
	}
	return r
}

func (d *draft) rankOf(v *decoding.Version) rank {
	switch {
	case v.ID > 0:
		return rank(v.ID)
	case !v.MayRename:
		return present
	}
	hash := fnv.New64a()
	writeNames(hash, &v.Root)
	digest := strconv.FormatUint(hash.Sum64(), 36)
	if r, ok := d.memory.Ranks[digest]; ok {
		return r
	}
	var highest rank
	for _, r := range d.memory.Ranks {
		highest = max(highest, r)
	}
	for c := range d.root.all {
		if c.memo != nil {
			highest = max(highest, c.memo.Since)
		}
	}
	if d.memory.Ranks == nil {
		d.memory.Ranks = map[string]rank{}
	}
	d.memory.Ranks[digest] = highest + 1
	return highest + 1
}

// writeNames writes all that decides which fields a schema has. Tables keep digests of it, so it must not change.
func writeNames(w io.Writer, f *decoding.Field) {
	_, _ = fmt.Fprintf(w, "%+q %+q %d %d;", f.Name, f.Aliases, f.Number, len(f.Children))
	for i := range f.Children {
		writeNames(w, &f.Children[i])
	}
}
