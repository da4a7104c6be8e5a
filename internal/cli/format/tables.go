package format

import (
	"log/slog"
	"maps"
	"slices"

	"github.com/klease-io/klease/internal/cli/usage"
	"github.com/klease-io/klease/internal/settings"
	"github.com/klease-io/klease/segment/iceberg"
	"github.com/klease-io/klease/segment/typed"
)

// IsTable reports whether the records go into Iceberg tables, and not into segment files.
func (c Choice) IsTable() bool { return c.Name == "iceberg" }

// TableConfig is New for tables. It leaves the Store to the caller.
func (c Choice) TableConfig(s *settings.Settings, topics []string, log *slog.Logger) (cfg iceberg.Config, err error) {
	switch {
	case c.KeepRaw && c.DropRaw:
		return cfg, usage.Errorf("--keep-raw and --drop-raw contradict each other")
	case c.Given("drop-raw") && !c.DropRaw && !c.KeepRaw:
		return cfg, usage.Errorf("--drop-raw=false does nothing for a table; to keep every value's bytes, give --keep-raw")
	case c.KeepRaw && len(c.Omit) > 0:
		return cfg, usage.Errorf("--keep-raw would keep the fields that --omit leaves out")
	}
	for _, topic := range slices.Sorted(maps.Keys(c.Tables)) {
		if topics != nil && !slices.Contains(topics, topic) {
			return cfg, usage.Errorf("--table: %q is not among the topics given with -t", topic)
		}
		// Without this, whichever of the two came first would take the table.
		if name := c.Tables[topic]; c.Tables[name] == "" && slices.Contains(topics, name) {
			return cfg, usage.Errorf("--table gives topic %q the table of topic %q; a table holds one topic", topic, name)
		}
	}
	cfg = iceberg.Config{
		Catalog: c.Catalog, Namespace: c.Namespace, Settings: c.CatalogSettings, Tables: c.Tables,
		KeepRaw: c.KeepRaw, ConflictColumns: c.ConflictColumns, Snappy: c.Given("compression") && c.Compression == "snappy", Logger: log,
	}
	if cfg.Typed, err = c.typedConfig(s, topics, log); err != nil {
		return cfg, err
	}
	// The sink checks the schemas too, but by then the output's folder has been made.
	if len(cfg.Typed.TopicSchemas) > 0 {
		if _, err := typed.New(cfg.Typed); err != nil {
			return cfg, usage.Error{Err: err}
		}
	}
	return cfg, nil
}
