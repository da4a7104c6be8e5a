// Package catalog finds and opens what a store holds, for the commands that look after one. It needs no schema.
package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/internal/storage/layout"
)

// A Catalog is a part of a store, or of a namespace of tables.
type Catalog struct {
	Store   files.Store // nil if there are only the tables of a REST catalog
	Formats []files.Format
	Only    Selection

	Tables     meta.Catalog      // nil if none are looked for
	TableNames map[string]string // by topic; no other table of these topics is selected
}

// A Listing is what the names in a store say.
type Listing struct {
	Folders []*Folder // by topic
	Strays  []string  // files that readers would take for segments, but are not named as segments are

	Tables []*Table          // by name
	Unread map[string]*Fault // by name: tables that cannot be read, and may be klease's
}

// A Folder is one topic's part of the store.
type Folder struct {
	Topic  string
	Chains []*Chain // by partition
}

// A Chain is one partition's segments, oldest first. It has at least one.
type Chain struct {
	Topic     string
	Partition int32
	Places    []layout.Place
}

// List sorts the selected files into chains. It opens none but the tables' metadata. A topic that was named and is not there is an error.
func (c *Catalog) List(ctx context.Context) (*Listing, error) {
	l := Listing{Unread: map[string]*Fault{}}
	folders, tables := map[string]*Folder{}, map[string]bool{}
	topOf := func(name string) string { return name[:max(0, strings.Index(name, "/"))] }
	for _, prefix := range c.Only.prefixes() {
		if c.Store == nil {
			break
		}
		for name, err := range c.Store.List(ctx, prefix, "") {
			if err != nil {
				return nil, err
			}
			if c.sort(name, &l, folders); isOfTable(name) {
				tables[topOf(name)] = true
			}
		}
	}
	if c.Tables != nil {
		l.Strays = slices.DeleteFunc(l.Strays, func(name string) bool { return tables[topOf(name)] && folders[topOf(name)] == nil })
		if err := c.findTables(ctx, &l, tables, func(topic string) bool { return folders[topic] != nil }); err != nil {
			return nil, err
		}
	}
	if err := c.checkFound(&l, folders, len(tables) > 0); err != nil {
		return nil, err
	}
	for _, f := range folders {
		slices.SortFunc(f.Chains, func(a, b *Chain) int { return cmp.Compare(a.Partition, b.Partition) })
		l.Folders = append(l.Folders, f)
	}
	slices.SortFunc(l.Folders, func(a, b *Folder) int { return cmp.Compare(a.Topic, b.Topic) })
	return &l, nil
}

func (c *Catalog) checkFound(l *Listing, folders map[string]*Folder, sawTables bool) error {
	kind := "folder"
	if c.Store == nil {
		kind = "table"
	} else if sawTables {
		kind = "folder or table"
	}
	for _, topic := range c.Only.names {
		if folders[topic] == nil && !l.hasTable(c, topic) {
			return fmt.Errorf("found no %s of the topic %q there", kind, topic)
		}
	}
	switch {
	case len(folders)+len(l.Tables)+len(l.Unread) > 0:
		return nil
	case len(c.Only.patterns) > 0:
		return fmt.Errorf("found no %s there whose topic matches", kind)
	case c.Store == nil:
		return errors.New("found no table there that klease has written")
	case sawTables:
		return errors.New("found no topic's folder there, only Iceberg tables that klease has not written or that a catalog keeps; for those, ls and verify take --catalog")
	}
	return errors.New("found no topic's folder there; give the location that was the --out")
}

func (c *Catalog) sort(name string, l *Listing, folders map[string]*Folder) {
	topic, _, _ := strings.Cut(name, "/")
	place, isSegment := layout.Parse(name)
	_, isColumns := layout.ParseColumns(name)
	known := c.formatOf(name) != nil && !isColumns
	switch {
	case !c.Only.HasTopic(topic):
		return
	case known && !isSegment:
		l.Strays = append(l.Strays, name)
		return
	case !known && name != layout.ManifestName(topic):
		return
	}
	f := folders[topic]
	if f == nil {
		f = &Folder{Topic: topic}
		folders[topic] = f
	}
	if !known || !c.Only.HasPartition(place.Partition) {
		return
	}
	if n := len(f.Chains); n == 0 || f.Chains[n-1].Partition != place.Partition {
		f.Chains = append(f.Chains, &Chain{Topic: topic, Partition: place.Partition})
	}
	last := f.Chains[len(f.Chains)-1]
	last.Places = append(last.Places, place)
}

func (c *Catalog) formatOf(name string) files.Format {
	for _, format := range c.Formats {
		if strings.HasSuffix(name, format.Extension()) {
			return format
		}
	}
	return nil
}

// A Fault is something wrong with one file or folder, as opposed to a failure to reach the store or Kafka.
type Fault struct{ Name, What string }

// Faultf returns a Fault.
func Faultf(name, format string, args ...any) *Fault {
	return &Fault{name, fmt.Sprintf(format, args...)}
}

func (f *Fault) Error() string { return f.Name + " " + f.What }

// Manifest reads a topic's manifest. One that is missing or wrong is a *Fault.
func (c *Catalog) Manifest(ctx context.Context, topic string) (m layout.Manifest, _ error) {
	name := layout.ManifestName(topic)
	file, err := c.Store.Open(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return m, Faultf(name, "is missing")
	}
	if err != nil {
		return m, err
	}
	defer file.Close() //nolint:errcheck // It was only read.
	switch m, err = layout.ReadManifest(file, file.Size()); {
	case err != nil:
		return layout.Manifest{}, Faultf(name, "cannot be read: %v", err)
	case m.Topic != topic:
		return layout.Manifest{}, Faultf(name, "belongs to the topic %q", m.Topic)
	case c.formatOf(m.Extension) == nil:
		return layout.Manifest{}, Faultf(name, "names the format %s, which this command does not read", m.Extension)
	}
	return m, nil
}
