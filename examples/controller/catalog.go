package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// A segment is the part of a stored file's Info that the catalog keeps.
type segment struct {
	Name  string `json:"name"`
	Start int64  `json:"start"`
	End   int64  `json:"end"`
	Rows  int64  `json:"rows"`
}

// A catalog lists one partition's segments, and is all that the controller remembers. It stands for a
// table in your database. It may fall behind the store, as after a crash, so it needs no sync.
type catalog struct {
	path     string
	segments []segment
}

func openCatalog(path string) (*catalog, error) {
	c := &catalog{path: path}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	if err != nil {
		return nil, err
	}
	return c, json.Unmarshal(data, &c.segments)
}

// next is where the partition's next assignment begins.
func (c *catalog) next() int64 {
	if len(c.segments) == 0 {
		return 0
	}
	return c.segments[len(c.segments)-1].End
}

// add lists the segments that are not listed yet. Two replicas report the same ones.
func (c *catalog) add(segments []segment) error {
	for _, s := range segments {
		if s.Start == c.next() {
			c.segments = append(c.segments, s)
		}
	}
	data, err := json.Marshal(c.segments)
	if err == nil {
		err = os.WriteFile(c.path+".tmp", data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("writing the catalog: %w", err)
	}
	return os.Rename(c.path+".tmp", c.path)
}
