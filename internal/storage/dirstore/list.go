package dirstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klease-io/klease/internal/storage/disk"
)

// errStopped unwinds a walk whose consumer has had enough.
var errStopped = errors.New("stopped")

// List yields the names that start with prefix and sort after after, in byte order.
// An error is the last thing that it yields.
func (s *Store) List(ctx context.Context, prefix, after string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		err := s.walk(ctx, prefix, after, yield)
		if err != nil && !errors.Is(err, errStopped) {
			yield("", fmt.Errorf("list %q in %s: %w", prefix, s.root, err))
		}
	}
}

func (s *Store) walk(ctx context.Context, prefix, after string, yield func(string, error) bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	names, err := s.children(prefix, after)
	if err != nil {
		return err
	}
	for _, name := range names {
		if strings.HasSuffix(name, "/") {
			err = s.walk(ctx, name, after, yield)
		} else if err = ctx.Err(); err == nil && !yield(name, nil) {
			err = errStopped
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// children returns, in order, the files and folders in prefix's own folder that may be or hold
// a wanted name. A folder ends in a slash, which sorts it where its contents belong.
func (s *Store) children(prefix, after string) ([]string, error) {
	folder, partial := path.Split(prefix)
	dir := s.root
	if folder != "" {
		var err error
		if dir, err = s.locate(strings.TrimSuffix(folder, "/")); err != nil {
			return nil, err
		}
	}
	entries, err := s.fs.ReadDir(dir)
	if err = s.blameRoot(err); err != nil && !isMissing(err) {
		return nil, err
	}

	var names []string
	for _, e := range entries {
		file := inStore(folder, e.Name())
		if !strings.HasPrefix(file, partial) || disk.IsTemp(e.Name()) || folder == "" && e.Name() == "lost+found" { // only root may read that
			continue
		}
		kind := e.Type()
		if kind&fs.ModeSymlink != 0 { // Create and Open follow links, so List must agree
			info, err := s.fs.Stat(filepath.Join(dir, e.Name()))
			if err != nil {
				return nil, err
			}
			kind = info.Mode()
		}
		switch name := folder + file; {
		case kind.IsDir() && (name+"/" > after || strings.HasPrefix(after, name+"/")):
			names = append(names, name+"/")
		case kind.IsRegular() && name > after:
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}
