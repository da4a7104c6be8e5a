package disktest

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/klease-io/klease/internal/storage/disk"
)

// do asks the hook, then runs an operation under the lock.
func (m *FS) do(op Op, path string, run func() error) error {
	m.mu.Lock()
	hook := m.hook
	m.mu.Unlock()
	var err error
	if hook != nil {
		err = hook(op, path)
	}
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		err = run()
	}
	if err == nil || errors.Is(err, ErrSkip) {
		return nil
	}
	return &fs.PathError{Op: string(op), Path: path, Err: err}
}

// A slot is a name in a folder, and what has that name, if anything does.
type slot struct {
	folder *node
	name   string
	node   *node
}

func (m *FS) slot(path string) (slot, error) {
	s := slot{node: m.root}
	path = filepath.ToSlash(path[len(filepath.VolumeName(path)):])
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		if s.node == nil {
			return s, fs.ErrNotExist
		}
		if !s.node.isDir() {
			return s, syscall.ENOTDIR
		}
		s = slot{s.node, name, s.node.entries[name]}
	}
	return s, nil
}

// on runs an operation on something that must exist.
func (m *FS) on(op Op, path string, run func(slot) error) error {
	return m.do(op, path, func() error {
		s, err := m.slot(path)
		if err != nil {
			return err
		}
		if s.node == nil {
			return fs.ErrNotExist
		}
		return run(s)
	})
}

// add gives a node a name that must be free.
func (m *FS) add(path string, n *node) error {
	s, err := m.slot(path)
	if err != nil {
		return err
	}
	if s.node != nil {
		return fs.ErrExist
	}
	s.folder.change(change{s.name: n})
	return nil
}

// Create implements disk.FS.
func (m *FS) Create(path string) (disk.Writer, error) {
	w := &handle{m, path, &node{held: true}}
	if err := m.do(Create, path, func() error { return m.add(path, w.node) }); err != nil {
		return nil, err
	}
	return w, nil
}

// Open implements disk.FS.
func (m *FS) Open(path string) (r disk.Reader, err error) {
	err = m.on(Open, path, func(s slot) error {
		r = reader{bytes.NewReader(slices.Clone(s.node.data)), s.node.info(s.name)}
		return nil
	})
	return r, err
}

// Stat implements disk.FS.
func (m *FS) Stat(path string) (info fs.FileInfo, err error) {
	err = m.on(Stat, path, func(s slot) error {
		info = s.node.info(s.name)
		return nil
	})
	return info, err
}

// ReadDir implements disk.FS. It lists backwards, to catch a caller that counts on an order.
func (m *FS) ReadDir(path string) (entries []fs.DirEntry, err error) {
	err = m.on(ReadDir, path, func(s slot) error {
		if !s.node.isDir() {
			return syscall.ENOTDIR
		}
		for _, name := range slices.Backward(slices.Sorted(maps.Keys(s.node.entries))) {
			entries = append(entries, fs.FileInfoToDirEntry(s.node.entries[name].info(name)))
		}
		return nil
	})
	return entries, err
}

// Mkdir implements disk.FS.
func (m *FS) Mkdir(path string) error {
	return m.do(Mkdir, path, func() error { return m.add(path, newFolder()) })
}

// SyncDir implements disk.FS.
func (m *FS) SyncDir(path string) error {
	return m.on(SyncDir, path, func(s slot) error {
		s.node.sync()
		return nil
	})
}

// Publish implements disk.FS, as a link.
func (m *FS) Publish(from, to string) error {
	return m.on(Publish, from, func(s slot) error { return m.add(to, s.node) })
}

// Rename implements disk.FS.
func (m *FS) Rename(from, to string) error {
	return m.on(Rename, from, func(s slot) error {
		target, err := m.slot(to)
		switch {
		case err != nil:
		case target.folder == s.folder:
			s.folder.change(change{s.name: nil, target.name: s.node})
		default: // Each folder may lose its half.
			target.folder.change(change{target.name: s.node})
			s.folder.change(change{s.name: nil})
		}
		return err
	})
}

// Remove implements disk.FS.
func (m *FS) Remove(path string) error {
	return m.on(Remove, path, func(s slot) error {
		if len(s.node.entries) > 0 {
			return syscall.ENOTEMPTY
		}
		s.folder.change(change{s.name: nil})
		return nil
	})
}

// RemoveAbandoned implements disk.FS.
func (m *FS) RemoveAbandoned(path string) error {
	return m.on(Remove, path, func(s slot) error {
		if !s.node.held {
			s.folder.change(change{s.name: nil})
		}
		return nil
	})
}

// Lock implements disk.FS.
func (m *FS) Lock(path string) (lock io.Closer, err error) {
	err = m.do(Lock, path, func() error {
		if err := m.add(path, &node{}); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		s, _ := m.slot(path) // add has just found it
		if s.node.held {
			return disk.ErrLocked
		}
		s.node.held = true
		lock = &handle{m, path, s.node}
		return nil
	})
	return lock, err
}

type handle struct {
	fs   *FS
	path string
	node *node
}

func (h *handle) Write(p []byte) (n int, err error) {
	err = h.fs.do(Write, h.path, func() error {
		h.node.data, n = append(h.node.data, p...), len(p)
		return nil
	})
	return n, err
}

func (h *handle) Sync() error {
	err := h.fs.do(Sync, h.path, func() error {
		h.node.sync()
		return nil
	})
	if err != nil {
		h.fs.mu.Lock()
		defer h.fs.mu.Unlock()
		h.node.spoiled = true
	}
	return err
}

func (h *handle) Close() error {
	h.fs.mu.Lock()
	defer h.fs.mu.Unlock()
	h.node.held = false
	return nil
}

type reader struct {
	*bytes.Reader
	info info
}

func (r reader) Stat() (fs.FileInfo, error) { return r.info, nil }
func (r reader) Close() error               { return nil }
