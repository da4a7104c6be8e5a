// Package readonly offers a directory store that is only read, as a segment.Store.
// It is apart from dirstore because package segment imports that.
package readonly

import (
	"context"

	"github.com/klease-io/klease/internal/storage/dirstore"
	"github.com/klease-io/klease/internal/storage/disk"
	"github.com/klease-io/klease/segment"
)

// Open opens a folder that exists. Nothing in it is ever created, removed or synced,
// and Create gives fs.ErrPermission.
func Open(path string) (segment.Store, error) {
	s, err := dirstore.OpenReadOnly(disk.OS{}, path)
	if err != nil {
		return nil, err
	}
	return store{s}, nil
}

// OpenToDelete is Open, but the store's Delete works. It writes no file, so it works on a full disk.
func OpenToDelete(path string) (segment.Store, error) {
	s, err := dirstore.OpenToDelete(disk.OS{}, path)
	if err != nil {
		return nil, err
	}
	return store{s}, nil
}

type store struct{ *dirstore.Store }

func (s store) Open(ctx context.Context, name string) (segment.File, error) {
	f, err := s.Store.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	return f, nil
}
