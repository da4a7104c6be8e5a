package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
)

const (
	loadsAtOnce = 8
	maxReadings = 5
)

// A Table is one that klease has taken.
type Table struct {
	Name   string
	Source chain.Source
}

// TableFaultf returns a Fault of a table as a whole.
func TableFaultf(name, format string, args ...any) *Fault {
	return Faultf("table "+name, format, args...)
}

// findTables adds the selected tables to a listing. inStore has the folders that the store was seen to have tables in.
func (c *Catalog) findTables(ctx context.Context, l *Listing, inStore map[string]bool, hasFolder func(topic string) bool) error {
	tried := map[string]bool{}
	for _, name := range c.TableNames {
		if c.Only.HasTopic(c.topicOf(name)) {
			tried[name] = true
		}
	}
	for _, topic := range c.Only.names {
		if c.Store == nil && c.TableNames[topic] == "" {
			tried[topic] = true
		}
	}
	maps.Copy(tried, inStore)
	if err := c.loadTables(ctx, l, slices.Sorted(maps.Keys(tried))); err != nil {
		return err
	}
	// Topics that are named cost little, and need no right to list the rest, if their tables are where they should be.
	lost := slices.ContainsFunc(c.Only.names, func(topic string) bool { return !hasFolder(topic) && !l.hasTable(c, topic) })
	if lost || c.Store == nil && !c.Only.isNamed() {
		names, err := c.Tables.Names(ctx)
		if err == nil {
			err = c.loadTables(ctx, l, slices.DeleteFunc(names, func(name string) bool { return tried[name] }))
		}
		if err != nil {
			return err
		}
	}
	slices.SortFunc(l.Tables, func(a, b *Table) int { return cmp.Compare(a.Name, b.Name) })
	for _, topic := range slices.Sorted(maps.Keys(c.TableNames)) {
		if c.Only.HasTopic(topic) && !l.hasTable(c, topic) {
			return fmt.Errorf("found no table %q there that holds the topic %q", c.TableNames[topic], topic)
		}
	}
	return nil
}

// topicOf guesses a table's topic from its name.
func (c *Catalog) topicOf(name string) string {
	for topic, its := range c.TableNames {
		if its == name {
			return topic
		}
	}
	return name
}

func (l *Listing) hasTable(c *Catalog, topic string) bool {
	return slices.ContainsFunc(l.Tables, func(t *Table) bool { return t.Source.Topic == topic }) ||
		l.Unread[cmp.Or(c.TableNames[topic], topic)] != nil
}

func (c *Catalog) loadTables(ctx context.Context, l *Listing, names []string) error {
	found, errs := make([]*Table, len(names)), make([]error, len(names))
	var loads errgroup.Group
	loads.SetLimit(loadsAtOnce)
	for i, name := range names {
		loads.Go(func() error {
			found[i], errs[i] = c.loadTable(ctx, name)
			return nil
		})
	}
	_ = loads.Wait() // The errors are in errs.
	for i, name := range names {
		switch t, err := found[i], errs[i]; {
		case err != nil && !chain.IsPermanent(err):
			return fmt.Errorf("reading table %q: %w", name, err)
		case err != nil && c.Only.HasTopic(c.topicOf(name)):
			l.Unread[name] = TableFaultf(name, "cannot be read: %v", err)
		case t != nil && c.Only.HasTopic(t.Source.Topic) && cmp.Or(c.TableNames[t.Source.Topic], name) == name:
			l.Tables = append(l.Tables, t)
		}
	}
	return nil
}

// loadTable returns nil unless there is a table that klease has taken.
func (c *Catalog) loadTable(ctx context.Context, name string) (*Table, error) {
	t, err := c.Tables.Load(ctx, name)
	if errors.Is(err, meta.ErrNoTable) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	source, taken, err := table.SourceOf(t.Metadata)
	if !taken {
		return nil, err
	}
	return &Table{name, source}, nil
}

// isOfTable reports whether a file shows that its folder at the top of the store is a table, with or without a catalog.
func isOfTable(name string) bool {
	_, inside, _ := strings.Cut(name, "/")
	return strings.HasPrefix(inside, "metadata/") && (strings.HasSuffix(inside, ".metadata.json") || inside == "metadata/version-hint.text")
}

// NotSegments returns an error if the listing has tables, for a command that works only on segments. It ends with what to use.
func (l *Listing) NotSegments(command, instead string) error {
	names := slices.Collect(maps.Keys(l.Unread))
	for _, t := range l.Tables {
		names = append(names, t.Name)
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	what := fmt.Sprintf("%q is an Iceberg table", names[0])
	if len(names) > 1 {
		what = fmt.Sprintf("%q and %d more are Iceberg tables", names[0], len(names)-1)
	}
	if len(l.Folders) > 0 {
		instead += ". Give -t to choose only the folders of segments"
	}
	return fmt.Errorf("%s is for segments, and %s; %s", command, what, instead)
}

var errExpired = errors.New("its snapshots expire faster than they can be read; raise its property history.expire.max-snapshot-age-ms")

// Read calls read with a table as it is now. It does so again if read returns what Needs or Unlisted give for a snapshot that has expired.
func (c *Catalog) Read(ctx context.Context, listed *Table, read func(*meta.Table) error) error {
	for reading := 1; ; reading++ {
		t, err := c.Tables.Load(ctx, listed.Name)
		if err == nil {
			err = read(t)
		}
		if _, isFault := errors.AsType[*Fault](err); err == nil || isFault {
			return err
		}
		if !errors.Is(err, errExpired) || reading == maxReadings {
			return fmt.Errorf("table %q: %w", listed.Name, err)
		}
	}
}

// Needs returns nil if a file that is missing is one that the table still needs.
func (c *Catalog) Needs(ctx context.Context, t *meta.Table, path string) error {
	now, err := c.Tables.Load(ctx, t.Name)
	if err != nil || now.Snapshot(*t.CurrentID) != nil {
		return err
	}
	for entry, err := range table.Live(ctx, now) {
		if err == nil && entry.DataFile().FilePath() == path {
			return nil
		}
	}
	return errExpired
}

// Unlisted explains a failure to read the manifests of a table's current snapshot.
func (c *Catalog) Unlisted(ctx context.Context, t *meta.Table, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		if now, err := c.Tables.Load(ctx, t.Name); err != nil {
			return err
		} else if now.Snapshot(*t.CurrentID) == nil {
			return errExpired
		}
	}
	return cmp.Or[error](ctx.Err(), TableFaultf(t.Name, "has a manifest that cannot be read: %v", err))
}
