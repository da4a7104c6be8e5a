// Package format sets up the segment format that the command's flags ask for.
package format

import (
	"log/slog"
	"slices"
	"strings"

	"github.com/klease-io/klease/internal/cli/usage"
	"github.com/klease-io/klease/internal/settings"
	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/jsonl"
	"github.com/klease-io/klease/segment/parquet"
	"github.com/klease-io/klease/segment/typed"
)

// Readers returns the formats that between them read every segment, typed ones too.
func Readers() []files.Format { return []files.Format{parquet.Format{}, jsonl.Format{}} }

// A Choice is what the flags say of the format to write.
type Choice struct {
	Name, Compression string

	// For typed and iceberg.
	Registry                   string
	Schemas, Messages          []string // each [TOPIC=]VALUE
	ImportPaths                []string
	Omit                       []string // each [TOPIC=]FIELD
	ConnectJSON, DecodeKeys    bool
	DropRaw, StopOnUndecodable bool

	// For iceberg only. With no Catalog, the tables are in the output's store.
	Catalog, Namespace       string
	CatalogSettings, Tables  map[string]string
	KeepRaw, ConflictColumns bool

	Given func(flag string) bool // whether the user set it
}

// New returns the format, unless IsTable. topics are those to be stored, or nil if that is not known yet.
func (c Choice) New(s *settings.Settings, topics []string, log *slog.Logger) (segment.Format, error) {
	compression := map[string]parquet.Compression{"snappy": parquet.Snappy, "zstd": parquet.Zstd}[c.Compression]
	if err := c.refuse("--format iceberg", tableFlags...); err != nil {
		return nil, err
	}
	const decoding = "--format typed or iceberg"
	switch {
	case c.Name == "parquet":
		return parquet.Format{Compression: compression}, c.refuse(decoding, typedFlags...)
	case c.Name == "jsonl" && c.Given("compression"):
		return nil, usage.Errorf("--compression is for parquet, typed and iceberg; --format jsonl is always gzip")
	case c.Name == "jsonl":
		return jsonl.Format{}, c.refuse(decoding, typedFlags...)
	}
	cfg, err := c.typedConfig(s, topics, log)
	if err != nil {
		return nil, err
	}
	cfg.Compression = compression
	format, err := typed.New(cfg)
	if err != nil {
		return nil, usage.Error{Err: err}
	}
	return format, nil
}

var (
	typedFlags = []string{"registry", "schema", "message", "import-path", "connect-json", "decode-keys", "omit", "drop-raw", "on-undecodable"}
	tableFlags = []string{"catalog", "namespace", "catalog-set", "table", "keep-raw", "on-conflict"}
)

// refuse is for flags that would do nothing without what they need.
func (c Choice) refuse(needed string, flags ...string) error {
	for _, flag := range flags {
		if c.Given(flag) {
			return usage.Errorf("--%s needs %s", flag, needed)
		}
	}
	return nil
}

// typedConfig loads the schemas, and checks that each topic has a schema or a registry. A table may do without both.
func (c Choice) typedConfig(s *settings.Settings, topics []string, log *slog.Logger) (cfg typed.Config, err error) {
	cfg = typed.Config{
		ConnectJSON: c.ConnectJSON, DecodeKeys: c.DecodeKeys, DropRaw: c.DropRaw, Topics: topics, Logger: log,
		StopOnUndecodable: c.StopOnUndecodable, KeepUndecodable: c.Given("on-undecodable") && !c.StopOnUndecodable,
	}
	if cfg.Omit, cfg.TopicOmit, err = c.omitted(topics); err != nil {
		return cfg, err
	}
	if cfg.Registry, err = s.Registry(c.Registry); err != nil {
		return cfg, usage.Error{Err: err}
	}
	if cfg.TopicSchemas, err = c.loadSchemas(topics); err != nil {
		return cfg, err
	}
	cfg.Schema = cfg.TopicSchemas[""]
	switch {
	case c.ConnectJSON && len(c.Schemas) > 0:
		return cfg, usage.Errorf("--connect-json takes no --schema, since the values carry their own")
	case c.DecodeKeys && cfg.Registry == nil && !c.ConnectJSON:
		return cfg, usage.Errorf("--decode-keys needs a registry (-r), or --connect-json")
	case cfg.Registry != nil || cfg.Schema != nil || c.ConnectJSON:
		return cfg, nil
	case len(cfg.TopicSchemas) == 0 && c.IsTable():
		return cfg, c.refuse("a registry (-r), a schema (--schema) or --connect-json; without one, a table has only Kafka's columns", "omit", "drop-raw", "on-undecodable", "on-conflict")
	case len(cfg.TopicSchemas) == 0:
		return cfg, usage.Errorf("--format typed needs a registry (-r) or a schema (--schema); for JSON, 'klease schema' drafts one")
	}
	for _, topic := range topics {
		if cfg.TopicSchemas[topic] == nil {
			return cfg, usage.Errorf("topic %q has no schema: give --schema %[1]s=FILE, or a registry with -r", topic)
		}
	}
	return cfg, nil
}

// CheckOmitted refuses a path for a topic that is not among those that a pattern matches now.
func (c Choice) CheckOmitted(topics []string) error {
	_, _, err := c.omitted(append([]string{}, topics...))
	return err
}

// omitted sorts the paths of --omit into those for all topics and those for one.
func (c Choice) omitted(topics []string) (all []string, byTopic map[string][]string, _ error) {
	byTopic = map[string][]string{}
	for _, given := range c.Omit {
		switch m := topicAndValue.FindStringSubmatch(given); {
		case m == nil:
			all = append(all, strings.TrimSpace(given))
		case topics != nil && !slices.Contains(topics, m[1]):
			return nil, nil, usage.Errorf("--omit %s: %q is not among the topics of -t", given, m[1])
		default:
			byTopic[m[1]] = append(byTopic[m[1]], strings.TrimSpace(m[2]))
		}
	}
	return all, byTopic, nil
}
