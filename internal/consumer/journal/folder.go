package journal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/klease-io/klease/internal/storage/disk"
)

// A folder is one key's files, and what is still to be done to them.
type folder struct {
	writer // Journal.mu guards it. The rest is its goroutine's alone.

	fs    disk.FS
	key   Key
	path  string
	newer map[string]bool

	linked    bool            // the folder's own name is durable
	exists    map[int32]bool  // a file of ours may be there, now or after a power cut
	durable   map[int32]Entry // the file holds just this, whatever happens
	unwritten map[int32]Entry
	unremoved map[int32]bool
}

func (j *Journal) newFolder(key Key) *folder {
	return &folder{
		writer:    writer{behind: map[int32]bool{}, touched: map[int32]bool{}, wake: make(chan struct{}, 1)},
		fs:        j.fs,
		key:       key,
		path:      filepath.Join(j.dir, folderName(key)),
		newer:     j.newer,
		exists:    map[int32]bool{},
		durable:   map[int32]Entry{},
		unwritten: map[int32]Entry{},
		unremoved: map[int32]bool{},
	}
}

func (f *folder) empty() bool { return len(f.exists) == 0 && len(f.unwritten) == 0 }

func (f *folder) file(partition int32) string {
	return filepath.Join(f.path, strconv.Itoa(int(partition)))
}

func (f *folder) put(entries []Entry) error {
	var failed failures
	for _, e := range entries {
		if old, ok := f.durable[e.Partition]; ok && old == e {
			continue
		}
		if path := f.file(e.Partition); f.newer[path] {
			failed.add(fmt.Errorf("%s is of a newer version of klease, and is left alone; upgrade, or move it away and restart", path), e.Partition)
			continue
		}
		delete(f.durable, e.Partition)
		delete(f.unremoved, e.Partition)
		f.unwritten[e.Partition] = e
	}
	if len(f.unwritten) > 0 {
		f.writeAll(&failed)
	}
	return failed.err()
}

func (f *folder) writeAll(failed *failures) {
	partitions := slices.Sorted(maps.Keys(f.unwritten))
	if err := f.link(); err != nil {
		failed.add(err, partitions...)
		return
	}
	for _, p := range f.change(partitions, f.write, failed) {
		f.durable[p] = f.unwritten[p]
		delete(f.unwritten, p)
	}
}

// link makes the folder, durably. It always tries, in case someone has removed it.
func (f *folder) link() error {
	if err := f.fs.Mkdir(f.path); err == nil {
		f.linked = false
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	if f.linked {
		return nil
	}
	err := f.fs.SyncDir(filepath.Dir(f.path))
	f.linked = err == nil
	return err
}

func (f *folder) write(partition int32) error {
	data, err := encode(f.key, f.unwritten[partition])
	if err != nil {
		return err
	}
	fill := func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
	return disk.WriteTemp(f.fs, f.path, fill, func(temp string) error {
		f.exists[partition] = true
		return f.fs.Rename(temp, f.file(partition))
	})
}

func (f *folder) delete(partitions []int32) error {
	for _, p := range partitions {
		delete(f.durable, p)
		delete(f.unwritten, p)
		if f.exists[p] {
			f.unremoved[p] = true
		}
	}
	if len(f.unremoved) == 0 {
		return nil
	}
	var failed failures
	partitions = slices.Sorted(maps.Keys(f.unremoved))
	// If someone has removed the whole folder, this gives the sync something to act on.
	if _, err := f.fs.Stat(f.path); errors.Is(err, fs.ErrNotExist) {
		if err := f.link(); err != nil {
			failed.add(err, partitions...)
			return failed.err()
		}
	}
	for _, p := range f.change(partitions, f.remove, &failed) {
		delete(f.exists, p)
		delete(f.unremoved, p)
	}
	return failed.err()
}

func (f *folder) remove(partition int32) error {
	if err := f.fs.Remove(f.file(partition)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// change applies step to each partition, syncs the folder once, and returns those that are done.
func (f *folder) change(partitions []int32, step func(int32) error, failed *failures) []int32 {
	var done []int32
	for _, p := range partitions {
		if err := step(p); err != nil {
			failed.add(err, p)
		} else {
			done = append(done, p)
		}
	}
	if len(done) == 0 {
		return nil
	}
	if err := f.fs.SyncDir(f.path); err != nil {
		failed.add(err, done...)
		return nil
	}
	return done
}

// failures keeps the first cause only: a full disk fails a thousand partitions in the same way.
type failures struct {
	partitions []int32
	cause      error
}

func (f *failures) add(err error, partitions ...int32) {
	f.partitions = append(f.partitions, partitions...)
	if f.cause == nil {
		f.cause = err
	}
}

func (f *failures) err() error {
	if f.cause == nil {
		return nil
	}
	slices.Sort(f.partitions)
	return fmt.Errorf("partitions %v: %w", f.partitions, f.cause)
}
