package dirstore

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/klease-io/klease/internal/storage/disk"
)

// Replace stores a small file in a folder that exists, whether or not there is one of that name.
// A reader finds the old file or the new, never a part of one.
func (s *Store) Replace(ctx context.Context, name string, content []byte) error {
	return s.with(ctx, "replace", name, func(target string) error {
		if s.readOnly {
			return fmt.Errorf("the store is open for reading only: %w", fs.ErrPermission)
		}
		write := func(w io.Writer) error {
			_, err := w.Write(content)
			return err
		}
		if err := disk.WriteTemp(s.fs, s.root, write, func(temp string) error { return s.fs.Rename(temp, target) }); err != nil {
			return err
		}
		return s.fs.SyncDir(filepath.Dir(target))
	})
}
