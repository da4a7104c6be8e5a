package table

import (
	"context"
	"slices"

	ice "github.com/apache/iceberg-go"
)

const (
	// fanIn is how many manifests of like size are merged into one.
	fanIn = 10
	// fullManifest is the number of files from which a manifest is left alone.
	fullManifest = 1000
)

// merge joins ten manifests of 1 to 9 files, or else of 10 to 99, or of 100 to 999. So a file's entry is written
// four times at most, where merging into one large manifest would write it again and again as the table grows.
func (d *draft) merge(ctx context.Context, manifests []ice.ManifestFile) ([]ice.ManifestFile, error) {
	// The largest go first, since there are always new small ones.
	for least := fullManifest / fanIn; least >= 1; least /= fanIn {
		var alike []ice.ManifestFile
		for _, m := range slices.Backward(manifests) {
			if n := liveFiles(m); d.isOurKind(m) && least <= n && n < least*fanIn && len(alike) < fanIn {
				alike = append(alike, m)
			}
		}
		if len(alike) < fanIn {
			continue
		}
		merged, err := d.rewrite(ctx, alike, nil)
		if err != nil {
			return nil, err
		}
		manifests[slices.Index(manifests, alike[0])] = merged
		return slices.DeleteFunc(manifests, func(m ice.ManifestFile) bool { return slices.Contains(alike, m) }), nil
	}
	return manifests, nil
}
