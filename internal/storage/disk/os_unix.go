//go:build unix

package disk

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	errReadOnly    = unix.EROFS
	errFull        = unix.ENOSPC
	errQuota       = unix.EDQUOT
	errOtherDevice = unix.EXDEV
)

// abandonedAfter stands in for the lock on a file system that has none.
const abandonedAfter = time.Hour

// createHeld makes a file and locks it. The lock ends with the process, however that dies.
func createHeld(path string) (*os.File, error) {
	for range 100 {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
		if err != nil {
			return nil, err
		}
		// A sweep may have come between the creation and the lock.
		if !errors.Is(tryLock(f), unix.EWOULDBLOCK) {
			if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
				return f, nil
			}
		}
		_ = f.Close()
		_ = os.Remove(path)
	}
	return nil, &fs.PathError{Op: "create", Path: path, Err: errors.New("another process keeps removing it")}
}

func removeAbandoned(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	switch err := tryLock(f); {
	case errors.Is(err, unix.EWOULDBLOCK):
		return nil
	case err != nil:
		if info, err := f.Stat(); err != nil || time.Since(info.ModTime()) < abandonedAfter {
			return err
		}
	}
	return os.Remove(path)
}

func tryLock(f *os.File) error { return unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) }

func rename(from, to string) error { return os.Rename(from, to) }

func syncDir(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	err = f.Sync()
	if errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil // this file system has no such operation, as is usual for network mounts
	}
	return err
}
