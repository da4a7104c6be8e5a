package disk

import (
	"bufio"
	"crypto/rand"
	"io"
	"path/filepath"
	"runtime"
	"strings"
)

// Readers such as Spark and Hive skip a name that starts with a dot. No topic has a tilde.
const tempPrefix, tempSuffix = ".klease~", ".tmp"

const writeBuffer = 64 << 10

// IsTemp reports whether a name, without its folder, is that of a temporary file.
func IsTemp(name string) bool {
	return strings.HasPrefix(name, tempPrefix) && strings.HasSuffix(name, tempSuffix)
}

// WriteTemp writes and syncs a temporary file in dir, then calls place to give it its real
// name. The temporary name is gone afterwards, whatever happens. No folder is synced.
func WriteTemp(fsys FS, dir string, write func(io.Writer) error, place func(temp string) error) error {
	path := filepath.Join(dir, tempPrefix+rand.Text()+tempSuffix)
	f, err := fsys.Create(path)
	if err != nil {
		return err
	}
	// The file stays open, and so safe from RemoveAbandoned, until it is placed. By then Sync
	// has reported all that Close could, and a name that cannot be removed is swept later.
	defer func() {
		_ = f.Close()
		_ = fsys.Remove(path)
	}()

	buffer := bufio.NewWriterSize(f, writeBuffer)
	if err := write(buffer); err != nil {
		return err
	}
	// This also reports a failed write that the callback ignored.
	if err := buffer.Flush(); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	if runtime.GOOS == "windows" { // where an open file cannot be moved
		if err := f.Close(); err != nil {
			return err
		}
	}
	return place(path)
}
