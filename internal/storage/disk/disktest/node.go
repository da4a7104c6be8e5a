package disktest

import (
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

// A node is a file or a folder, both as the cache has it and as the disk does.
type node struct {
	// A file only grows, so what the disk has is a prefix.
	data    []byte
	synced  int
	spoiled bool // a sync failed, and as on Linux the next one succeeds without writing
	held    bool // open for writing, or locked

	entries map[string]*node // nil for a file
	durable map[string]*node
	pending []change
}

// A change to a folder reaches the disk whole or not at all. A nil node removes its name.
type change map[string]*node

func newFolder() *node { return &node{entries: map[string]*node{}, durable: map[string]*node{}} }

func (n *node) isDir() bool { return n.entries != nil }

func (c change) apply(entries map[string]*node) {
	for name, n := range c {
		if n == nil {
			delete(entries, name)
		} else {
			entries[name] = n
		}
	}
}

func (n *node) change(c change) {
	c.apply(n.entries)
	n.pending = append(n.pending, c)
}

func (n *node) sync() {
	if !n.spoiled {
		n.synced = len(n.data)
	}
	n.durable, n.pending = maps.Clone(n.entries), nil
}

// forget drops what was not synced: all of it, or with luck only some.
func (n *node) forget(luck *rand.Rand) {
	keep := n.synced
	if luck != nil {
		keep += luck.IntN(len(n.data) - n.synced + 1)
		if luck.IntN(2) == 0 { // the length arrived, and not all of the bytes
			clear(n.data[keep:])
			keep = len(n.data)
		}
		for _, c := range n.pending {
			if luck.IntN(2) == 0 {
				c.apply(n.durable)
			}
		}
	}
	n.data, n.synced, n.spoiled = n.data[:keep], keep, false
	n.entries, n.pending = maps.Clone(n.durable), nil
}

// walk visits a node before it looks at its entries, in an order that a seed can repeat.
func (n *node) walk(path string, visit func(path string, n *node)) {
	visit(path, n)
	for _, name := range slices.Sorted(maps.Keys(n.entries)) {
		n.entries[name].walk(path+"/"+name, visit)
	}
}

func (n *node) info(name string) info {
	if n.isDir() {
		return info{name: name, mode: fs.ModeDir}
	}
	return info{name: name, size: int64(len(n.data))}
}

type info struct {
	name string
	size int64
	mode fs.FileMode
}

func (i info) Name() string       { return i.name }
func (i info) Size() int64        { return i.size }
func (i info) Mode() fs.FileMode  { return i.mode }
func (i info) ModTime() time.Time { return time.Time{} }
func (i info) IsDir() bool        { return i.mode.IsDir() }
func (i info) Sys() any           { return nil }
