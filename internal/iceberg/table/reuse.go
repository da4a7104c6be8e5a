package table

import (
	"context"
	"slices"

	ice "github.com/apache/iceberg-go"
)

// A part is a manifest that a draft has written, or else the finding that one needs no rewriting.
type part struct {
	manifest ice.ManifestFile
	removed  int // the files that it marks as deleted
}

// follow lets a draft use the parts of a try that has lost, which may be nil. Replacing many files takes longer
// than a busy writer leaves between its commits, so a compaction that began afresh each time would never win.
func (d *draft) follow(lost *draft, e *Edit) {
	if d.edit = e; lost != nil && lost.edit == e && lost.base.UUID == d.base.UUID && lost.base.SpecID == d.base.SpecID {
		d.lost, d.snapshot.ID = lost, lost.snapshot.ID // The manifests name their snapshot.
	}
}

// reuse takes a part over from the try before, if that has it.
func (d *draft) reuse(key string) (p part, ok bool) {
	if d.lost == nil {
		return p, false
	}
	if p, ok = d.lost.parts[key]; ok {
		d.parts[key] = p
	}
	if p.manifest != nil {
		d.written = append(d.written, p.manifest.FilePath())
		d.lost.written = slices.DeleteFunc(d.lost.written, func(path string) bool { return path == p.manifest.FilePath() })
	}
	return p, ok
}

// discard deletes the files of a try that has lost, if there is one. Compaction removes what is left.
func (d *draft) discard(ctx context.Context) {
	if d == nil {
		return
	}
	for _, path := range d.written {
		_ = d.base.Files.Delete(ctx, path)
	}
}
