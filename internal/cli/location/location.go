// Package location opens the store that a user names on the command line.
package location

import (
	"context"
	"strings"

	"github.com/klease-io/klease/internal/cli/usage"
	"github.com/klease-io/klease/internal/storage/dirstore"
	"github.com/klease-io/klease/internal/storage/disk"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/s3"
)

// Open opens s3://BUCKET/PREFIX, or with openDir a folder.
func Open(ctx context.Context, location string, openDir func(string) (segment.Store, error)) (segment.Store, error) {
	switch scheme, _, isURL := strings.Cut(location, "://"); {
	case !isURL && strings.HasPrefix(strings.ToLower(location), "s3:"):
		return nil, usage.Errorf("%s: write it as s3://BUCKET/PREFIX", location)
	case !isURL:
		return openDir(location)
	case scheme == "s3":
		return s3.Open(ctx, location)
	default:
		return nil, usage.Errorf("%s:// is not supported: give a folder, or s3://BUCKET/PREFIX", scheme)
	}
}

// ToRead opens a folder that exists. Nothing in it is ever created, removed or synced.
func ToRead(path string) (segment.Store, error) { return dirstore.OpenReadOnly(disk.OS{}, path) }

// ToDelete is ToRead, but the store's Delete works. It writes no file, so it works on a full disk.
func ToDelete(path string) (segment.Store, error) { return dirstore.OpenToDelete(disk.OS{}, path) }
