package dirstore

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/klease-io/klease/internal/storage/disk"
)

// OpenToDelete is OpenReadOnly, except that Delete works.
func OpenToDelete(fsys disk.FS, dir string) (*Store, error) {
	s, err := OpenReadOnly(fsys, dir)
	if err == nil {
		s.AllowDelete()
	}
	return s, err
}

// AllowDelete makes Delete work. It must come before the store is used.
func (s *Store) AllowDelete() { s.mayDelete = true }

// Stat returns a file's size, and when it was written. A missing one gives fs.ErrNotExist.
func (s *Store) Stat(ctx context.Context, name string) (size int64, written time.Time, _ error) {
	err := s.with(ctx, "look at", name, func(target string) error {
		info, err := s.fs.Stat(target)
		if err == nil {
			size, written = info.Size(), info.ModTime()
		}
		return err
	})
	return size, written, err
}

// Delete removes a file, if it is there. That is durable when it returns, so a power cut cannot undo
// one deletion and keep the next. The file's folder stays, as a writer may be about to use it.
func (s *Store) Delete(ctx context.Context, name string) error {
	return s.with(ctx, "delete", name, func(target string) error {
		if !s.mayDelete {
			return fmt.Errorf("the store was not opened for deleting: %w", fs.ErrPermission)
		}
		if err := s.fs.Remove(target); err != nil && !isMissing(err) {
			return err
		}
		return s.fs.SyncDir(filepath.Dir(target))
	})
}

func (s *Store) with(ctx context.Context, operation, name string, do func(target string) error) error {
	target, err := s.locate(name)
	if err == nil {
		err = ctx.Err()
	}
	if err == nil {
		err = do(target)
	}
	if err != nil {
		return fmt.Errorf("%s %s in %s: %w", operation, name, s.root, s.blameRoot(err))
	}
	return nil
}
