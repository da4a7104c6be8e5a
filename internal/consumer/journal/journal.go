// Package journal remembers marks whose commit failed, so that they outlive the consumer and,
// given a folder, the process.
//
//   - An entry is on disk, whole, once Put has returned nil, and gone for good once Delete has.
//   - Memory is always up to date, whatever the disk does, and reading never waits for the disk.
//   - With nothing to put or delete, the disk is not touched.
//   - A damaged file is never believed and never deleted. A newer version's is left alone.
//
// docs/journal.md gives the layout and the format.
package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/klease-io/klease/internal/storage/disk"
)

// A Key says whose entries these are.
type Key struct{ Topic, Group, Cluster string }

// An Entry is one partition's uncommitted mark.
type Entry struct {
	Partition          int32
	Base, Mark         int64 // Base is the last offset known to be committed, or -1 for none
	Epoch              int32 // the leader epoch of the offset before Mark, or -1
	ClusterID, TopicID string
}

// Damage counts the files that loading could not use.
type Damage struct{ Truncated, Corrupt, Newer int }

const lockName = "lock"

var errClosed = errors.New("it is closed, so the disk was not changed")

// A Journal is safe for concurrent use, except that the caller serialises Put and Delete per key.
type Journal struct {
	// These are fixed once Open returns.
	fs     disk.FS
	dir    string          // "" for memory only
	newer  map[string]bool // paths of the files of a newer version
	damage Damage
	unlock func() error

	working sync.WaitGroup // calls that are using the disk; added to under mu, while not closed

	mu      sync.Mutex // guards what follows; never held across the disk
	entries map[Key]map[int32]Entry
	folders map[Key]*folder // the keys that have, or should have, a file
	closed  bool
}

// Open locks the folder, which it creates if need be, and loads every entry.
// With dir "" the journal is kept in memory only.
func Open(dir string, log *slog.Logger) (*Journal, error) { return open(disk.OS{}, dir, log) }

func open(fsys disk.FS, dir string, log *slog.Logger) (*Journal, error) {
	j := &Journal{
		fs:      fsys,
		newer:   map[string]bool{},
		unlock:  func() error { return nil },
		entries: map[Key]map[int32]Entry{},
		folders: map[Key]*folder{},
	}
	if dir == "" {
		return j, nil
	}
	lock, err := j.lock(dir)
	if err == nil {
		j.unlock = sync.OnceValue(lock.Close)
		if err = j.load(cmp.Or(log, slog.New(slog.DiscardHandler))); err != nil {
			_ = j.unlock()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open the journal in %s: %w", dir, err)
	}
	return j, nil
}

func (j *Journal) lock(dir string) (lock io.Closer, err error) {
	if j.dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if err := disk.MakeDirs(j.fs, j.dir); err != nil {
		return nil, err
	}
	lock, err = j.fs.Lock(filepath.Join(j.dir, lockName))
	if errors.Is(err, disk.ErrLocked) {
		return nil, errors.New("the folder is in use by another pool; give each pool its own")
	}
	return lock, err
}

// Get returns a partition's entry.
func (j *Journal) Get(key Key, partition int32) (Entry, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	e, ok := j.entries[key][partition]
	return e, ok
}

// All returns a copy of every entry, in order of partition.
func (j *Journal) All() map[Key][]Entry {
	j.mu.Lock()
	defer j.mu.Unlock()
	all := make(map[Key][]Entry, len(j.entries))
	for key, entries := range j.entries {
		all[key] = slices.SortedFunc(maps.Values(entries), func(a, b Entry) int {
			return cmp.Compare(a.Partition, b.Partition)
		})
	}
	return all
}

// Damage returns what Open found.
func (j *Journal) Damage() Damage { return j.damage }

// Put records entries. They are always kept in memory; an error names those that the disk lacks.
// It also writes any of the key's entries that an earlier Put could not.
func (j *Journal) Put(key Key, entries ...Entry) error {
	j.mu.Lock()
	for _, e := range entries {
		j.remember(key, e)
	}
	if j.dir != "" && j.folders[key] == nil {
		j.folders[key] = j.newFolder(key)
	}
	j.mu.Unlock()

	if err := j.onDisk(key, func(f *folder) error { return f.put(entries) }); err != nil {
		return fmt.Errorf("write the journal in %s: %w", j.dir, err)
	}
	return nil
}

// Delete forgets entries. They are always gone from memory; an error names those that the disk
// may still have. It also removes any of the key's files that an earlier Delete could not.
func (j *Journal) Delete(key Key, partitions ...int32) error {
	j.mu.Lock()
	for _, p := range partitions {
		delete(j.entries[key], p)
	}
	if len(j.entries[key]) == 0 {
		delete(j.entries, key)
	}
	j.mu.Unlock()

	if err := j.onDisk(key, func(f *folder) error { return f.delete(partitions) }); err != nil {
		return fmt.Errorf("delete from the journal in %s: %w", j.dir, err)
	}
	return nil
}

// Close waits for the disk work under way, and unlocks the folder. It can be repeated.
// Afterwards Put and Delete change memory only, and return an error that says so.
func (j *Journal) Close() error {
	j.mu.Lock()
	j.closed = true
	j.mu.Unlock()
	j.working.Wait()
	if err := j.unlock(); err != nil {
		return fmt.Errorf("unlock the journal in %s: %w", j.dir, err)
	}
	return nil
}

func (j *Journal) remember(key Key, e Entry) {
	if j.entries[key] == nil {
		j.entries[key] = map[int32]Entry{}
	}
	j.entries[key][e.Partition] = e
}

// onDisk runs work on the key's folder, if it has one, with no lock held.
func (j *Journal) onDisk(key Key, work func(*folder) error) error {
	if j.dir == "" {
		return nil
	}
	j.mu.Lock()
	f, closed := j.folders[key], j.closed
	if f != nil && !closed {
		j.working.Add(1)
		defer j.working.Done()
	}
	j.mu.Unlock()
	if closed {
		return errClosed
	}
	if f == nil {
		return nil
	}

	err := work(f)
	if f.empty() {
		j.mu.Lock()
		delete(j.folders, key)
		j.mu.Unlock()
	}
	return err
}
