// Package disk is the part of a file system that the directory store and the journal use.
// It is an interface so that tests can cut the power: see package disktest.
//
// Nothing is durable until it is synced. Syncing a file covers its bytes, and syncing a
// folder covers the names in it.
package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
)

// ErrLocked says that someone else, maybe in this process, holds a lock.
var ErrLocked = errors.New("locked")

// An FS is a file system. Paths are the operating system's, and absolute.
type FS interface {
	// Create makes a file that must not exist. RemoveAbandoned spares it while it is open.
	Create(path string) (Writer, error)
	Open(path string) (Reader, error)
	Stat(path string) (fs.FileInfo, error)
	// ReadDir lists a folder, in any order.
	ReadDir(path string) ([]fs.DirEntry, error)
	Mkdir(path string) error
	SyncDir(path string) error

	// Publish gives a file a new name, or fails with fs.ErrExist. The old name may remain.
	Publish(from, to string) error
	// Rename moves a file, replacing in one step what is there.
	Rename(from, to string) error
	// Remove removes a file or an empty folder.
	Remove(path string) error
	// RemoveAbandoned removes a file unless its creator, in any process, still has it open.
	RemoveAbandoned(path string) error

	// Lock takes a lock file until Close or the end of the process, or fails with ErrLocked.
	Lock(path string) (io.Closer, error)
}

// A Writer is a new file.
type Writer interface {
	io.WriteCloser
	Sync() error
}

// A Reader is an open file.
type Reader interface {
	io.ReaderAt
	io.Closer
	Stat() (fs.FileInfo, error)
}

// MakeDirs makes a folder and its parents, and syncs every folder above it: one that exists
// already may come from a process that died before its own sync.
func MakeDirs(fsys FS, path string) error {
	parent := filepath.Dir(path)
	if parent == path {
		return nil
	}
	if err := MakeDirs(fsys, parent); err != nil {
		return err
	}
	// Look first: some systems refuse a Mkdir before they notice that the folder exists.
	info, err := fsys.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if err := MakeDir(fsys, path); err != nil {
			return err
		}
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("%s is not a folder", path)
	}
	return SyncParent(fsys, path)
}

// MakeDir makes a folder unless the name is taken. It syncs nothing.
func MakeDir(fsys FS, path string) error {
	if err := fsys.Mkdir(path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// SyncParent syncs the folder above a folder that the user chose. A parent that we may not
// read cannot be synced, and is its owner's to look after.
func SyncParent(fsys FS, path string) error {
	if err := fsys.SyncDir(filepath.Dir(path)); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}
