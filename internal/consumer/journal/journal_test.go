package journal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klease-io/klease/internal/storage/disk"
	"github.com/klease-io/klease/internal/storage/disk/disktest"
)

const memoryDir = "/state/journal"

func orders() Key { return Key{Topic: "orders.v2", Group: "Billing/EU", Cluster: "a:9092,b:9092"} }

func entry(partition int32, mark int64) Entry {
	return Entry{Partition: partition, Base: -1, Mark: mark, ClusterID: "cluster", TopicID: "topic"}
}

func marks(mark int64, partitions ...int32) (entries []Entry) {
	for _, p := range partitions {
		entries = append(entries, entry(p, mark))
	}
	return entries
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustOpen(t *testing.T, fsys disk.FS, dir string) *Journal {
	t.Helper()
	j, err := OpenOn(fsys, dir, nil)
	must(t, err)
	t.Cleanup(func() { must(t, j.Close()) })
	return j
}

func inMemory(t *testing.T) (*disktest.FS, *Journal) {
	t.Helper()
	m := disktest.New()
	return m, mustOpen(t, m, memoryDir)
}

func afterPowerCut(t *testing.T, m *disktest.FS) *Journal {
	t.Helper()
	m.PowerCut(nil)
	return mustOpen(t, m, memoryDir)
}

// expect checks that the journal has just these entries, all for orders.
func expect(t *testing.T, j *Journal, entries ...Entry) {
	t.Helper()
	want := map[Key][]Entry{}
	if len(entries) > 0 {
		want[orders()] = entries
	}
	if got := j.All(); !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestJournalWithoutAFolderUsesNoDisk(t *testing.T) {
	m := disktest.New()
	ops := m.Count()
	j := mustOpen(t, m, "")
	must(t, j.Put(orders(), marks(5, 2, 1, 0)...))
	must(t, j.Delete(orders(), 1))
	expect(t, j, marks(5, 0, 2)...)
	if len(ops) > 0 {
		t.Errorf("it did %v", ops)
	}
}

func TestAnyGroupNameIsSafeAsAPath(t *testing.T) {
	outer := t.TempDir()
	dir := outer + "/journal"
	j := mustOpen(t, disk.OS{}, dir)
	keys := []Key{{"a", "b+c", "x"}, {"a+b", "c", "x"}, {"a", "b+c", "y"}}
	for _, group := range []string{
		"g", "G", "g.", "g ", ".", "..", "../g", `a\b:*?`, "CON", "\x00\xff", "\u00e9", "e\u0301", strings.Repeat("g", 32767),
	} {
		keys = append(keys, Key{strings.Repeat("t", 249), group, "x"})
	}
	want := map[Key][]Entry{}
	var writers sync.WaitGroup
	for i, key := range keys {
		entries := marks(int64(i), 0)
		want[key] = entries
		writers.Go(func() {
			if err := j.Put(key, entries...); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	must(t, j.Close())
	if !reflect.DeepEqual(mustOpen(t, disk.OS{}, dir).All(), want) {
		t.Error("the entries did not come back")
	}
	inside, _ := os.ReadDir(dir)
	folded := map[string]bool{}
	for _, e := range inside {
		folded[strings.ToLower(e.Name())] = true
	}
	if outside, _ := os.ReadDir(outer); len(outside) != 1 || len(folded) != len(keys)+1 {
		t.Errorf("the folder has %v, and its parent %v", inside, outside)
	}
}

func TestFolderHasOneOwnerAtATime(t *testing.T) {
	dir := t.TempDir()
	first, err := Open(dir, nil)
	must(t, err)
	if _, err := Open(dir, nil); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("a second Open gave %v", err)
	}
	must(t, first.Close())
	mustOpen(t, disk.OS{}, dir)
}

func TestNothingToChangeMeansNoDiskWork(t *testing.T) {
	m, j := inMemory(t)
	must(t, j.Put(orders(), marks(5, 0, 1)...))
	must(t, j.Delete(orders(), 1))
	check := func(j *Journal) {
		ops := m.Count()
		must(t, j.Put(orders(), entry(0, 5)))
		must(t, j.Delete(orders(), 1, 2))
		must(t, j.Put(Key{Topic: "other"}))
		allocs := testing.AllocsPerRun(100, func() { _ = j.Delete(Key{Topic: "other"}, 0, 1) })
		if len(ops) > 0 || allocs > 0 {
			t.Errorf("it did %v, and an idle Delete made %v allocations", ops, allocs)
		}
	}
	check(j)
	check(afterPowerCut(t, m))
}

func TestFolderIsSyncedOncePerCall(t *testing.T) {
	m, j := inMemory(t)
	must(t, j.Put(orders(), entry(0, 1)))
	ops := m.Count()
	must(t, j.Put(orders(), marks(5, 0, 1, 2, 3)...))
	must(t, j.Delete(orders(), 0, 1, 2, 3))
	if ops[disktest.SyncDir] != 2 {
		t.Errorf("two calls did %v", ops)
	}
}

func TestFailedPutIsKeptAndTriedAgain(t *testing.T) {
	for _, op := range []disktest.Op{disktest.Mkdir, disktest.Create, disktest.Write, disktest.Sync, disktest.Rename, disktest.SyncDir} {
		m, j := inMemory(t)
		m.Intercept(disktest.Fail(op, disktest.ErrFull))
		if err := j.Put(orders(), marks(5, 0, 1)...); !errors.Is(err, disktest.ErrFull) || !strings.Contains(err.Error(), "[0 1]") {
			t.Errorf("with %s failing, Put gave %v", op, err)
		}
		expect(t, j, marks(5, 0, 1)...)
		m.Intercept(nil)
		must(t, j.Put(orders(), entry(0, 5)))
		expect(t, afterPowerCut(t, m), marks(5, 0, 1)...)
	}
}

func TestFailedDeleteIsTriedAgainUnlessAPutCameBetween(t *testing.T) {
	for _, op := range []disktest.Op{disktest.Remove, disktest.SyncDir} {
		m, j := inMemory(t)
		must(t, j.Put(orders(), marks(5, 0, 1, 2)...))
		m.Intercept(disktest.Fail(op, disktest.ErrIO))
		if err := j.Delete(orders(), 0, 1, 2); !errors.Is(err, disktest.ErrIO) {
			t.Errorf("with %s failing, Delete gave %v", op, err)
		}
		expect(t, j)
		m.Intercept(nil)
		must(t, j.Put(orders(), entry(2, 5)))
		must(t, j.Delete(orders(), 0))
		expect(t, afterPowerCut(t, m), entry(2, 5))
	}
}

func TestEntryThatNeverReachedTheDiskIsDeletedWithoutIt(t *testing.T) {
	m, j := inMemory(t)
	m.Intercept(func(disktest.Op, string) error { return fs.ErrPermission })
	if err := j.Put(orders(), entry(0, 5)); err == nil {
		t.Fatal("Put succeeded")
	}
	must(t, j.Delete(orders(), 0))
	m.Intercept(nil)
	must(t, j.Put(orders(), entry(1, 5)))
	expect(t, afterPowerCut(t, m), entry(1, 5))
}

func TestKeyWhoseFolderWasRemovedStillWorks(t *testing.T) {
	dir := t.TempDir()
	j := mustOpen(t, disk.OS{}, dir)
	must(t, j.Put(orders(), marks(5, 0, 1)...))
	must(t, os.RemoveAll(dir+"/"+folderName(orders())))
	must(t, j.Delete(orders(), 0))
	must(t, os.RemoveAll(dir+"/"+folderName(orders())))
	must(t, j.Put(orders(), entry(1, 6)))
	must(t, j.Close())
	expect(t, mustOpen(t, disk.OS{}, dir), entry(1, 6))
}

func TestStuckWriteHoldsUpOnlyClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, j := inMemory(t)
		unstick := make(chan struct{})
		m.Intercept(func(op disktest.Op, path string) error {
			if op == disktest.Sync && strings.Contains(path, folderName(orders())) {
				<-unstick
			}
			return nil
		})
		done := make(chan error, 2)
		go func() { done <- j.Put(orders(), entry(0, 5)) }()
		synctest.Wait()

		other := Key{Topic: "other"}
		must(t, j.Put(other, entry(0, 1)))
		must(t, j.Delete(other, 0))
		if e, _ := j.Get(orders(), 0); e != entry(0, 5) {
			t.Errorf("Get gave %+v", e)
		}
		go func() { done <- j.Close() }()
		synctest.Wait()
		if _, err := OpenOn(m, memoryDir, nil); err == nil {
			t.Error("the folder was unlocked during a write")
		}
		close(unstick)
		must(t, errors.Join(<-done, <-done))
	})
}

func TestClosedJournalLeavesTheDiskAloneAndSaysSo(t *testing.T) {
	m, j := inMemory(t)
	must(t, j.Put(orders(), entry(0, 5)))
	must(t, j.Close())
	ops := m.Count()
	for _, err := range []error{j.Put(orders(), entry(1, 5)), j.Delete(orders(), 0)} {
		if !errors.Is(err, errClosed) || len(ops) > 0 {
			t.Errorf("got %v after %v", err, ops)
		}
	}
	expect(t, j, entry(1, 5))
}

func TestAnEntryIsWrittenWhenThereIsRoomAgainWithNoFurtherCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		full := &fullDisk{}
		j, err := OpenOn(full, dir, nil)
		must(t, err)
		full.is.Store(true)
		if err := j.Put(orders(), entry(0, 5)); !errors.Is(err, disktest.ErrFull) {
			t.Fatalf("got %v", err)
		}
		time.Sleep(time.Hour)
		full.is.Store(false)
		time.Sleep(15 * time.Second)
		synctest.Wait()
		if _, err := os.Stat(filepath.Join(dir, folderName(orders()), "0")); err != nil {
			t.Error(err)
		}
		must(t, j.Close())
	})
}

type fullDisk struct {
	disk.OS
	is atomic.Bool
}

func (d *fullDisk) Mkdir(path string) error {
	if d.is.Load() {
		return disktest.ErrFull
	}
	return d.OS.Mkdir(path)
}
