package dirstore

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/klease-io/klease/internal/storage/disk"
)

func TestAReadOnlyFolderIsReadAndNotChanged(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"f", ".klease~dead.tmp"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("abc"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s, err := OpenReadOnly(disk.OS{}, dir)
	if err != nil {
		t.Fatal(err)
	}
	if f, err := s.Open(t.Context(), "f"); err != nil || f.Size() != 3 || f.Close() != nil {
		t.Errorf("Open gave %v, %v", f, err)
	}
	if err := s.Create(t.Context(), "g", func(io.Writer) error { return nil }); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("Create gave %v", err)
	}
	if _, err := OpenReadOnly(disk.OS{}, filepath.Join(dir, "missing")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing folder gave %v", err)
	}
	if entries, err := os.ReadDir(dir); len(entries) != 2 {
		t.Errorf("the folder now has %v, %v", entries, err)
	}
}
