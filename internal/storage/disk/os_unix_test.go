//go:build unix

package disk

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func TestSystemErrorsAreExplained(t *testing.T) {
	for _, c := range []struct {
		errno      syscall.Errno
		says       string
		permission bool
	}{
		{syscall.EROFS, "read-only", true},
		{syscall.ENOSPC, "disk is full", false},
		{syscall.EDQUOT, "disk is full", false},
		{syscall.EXDEV, "one file system", false},
	} {
		err := explain(&fs.PathError{Op: "write", Path: "f", Err: c.errno})
		if !errors.Is(err, c.errno) || !strings.Contains(err.Error(), c.says) || errors.Is(err, fs.ErrPermission) != c.permission {
			t.Errorf("%v became %q; want %q in it, and fs.ErrPermission %v", c.errno, err, c.says, c.permission)
		}
	}
}

func TestConstantSweepingBreaksNoWriter(t *testing.T) {
	dir := t.TempDir()
	ctx, stop := context.WithCancel(t.Context())
	var sweeper sync.WaitGroup
	defer sweeper.Wait()
	defer stop()
	sweeper.Go(func() {
		for ctx.Err() == nil {
			entries, _ := OS{}.ReadDir(dir)
			for _, e := range entries {
				_ = OS{}.RemoveAbandoned(filepath.Join(dir, e.Name()))
			}
		}
	})
	for i := range 2000 {
		path := filepath.Join(dir, strconv.Itoa(i))
		f, err := OS{}.Create(path)
		if err != nil {
			t.Fatal(err)
		}
		runtime.Gosched()
		if err := errors.Join(OS{}.Remove(path), f.Close()); err != nil {
			t.Fatal(err)
		}
	}
}
