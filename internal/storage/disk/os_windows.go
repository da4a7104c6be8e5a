package disk

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/windows"
)

const (
	errReadOnly    = windows.ERROR_WRITE_PROTECT
	errFull        = windows.ERROR_DISK_FULL
	errQuota       = windows.ERROR_DISK_QUOTA_EXCEEDED
	errOtherDevice = windows.ERROR_NOT_SAME_DEVICE
)

// createHeld needs no lock: Windows refuses to remove a file that is open.
func createHeld(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
}

func removeAbandoned(path string) error {
	if err := os.Remove(path); !errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		return err
	}
	return nil
}

// syncDir does nothing, because Windows cannot sync a folder. Moves are written through instead.
func syncDir(string) error { return nil }

func rename(from, to string) error { return move(from, to, windows.MOVEFILE_REPLACE_EXISTING) }

func renameExclusive(from, to string) error { return move(from, to, 0) }

func move(from, to string, flags uint32) error {
	source, sourceErr := windows.UTF16PtrFromString(longPath(from))
	target, targetErr := windows.UTF16PtrFromString(longPath(to))
	err := errors.Join(sourceErr, targetErr)
	if err == nil {
		err = windows.MoveFileEx(source, target, flags|windows.MOVEFILE_WRITE_THROUGH)
	}
	if err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}

// longPath lifts the limit of 260 characters from a path on a drive, as package os does.
func longPath(path string) string {
	if len(path) < 248 || strings.HasPrefix(path, `\\`) {
		return path
	}
	return `\\?\` + path
}
