package dirstore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klease-io/klease/internal/storage/disk/disktest"
)

func fill(t *testing.T, store *Store, names ...string) {
	t.Helper()
	for _, name := range names {
		if err := store.Create(t.Context(), name, text(name)); err != nil {
			t.Fatal(err)
		}
	}
}

func list(t *testing.T, store *Store, prefix, after string) (names []string) {
	t.Helper()
	for name, err := range store.List(t.Context(), prefix, after) {
		if err != nil {
			t.Fatal(err)
		}
		names = append(names, name)
	}
	return names
}

func leaveTemp(t *testing.T, m *disktest.FS) {
	t.Helper()
	f, err := m.Create(root + "/.klease~dead.tmp")
	if err != nil || f.Close() != nil {
		t.Fatal(err)
	}
}

func TestListIsInByteOrderForEveryPrefixAndStart(t *testing.T) {
	m, store := inMemory(t)
	// '-' and '.' sort before the slash and '0' after it, so sorting each folder is not enough.
	names := []string{".x", "a-b/x", "a.b", "a/b-", "a/b/c", "a/b/d", "a/b0", "a0", "p=1/x", "p=10/x", "é"}
	fill(t, store, names...)
	leaveTemp(t, m)
	cuts := []string{"missing/", "a.b/", "a.b/c/d", "zzz"}
	for _, name := range names {
		for i := range len(name) + 1 {
			cuts = append(cuts, name[:i])
		}
	}
	for _, prefix := range cuts {
		for _, after := range cuts {
			want := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
				return !strings.HasPrefix(name, prefix) || name <= after
			})
			if got := list(t, store, prefix, after); !slices.Equal(got, want) {
				t.Fatalf("List(%q, %q) gave %q, want %q", prefix, after, got, want)
			}
		}
	}
}

func TestListReadsOnlyTheFoldersItNeeds(t *testing.T) {
	m, store := inMemory(t)
	fill(t, store, "t/p=1/a", "t/p=1/b", "t/p=2/a", "t/p=3/a", "u/p=1/a")
	for _, c := range []struct {
		prefix, after string
		folders       int
	}{{"t/p=1/a", "", 1}, {"t/p=2", "", 2}, {"t/", "t/p=3", 2}, {"", "", 7}} {
		ops := m.Count()
		list(t, store, c.prefix, c.after)
		if want := (map[disktest.Op]int{disktest.ReadDir: c.folders}); !maps.Equal(ops, want) {
			t.Errorf("List(%q, %q) did %v, want %v", c.prefix, c.after, ops, want)
		}
	}
	ops := m.Count()
	for _, err := range store.List(t.Context(), "", "") {
		if err != nil {
			t.Fatal(err)
		}
		break
	}
	if ops[disktest.ReadDir] != 3 {
		t.Errorf("the first name took %v, want 3 folders", ops)
	}
}

func TestUnreadableFolderIsNotAnEmptyList(t *testing.T) {
	m, store := inMemory(t)
	fill(t, store, "t/a")
	m.Intercept(disktest.Fail(disktest.ReadDir, disktest.ErrIO))
	var last error
	for _, err := range store.List(t.Context(), "t/", "") {
		last = err
	}
	if !errors.Is(last, disktest.ErrIO) {
		t.Errorf("got %v", last)
	}
}

func TestSmallWritesAreBuffered(t *testing.T) {
	m, store := inMemory(t)
	ops := m.Count()
	err := store.Create(t.Context(), "f", func(w io.Writer) error {
		for i := range 1000 {
			_, _ = fmt.Fprintln(w, i)
		}
		return nil
	})
	if err != nil || ops[disktest.Write] != 1 {
		t.Errorf("got %v and %d writes, want 1", err, ops[disktest.Write])
	}
}

func TestRunningStoreClearsUpAfterADeadRival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, store := inMemory(t)
		leaveTemp(t, m)
		time.Sleep(sweepEvery) // on the bubble's clock
		fill(t, store, "f")
		if files := m.Files(); len(files) != 1 {
			t.Errorf("got %q, want f alone", files)
		}
	})
}

func TestUnwritableFolderFailsOpenButCanBeInspected(t *testing.T) {
	m, store := inMemory(t)
	fill(t, store, "t/f")
	leaveTemp(t, m)
	var attempts []disktest.Op
	m.Intercept(func(op disktest.Op, _ string) error {
		if op == disktest.Open || op == disktest.ReadDir || op == disktest.Stat {
			return nil
		}
		attempts = append(attempts, op)
		return fs.ErrPermission
	})

	reader, err := OpenReadOnly(m, root)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := read(reader, "t/f"); got != "t/f" || len(list(t, reader, "", "")) != 1 {
		t.Errorf("read %q, %v", got, err)
	}
	if err := reader.Create(t.Context(), "g", text("g")); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("Create gave %v", err)
	}
	if _, err := OpenReadOnly(m, "/missing"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing folder gave %v", err)
	}
	if len(attempts) > 0 {
		t.Errorf("reading tried %v", attempts)
	}
	if _, err := Open(m, root); !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "cannot be written") {
		t.Errorf("Open gave %v", err)
	}
}
