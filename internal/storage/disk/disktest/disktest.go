// Package disktest is a file system in memory that loses what a real one may.
//
// It promises less than common disks do. Syncing a file does not save its name, syncing a folder
// saves neither its files' bytes nor its own name, and unsynced changes survive in any combination.
package disktest

import (
	"errors"
	"math/rand/v2"
	"sync"
)

// An Op is a kind of operation: a method of disk.FS, or of a file being written.
type Op string

// The operations. Remove stands for RemoveAbandoned too.
const (
	Create  Op = "create"
	Write   Op = "write"
	Sync    Op = "sync"
	Open    Op = "open"
	Stat    Op = "stat"
	ReadDir Op = "readdir"
	Mkdir   Op = "mkdir"
	SyncDir Op = "syncdir"
	Publish Op = "publish"
	Rename  Op = "rename"
	Remove  Op = "remove"
	Lock    Op = "lock"
)

// Errors for a Hook to return.
var (
	ErrCrashed = errors.New("crashed")
	ErrFull    = errors.New("no space left on device")
	ErrIO      = errors.New("input/output error")
	// ErrSkip makes an operation report success without being done, to plant a missing sync.
	ErrSkip = errors.New("skipped")
)

// A Hook is called before each operation, with no lock held. Its error fails the operation.
type Hook func(op Op, path string) error

// An FS is a disk.FS. It is safe for concurrent use.
type FS struct {
	mu   sync.Mutex // guards every node, and hook
	root *node
	hook Hook
}

// New returns an empty file system.
func New() *FS { return &FS{root: newFolder()} }

// Intercept sets the hook, or with nil removes it.
func (m *FS) Intercept(hook Hook) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hook = hook
}

// Count intercepts the operations from now on, and tallies them by kind.
func (m *FS) Count() map[Op]int {
	ops := map[Op]int{}
	m.Intercept(func(op Op, _ string) error {
		ops[op]++
		return nil
	})
	return ops
}

// Fail returns a hook that fails every operation of one kind.
func Fail(kind Op, err error) Hook {
	return func(op Op, _ string) error {
		if op == kind {
			return err
		}
		return nil
	}
}

// Full is a hook that fails whatever needs space.
func Full(op Op, _ string) error {
	if op == Write || op == Mkdir || op == Publish || op == Rename {
		return ErrFull
	}
	return nil
}

// Kill ends the processes: their locks and the hook go, and the cache stays.
func (m *FS) Kill() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hook = nil
	m.root.walk("", func(_ string, n *node) { n.held = false })
}

// PowerCut is a Kill that also loses what was not synced: everything, or given luck a random part.
func (m *FS) PowerCut(luck *rand.Rand) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hook = nil
	m.root.walk("", func(_ string, n *node) {
		n.held = false
		n.forget(luck)
	})
}

// Files returns the contents of every file, by slash-separated path. It is no operation.
func (m *FS) Files() map[string]string {
	m.mu.Lock()
	defer m.mu.Unlock()
	files := map[string]string{}
	m.root.walk("", func(path string, n *node) {
		if !n.isDir() {
			files[path] = string(n.data)
		}
	})
	return files
}
