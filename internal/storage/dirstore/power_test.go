package dirstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klease-io/klease/internal/storage/disk"
	"github.com/klease-io/klease/internal/storage/disk/disktest"
)

const root = "/data/out"

// A story is a writer and its successor, who uses each way of learning that a file is there.
type story struct {
	successor func(*story, *Store)
	offered   map[string][]string // every whole content that a name may have
	promised  map[string][]string // what a name must have, one of
}

func (s *story) create(store *Store, name, writer string) {
	content := writer + " wrote " + name
	earlier := s.offered[name]
	s.offered[name] = append(earlier, content)
	err := store.Create(context.Background(), name, text(content))
	if _, ok := s.promised[name]; !ok && errors.Is(err, fs.ErrExist) {
		s.promised[name] = earlier
	} else if err == nil {
		s.promise(name, content)
	}
}

// promise records what a name holds. A promise that contradicts another can never be kept.
func (s *story) promise(name, content string) {
	if old, ok := s.promised[name]; ok && !slices.Contains(old, content) {
		s.promised[name] = nil
	} else {
		s.promised[name] = []string{content}
	}
}

func (s *story) Work(m *disktest.FS) {
	if store, err := Open(m, root); err == nil {
		s.create(store, "t/p/0", "first")
		s.create(store, "t/p/0", "first, again,")
		s.create(store, "t/p/1", "first")
	}
}

func (s *story) Recover(m *disktest.FS) {
	if store, err := Open(m, root); err == nil {
		s.successor(s, store)
	}
}

func (s *story) rewrite(store *Store) {
	s.create(store, "t/p/1", "second")
	s.create(store, "t/p/0", "second")
}

func (s *story) resume(store *Store) {
	for name, err := range store.List(context.Background(), "t/", "") {
		if err != nil {
			return
		}
		if content, err := read(store, name); err == nil {
			s.promise(name, content)
		}
	}
}

// Check looks at the disk itself, not through the store.
func (s *story) Check(m *disktest.FS) error {
	if _, err := Open(m, root); err != nil {
		return err
	}
	files := m.Files()
	for path, content := range files {
		if !slices.Contains(s.offered[strings.TrimPrefix(path, root+"/")], content) {
			return fmt.Errorf("%s is partial or left over: %q", path, content)
		}
	}
	for name, want := range s.promised {
		if got := files[root+"/"+name]; !slices.Contains(want, got) {
			return fmt.Errorf("%s was promised as one of %q, and is %q", name, want, got)
		}
	}
	return nil
}

func tell(successor func(*story, *Store)) func() disktest.Story {
	return func() disktest.Story { return &story{successor, map[string][]string{}, map[string][]string{}} }
}

func TestPowerLossBreaksNoPromise(t *testing.T) {
	for name, e := range map[string]disktest.Exploration{
		"crash, then Create":     {Story: tell((*story).rewrite), Fault: disktest.Crash, Twice: true},
		"crash, then Open":       {Story: tell((*story).resume), Fault: disktest.Crash, Twice: true},
		"I/O error, then Create": {Story: tell((*story).rewrite), Fault: disktest.Glitch},
		"I/O error, then Open":   {Story: tell((*story).resume), Fault: disktest.Glitch},
		"full disk, then Create": {Story: tell((*story).rewrite), Fault: disktest.FillUp},
	} {
		t.Run(name, func(t *testing.T) {
			coverage, err := e.Run()
			if err != nil {
				t.Fatal(err)
			}
			t.Log(coverage)
		})
	}
}

func TestPowerLossCheckCatchesAMissingSync(t *testing.T) {
	plants := map[string]disktest.Hook{"the file": disktest.Fail(disktest.Sync, disktest.ErrSkip)}
	for _, folder := range []string{root + "/t/p", root + "/t", root, "/data", "/"} {
		plants[folder] = func(op disktest.Op, path string) error {
			if op == disktest.SyncDir && filepath.ToSlash(path[len(filepath.VolumeName(path)):]) == folder {
				return disktest.ErrSkip
			}
			return nil
		}
	}
	for what, plant := range plants {
		e := disktest.Exploration{Story: tell((*story).rewrite), Fault: disktest.Crash, Plant: plant}
		if _, err := e.Run(); err == nil {
			t.Errorf("a missing sync of %s went unnoticed", what)
		}
	}
}

func TestFailedCreateNamesTheCauseAndLeavesNothing(t *testing.T) {
	for op, cause := range map[disktest.Op]error{
		disktest.Create: fs.ErrPermission, disktest.Write: disktest.ErrFull, disktest.Sync: disktest.ErrIO,
		disktest.Mkdir: disktest.ErrFull, disktest.Publish: disktest.ErrFull,
	} {
		m, store := inMemory(t)
		m.Intercept(disktest.Fail(op, cause))
		careless := func(w io.Writer) error {
			_, _ = w.Write(make([]byte, 1<<20))
			return nil
		}
		if err := store.Create(t.Context(), "t/f", careless); !errors.Is(err, cause) {
			t.Errorf("with %s failing, Create gave %v", op, err)
		}
		if files := m.Files(); len(files) > 0 {
			t.Errorf("with %s failing, Create left %q", op, slices.Collect(maps.Keys(files)))
		}
	}
}

func TestNobodyVouchesForAFileWhileItsFolderCannotBeSynced(t *testing.T) {
	m, store := inMemory(t)
	m.Intercept(disktest.Fail(disktest.SyncDir, disktest.ErrIO))
	first := store.Create(t.Context(), "t/f", text("first"))
	second := store.Create(t.Context(), "t/f", text("second"))
	_, opened := store.Open(t.Context(), "t/f")
	for _, err := range []error{first, second, opened} {
		if !errors.Is(err, disktest.ErrIO) || errors.Is(err, fs.ErrExist) {
			t.Errorf("got %v, want the sync's error alone", err)
		}
	}
}

func TestRootThatSomeoneElseMadeAgainIsSyncedToo(t *testing.T) {
	m, store := inMemory(t)
	if err := errors.Join(m.Remove(root), m.Mkdir(root), store.Create(t.Context(), "f", text("x"))); err != nil {
		t.Fatal(err)
	}
	m.PowerCut(nil)
	if files := m.Files(); files[root+"/f"] != "x" {
		t.Errorf("the disk has %q", files)
	}
}

func inMemory(t *testing.T) (*disktest.FS, *Store) {
	t.Helper()
	m := disktest.New()
	return m, mustOpen(t, m, root)
}

func mustOpen(t *testing.T, fsys disk.FS, dir string) *Store {
	t.Helper()
	store, err := Open(fsys, dir)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func text(s string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, s)
		return err
	}
}

func read(store *Store, name string) (string, error) {
	f, err := store.Open(context.Background(), name)
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(io.NewSectionReader(f, 0, f.Size()))
	return string(data), errors.Join(err, f.Close())
}
