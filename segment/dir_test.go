package segment_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/klease-io/klease/segment"
)

// A testDir is a directory store on the real disk, with a second way to look at it.
type testDir struct {
	segment.Store
	t    *testing.T
	path string
}

func openTestDir(t *testing.T, path string) testDir {
	t.Helper()
	store, err := segment.OpenDir(path)
	if err != nil {
		t.Fatal(err)
	}
	return testDir{store, t, path}
}

func (d testDir) put(name, content string) error {
	return d.Create(d.t.Context(), name, func(w io.Writer) error {
		_, err := io.WriteString(w, content)
		return err
	})
}

func (d testDir) list(prefix string) (names []string, err error) {
	for name, err := range d.List(d.t.Context(), prefix, "") {
		if err != nil {
			return names, err
		}
		names = append(names, name)
	}
	return names, nil
}

// onDisk returns every file and folder, hidden ones too.
func (d testDir) onDisk() (names []string) {
	d.t.Helper()
	err := fs.WalkDir(os.DirFS(d.path), ".", func(name string, _ fs.DirEntry, err error) error {
		names = append(names, name)
		return err
	})
	if err != nil {
		d.t.Fatal(err)
	}
	return names[1:]
}

func TestDirGivesANameToOneOfManyRivals(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "out")
	results := make([]error, 16)
	var rivals sync.WaitGroup
	for i := range results {
		d := openTestDir(t, path)
		rivals.Go(func() { results[i] = d.put("t/p/f", fmt.Sprint(i)) })
	}
	rivals.Wait()
	if got := (testDir{t: t, path: path}).onDisk(); !slices.Equal(got, []string{"t", "t/p", "t/p/f"}) {
		t.Fatalf("the folder has %q", got)
	}
	winner, _ := os.ReadFile(filepath.Join(path, "t/p/f"))
	for i, err := range results {
		if won := string(winner) == fmt.Sprint(i); won && err != nil || !won && !errors.Is(err, fs.ErrExist) {
			t.Errorf("writer %d got %v, and the file is %q", i, err, winner)
		}
	}
}

func TestDirLeavesNothingAfterAnErrorOrACancellation(t *testing.T) {
	d := openTestDir(t, t.TempDir())
	broken := errors.New("broken")
	err := d.Create(t.Context(), "t/f", func(w io.Writer) error {
		_, _ = w.Write(make([]byte, 1<<20))
		return broken
	})
	if !errors.Is(err, broken) {
		t.Errorf("got %v, want the writer's error", err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err = d.Create(ctx, "t/f", func(w io.Writer) error {
		cancel()
		if _, err := w.Write([]byte("late")); err == nil {
			t.Error("a write went on after the cancellation")
		}
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the cancellation", err)
	}
	if got := d.onDisk(); len(got) > 0 {
		t.Errorf("the folder has %q", got)
	}
}

func TestDirRefusesNamesThatLeadOutside(t *testing.T) {
	outer := testDir{t: t, path: t.TempDir()}
	d := openTestDir(t, filepath.Join(outer.path, "out"))
	for _, name := range []string{
		"", ".", "..", "../f", "t/../../f", filepath.Join(outer.path, "f"), "t//f", "t/", "./f", "a\x00b", ".klease~x.tmp",
	} {
		_, openErr := d.Open(t.Context(), name)
		_, listErr := d.list(name + "/")
		for _, err := range []error{d.put(name, "x"), openErr, listErr} {
			if !errors.Is(err, fs.ErrPermission) {
				t.Errorf("%q gave %v, want a refusal that is not retried", name, err)
			}
		}
	}
	if got := outer.onDisk(); !slices.Equal(got, []string{"out"}) {
		t.Errorf("the folder has %q", got)
	}
}

func TestDirDoesNotTakeAFolderForAFile(t *testing.T) {
	d := openTestDir(t, t.TempDir())
	if err := d.put("t/f", "x"); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"t", "t/f/g"} {
		if err := d.put(name, "x"); err == nil || errors.Is(err, fs.ErrExist) {
			t.Errorf("Create(%q) gave %v", name, err)
		}
		if _, err := d.Open(t.Context(), name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Open(%q) gave %v", name, err)
		}
	}
	for path, cause := range map[string]string{"": "empty", filepath.Join(d.path, "t/f/out"): "not a folder"} {
		if _, err := segment.OpenDir(path); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("OpenDir(%q) gave %v", path, err)
		}
	}
}

func TestDirThatVanishedIsNotAnEmptyStore(t *testing.T) {
	d := openTestDir(t, filepath.Join(t.TempDir(), "out"))
	if names, err := d.list("t/p/"); len(names) > 0 || err != nil {
		t.Errorf("a missing folder gave %q, %v", names, err)
	}
	if err := os.Remove(d.path); err != nil {
		t.Fatal(err)
	}
	_, listErr := d.list("t/p/")
	_, openErr := d.Open(t.Context(), "t/p/f")
	for _, err := range []error{listErr, openErr, d.put("t/p/f", "x")} {
		if err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "vanished") {
			t.Errorf("got %v", err)
		}
	}
}

func TestDirListsThroughALinkedFolder(t *testing.T) {
	d := openTestDir(t, t.TempDir())
	if err := os.Symlink(t.TempDir(), filepath.Join(d.path, "t")); err != nil {
		t.Skip(err)
	}
	if err := d.put("t/f", "x"); err != nil {
		t.Fatal(err)
	}
	if got, err := d.list(""); !slices.Equal(got, []string{"t/f"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestDirSparesALiveWriterAndClearsUpAfterAKilledOne(t *testing.T) {
	const variable = "KLEASE_TEST_STALLED_WRITER"
	if path := os.Getenv(variable); path != "" {
		_ = openTestDir(t, path).Create(t.Context(), "t/f.parquet", func(w io.Writer) error {
			_, _ = w.Write(make([]byte, 1<<20))
			fmt.Println("writing")
			_, _ = io.ReadAll(os.Stdin)
			return io.EOF
		})
		return
	}

	path := t.TempDir()
	writer := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	writer.Env = append(os.Environ(), variable+"="+path)
	_, inErr := writer.StdinPipe()
	out, outErr := writer.StdoutPipe()
	if err := errors.Join(inErr, outErr, writer.Start()); err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(out).ReadString('\n'); line != "writing\n" {
		t.Fatalf("the writer said %q, %v", line, err)
	}

	d := openTestDir(t, path)
	if got := d.onDisk(); len(got) != 1 || !strings.HasPrefix(got[0], ".") || !strings.HasSuffix(got[0], ".tmp") {
		t.Errorf("with a live writer the folder has %q, want one hidden file", got)
	}
	if names, err := d.list(""); len(names) > 0 || err != nil {
		t.Errorf("List gave %q, %v", names, err)
	}
	_ = writer.Process.Kill()
	_ = writer.Wait()
	if got := openTestDir(t, path).onDisk(); len(got) > 0 {
		t.Errorf("after the kill the folder has %q", got)
	}
}

func TestDirWriterWhoseFileIsRemovedCanTryAgain(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be removed")
	}
	d := openTestDir(t, t.TempDir())
	err := d.Create(t.Context(), "f", func(io.Writer) error {
		return os.Remove(filepath.Join(d.path, d.onDisk()[0]))
	})
	if err == nil || errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrPermission) {
		t.Errorf("got %v, want an error that is retried", err)
	}
	if err := d.put("f", "x"); err != nil {
		t.Error(err)
	}
}
