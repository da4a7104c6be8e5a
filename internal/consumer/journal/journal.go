// Package journal remembers marks whose commit failed, so that they outlive the consumer and,
// given a folder, the process.
//
//   - Set and Drop change memory at once, and never wait for the disk. Neither does reading.
//   - The disk follows memory. Once a Write has succeeded, it has all that came before that Sync, whole.
//   - With nothing to change, the disk is not touched.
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

// A Journal is safe for concurrent use.
type Journal struct {
	// These are fixed once Open returns.
	fs     disk.FS
	dir    string          // "" for memory only
	newer  map[string]bool // paths of the files of a newer version
	damage Damage
	unlock func() error

	working sync.WaitGroup // the folders' writers; added to under mu, while not closed

	mu      sync.Mutex // guards what follows; never held across the disk
	entries map[Key]map[int32]Entry
	folders map[Key]*folder // the keys that have, or should have, a file
	closed  bool
}

// Open locks the folder, which it creates if need be, and loads every entry.
// With dir "" the journal is kept in memory only.
func Open(dir string, log *slog.Logger) (*Journal, error) { return OpenOn(disk.OS{}, dir, log) }

// InMemory returns a Journal that has no folder, and needs no closing.
func InMemory() *Journal {
	return &Journal{
		newer:   map[string]bool{},
		unlock:  func() error { return nil },
		entries: map[Key]map[int32]Entry{},
		folders: map[Key]*folder{},
	}
}

// OpenOn is Open on any file system.
func OpenOn(fsys disk.FS, dir string, log *slog.Logger) (*Journal, error) {
	j := InMemory()
	j.fs = fsys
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

// Set records an entry.
func (j *Journal) Set(key Key, e Entry) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.remember(key, e)
	if j.dir != "" && j.folders[key] == nil {
		j.folders[key] = j.newFolder(key)
	}
	j.touchLocked(key, e.Partition)
}

// Drop forgets an entry. It reports whether the disk may have to follow.
func (j *Journal) Drop(key Key, partition int32) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	_, had := j.entries[key][partition]
	delete(j.entries[key], partition)
	if len(j.entries[key]) == 0 {
		delete(j.entries, key)
	}
	if had {
		j.touchLocked(key, partition)
	}
	return j.folders[key] != nil && j.folders[key].behind[partition]
}

func (j *Journal) remember(key Key, e Entry) {
	if j.entries[key] == nil {
		j.entries[key] = map[int32]Entry{}
	}
	j.entries[key][e.Partition] = e
}

// Close tries once more what the disk lacks, waits for it, and unlocks the folder. It can be repeated.
// Afterwards only memory changes, and every Write gives an error that says so.
func (j *Journal) Close() error {
	j.mu.Lock()
	j.closed = true
	for _, f := range j.folders {
		f.hurry()
	}
	j.mu.Unlock()
	j.working.Wait()
	if err := j.unlock(); err != nil {
		return fmt.Errorf("unlock the journal in %s: %w", j.dir, err)
	}
	return nil
}
