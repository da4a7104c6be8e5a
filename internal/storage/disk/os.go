package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/gofrs/flock"
)

// The umask narrows these, so the operator decides who else reads the files.
const fileMode, dirMode = 0o666, 0o777

// OS is the real file system. A read-only one gives errors that match fs.ErrPermission.
type OS struct{}

// Create implements FS.
func (OS) Create(path string) (Writer, error) {
	f, err := createHeld(path)
	if err != nil {
		return nil, explain(err)
	}
	return osWriter{f}, nil
}

// Open implements FS.
func (OS) Open(path string) (Reader, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Stat implements FS.
func (OS) Stat(path string) (fs.FileInfo, error) { return os.Stat(path) }

// ReadDir implements FS.
func (OS) ReadDir(path string) ([]fs.DirEntry, error) { return os.ReadDir(path) }

// Mkdir implements FS.
func (OS) Mkdir(path string) error { return explain(os.Mkdir(path, dirMode)) }

// SyncDir implements FS.
func (OS) SyncDir(path string) error { return explain(syncDir(path)) }

// Publish implements FS.
func (OS) Publish(from, to string) error {
	err := renameExclusive(from, to)
	if err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	// NFS has links but no such rename, and exFAT the reverse. Any other cause fails both.
	return explain(os.Link(from, to))
}

// Rename implements FS.
func (OS) Rename(from, to string) error { return explain(rename(from, to)) }

// Remove implements FS.
func (OS) Remove(path string) error { return explain(os.Remove(path)) }

// RemoveAbandoned implements FS.
func (OS) RemoveAbandoned(path string) error { return explain(removeAbandoned(path)) }

// Lock implements FS.
func (OS) Lock(path string) (io.Closer, error) {
	// NFS grants an exclusive lock only on a file that is open for writing.
	lock := flock.New(path, flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(fileMode))
	switch ok, err := lock.TryLock(); {
	case err != nil:
		return nil, explain(err)
	case !ok:
		return nil, ErrLocked
	}
	return lock, nil
}

type osWriter struct{ *os.File }

func (w osWriter) Write(p []byte) (int, error) {
	n, err := w.File.Write(p)
	return n, explain(err)
}

func (w osWriter) Sync() error { return explain(w.File.Sync()) }

// explain adds what the system's own error leaves unsaid.
func explain(err error) error {
	switch {
	case errors.Is(err, errReadOnly):
		return fmt.Errorf("%w (%w)", err, fs.ErrPermission)
	case errors.Is(err, errFull), errors.Is(err, errQuota):
		return fmt.Errorf("the disk is full: %w", err)
	case errors.Is(err, errOtherDevice):
		return fmt.Errorf("%w; keep the whole folder on one file system", err)
	}
	return err
}
