// Package catalogs finds a topic's table: in a store with no catalog, or in a REST catalog.
package catalogs

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/rest"
	"github.com/klease-io/klease/internal/iceberg/warehouse"
	"github.com/klease-io/klease/internal/storage/files"
)

// Config has the fields of the same names in package segment/iceberg.
type Config struct {
	Store     files.Store
	Catalog   string
	Namespace string
	Settings  map[string]string
	Tables    map[string]string
	Log       *slog.Logger

	ReadOnly bool // nothing in a Store is mended
}

// Open checks the Config. It makes no request.
func (c Config) Open() (meta.Catalog, error) {
	if err := c.checkTables(); err != nil {
		return nil, err
	}
	log := cmp.Or(c.Log, slog.Default())
	switch store, ours := c.Store.(warehouse.Store); {
	case (c.Store == nil) == (c.Catalog == ""):
		return nil, errors.New("the Config needs a Store or a Catalog, and not both")
	case c.Store == nil:
		return rest.New(rest.Config{URL: c.Catalog, Namespace: c.Namespace, Settings: c.Settings, ReadOnly: c.ReadOnly, Log: log})
	case c.Namespace != "" || len(c.Settings) > 0:
		return nil, errors.New("a Namespace and Settings are for a Catalog, and the Config has a Store")
	case !ours:
		return nil, errors.New("the Store must be from segment.OpenDir or package s3, since a table needs more than the methods of segment.Store")
	default:
		return &warehouse.Catalog{Store: store, Log: log, ReadOnly: c.ReadOnly}, nil
	}
}

// NameOf returns the name of a topic's table.
func (c Config) NameOf(topic string) string { return cmp.Or(c.Tables[topic], topic) }

func (c Config) checkTables() error {
	topicOf := map[string]string{}
	for _, topic := range slices.Sorted(maps.Keys(c.Tables)) {
		name := c.Tables[topic]
		if strings.TrimSpace(name) == "" {
			return fmt.Errorf("the table of topic %q has no name", topic)
		}
		if other, taken := topicOf[name]; taken {
			return fmt.Errorf("topics %q and %q both have the table %q, and a table holds one topic", other, topic, name)
		}
		topicOf[name] = topic
	}
	return nil
}
