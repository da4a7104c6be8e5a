// Package dirstore keeps files that never change in a folder. It is the store behind
// segment.OpenDir, and follows the rules of segment.Store.
//
// A file is written under a temporary name in the root, synced, and then given its name in a
// way that cannot replace. Keeping temporary files in the root puts them outside every glob
// over a topic, and lets one listing find all that a crash left.
package dirstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/storage/disk"
)

// sweepEvery is how often a busy store looks for what other processes left when they died.
const sweepEvery = 10 * time.Minute

// A Store is a folder of files. It is safe for concurrent use, by many processes too.
type Store struct {
	fs        disk.FS
	root      string
	readOnly  bool // nothing is created, and Open syncs nothing
	mayDelete bool

	mu    sync.Mutex // guards swept; never held across the disk
	swept time.Time
}

// Open makes the folder if need be, checks that it can be written, and clears up after crashes.
func Open(fsys disk.FS, dir string) (*Store, error) {
	s, err := newStore(fsys, dir)
	if err != nil {
		return nil, err
	}
	if err := disk.MakeDirs(fsys, s.root); err != nil {
		return nil, fmt.Errorf("make the folder %s: %w", dir, err)
	}
	s.sweep() // first, since the leftovers may be what fills the disk
	nothing := func(io.Writer) error { return nil }
	if err := disk.WriteTemp(fsys, s.root, nothing, func(string) error { return nil }); err != nil {
		return nil, fmt.Errorf("the folder %s cannot be written: %w", dir, err)
	}
	return s, nil
}

// OpenReadOnly opens a folder that exists, and never changes or syncs anything in it.
// It is for inspection: what it reads may not be durable yet, so commit nothing on its word.
func OpenReadOnly(fsys disk.FS, dir string) (*Store, error) {
	s, err := newStore(fsys, dir)
	if err != nil {
		return nil, err
	}
	s.readOnly = true
	if _, err := fsys.ReadDir(s.root); err != nil {
		return nil, fmt.Errorf("the folder %s cannot be read: %w", dir, err)
	}
	return s, nil
}

func newStore(fsys disk.FS, dir string) (*Store, error) {
	if dir == "" {
		return nil, errors.New(`the folder's path is empty; use "." for the current folder`)
	}
	root, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("find the folder %s: %w", dir, err)
	}
	return &Store{fs: fsys, root: root}, nil
}

// Location returns the machine and the folder's path on it, with any links followed.
func (s *Store) Location() (host, path string) {
	host, _ = os.Hostname()
	path, _ = filepath.EvalSymlinks(s.root)
	return cmp.Or(host, "localhost"), cmp.Or(path, s.root)
}

// Create stores what write writes. With nil or fs.ErrExist, the file of that name is durable.
func (s *Store) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	if err := s.create(ctx, name, write); err != nil {
		return fmt.Errorf("create %s in %s: %w", name, s.root, s.blameRoot(err))
	}
	return nil
}

func (s *Store) create(ctx context.Context, name string, write func(io.Writer) error) error {
	target, err := s.locate(name)
	if err != nil {
		return err
	}
	if s.readOnly {
		return fmt.Errorf("the store is open for reading only: %w", fs.ErrPermission)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	s.sweep()

	var taken bool
	fill := func(w io.Writer) error { return write(contextWriter{ctx, w}) }
	err = disk.WriteTemp(s.fs, s.root, fill, func(temp string) (err error) {
		if err := ctx.Err(); err != nil {
			return err
		}
		taken, err = s.publish(temp, name, target)
		return err
	})
	if err != nil {
		return err
	}
	// The file stays even if this fails: a rival may have seen it, synced it and moved on.
	// And a loser syncs too, because the winner may have died just here.
	if err := s.syncFolders(name); err != nil {
		return err
	}
	if taken {
		return fs.ErrExist
	}
	return nil
}

// publish gives temp its name, or reports that a file has it already.
func (s *Store) publish(temp, name, target string) (taken bool, err error) {
	folder := s.root
	parts := strings.Split(name, "/")
	for _, part := range parts[:len(parts)-1] {
		folder = filepath.Join(folder, part)
		if err := disk.MakeDir(s.fs, folder); err != nil {
			return false, err
		}
	}
	if err := s.fs.Publish(temp, target); !errors.Is(err, fs.ErrExist) {
		return false, err
	}
	info, err := s.fs.Stat(target)
	if err != nil {
		return false, err
	}
	if info.IsDir() {
		return false, errors.New("a folder has that name; move it away")
	}
	return true, nil
}

// syncFolders makes the whole path to name durable. It remembers nothing between calls,
// since another process can remove a folder and make it again at any time.
func (s *Store) syncFolders(name string) error {
	for name != "." {
		name = path.Dir(name)
		if err := s.fs.SyncDir(filepath.Join(s.root, filepath.FromSlash(name))); err != nil {
			return err
		}
	}
	return disk.SyncParent(s.fs, s.root)
}

// A File is an open file of a Store.
type File struct {
	disk.Reader
	size int64
}

// Size returns the file's length in bytes.
func (f *File) Size() int64 { return f.size }

// Open opens a file, and makes it durable: its writer may have died before doing so.
func (s *Store) Open(ctx context.Context, name string) (chain.File, error) {
	f, err := s.open(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("open %s in %s: %w", name, s.root, s.blameRoot(err))
	}
	return f, nil
}

func (s *Store) open(ctx context.Context, name string) (*File, error) {
	target, err := s.locate(name)
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r, err := s.fs.Open(target)
	if isMissing(err) {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	info, err := r.Stat()
	if err == nil && info.IsDir() {
		err = fs.ErrNotExist
	}
	if err == nil && !s.readOnly {
		err = s.syncFolders(name)
	}
	if err != nil {
		_ = r.Close()
		return nil, err
	}
	return &File{Reader: r, size: info.Size()}, nil
}

// locate returns the path of a name. Its error matches fs.ErrPermission, so nobody tries again.
func (s *Store) locate(name string) (string, error) {
	local, err := filepath.Localize(onDisk(name))
	if err != nil || name == "." || disk.IsTemp(path.Base(name)) {
		return "", fmt.Errorf("%q is not a plain slash-separated name inside the folder: %w", name, fs.ErrPermission)
	}
	return filepath.Join(s.root, local), nil
}

// blameRoot keeps a root that has vanished, as on an unmount, from passing for an empty store.
func (s *Store) blameRoot(err error) error {
	if !isMissing(err) {
		return err
	}
	switch info, statErr := s.fs.Stat(s.root); {
	case isMissing(statErr), statErr == nil && !info.IsDir():
		return errors.New("the store's folder has vanished; was it removed or unmounted?")
	case statErr != nil:
		return statErr
	}
	return err
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// sweep removes the temporary files of dead writers, if it is time to. A leftover costs only
// space, so a failure here must not stop a write; the next sweep tries again.
func (s *Store) sweep() {
	s.mu.Lock()
	due := time.Since(s.swept) >= sweepEvery
	if due {
		s.swept = time.Now()
	}
	s.mu.Unlock()
	if !due {
		return
	}
	entries, _ := s.fs.ReadDir(s.root)
	for _, e := range entries {
		if disk.IsTemp(e.Name()) {
			_ = s.fs.RemoveAbandoned(filepath.Join(s.root, e.Name()))
		}
	}
}

// A contextWriter stops a long write soon after its context ends.
type contextWriter struct {
	ctx context.Context
	w   io.Writer
}

func (c contextWriter) Write(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.w.Write(p)
}
