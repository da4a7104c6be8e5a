package main

import (
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/klease-io/klease/internal/cli/settings"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/jsonl"
	"github.com/klease-io/klease/segment/parquet"
	"github.com/klease-io/klease/segment/typed"
)

// typedFlags are those of --format typed.
type typedFlags struct {
	registry          string
	schemas, messages []string
	dropRaw           bool
	onUndecodable     choice

	given func(flag string) bool
}

func (f *typedFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.given = flags.Changed
	flags.StringVarP(&f.registry, "registry", "r", "", "typed: the schema registry's `URL` (default: schema.registry.url in the settings)")
	flags.StringArrayVar(&f.schemas, "schema", nil, "typed: `[TOPIC=]FILE` for records with no schema ID: .json, .avsc, .proto or a descriptor set")
	flags.StringArrayVar(&f.messages, "message", nil, "typed: `[TOPIC=]NAME` of the Protobuf message in --schema")
	flags.BoolVar(&f.dropRaw, "drop-raw", false, "typed: keep a value's bytes only where its columns do not hold everything")
	f.onUndecodable.register(cmd, flags, "on-undecodable", "typed: what to do with a record that does not fit its schema", "keep", "stop")
}

// newFormat returns the format that the flags ask for.
func (f *ingestFlags) newFormat(a *app, s *settings.Settings) (segment.Format, error) {
	compression := map[string]parquet.Compression{"snappy": parquet.Snappy, "zstd": parquet.Zstd}[f.codec.value]
	switch {
	case f.format.value == "parquet":
		return parquet.Format{Compression: compression}, f.typed.refuse()
	case f.format.value == "jsonl" && f.typed.given("compression"):
		return nil, wrongf("--compression is for parquet and typed; --format jsonl is always gzip")
	case f.format.value == "jsonl":
		return jsonl.Format{}, f.typed.refuse()
	}
	cfg, err := f.typed.config(s, f.topics, a.log)
	if err != nil {
		return nil, err
	}
	cfg.Compression = compression
	return typed.New(cfg)
}

// refuse is for the other formats, with which these flags would do nothing.
func (f *typedFlags) refuse() error {
	for _, flag := range []string{"registry", "schema", "message", "drop-raw", "on-undecodable"} {
		if f.given(flag) {
			return wrongf("--%s needs --format typed", flag)
		}
	}
	return nil
}

// config loads the schemas. topics are those to be stored, or nil if that is not known yet.
func (f *typedFlags) config(s *settings.Settings, topics []string, log *slog.Logger) (cfg typed.Config, err error) {
	cfg = typed.Config{DropRaw: f.dropRaw, StopOnUndecodable: f.onUndecodable.value == "stop", Logger: log}
	if cfg.Registry, err = s.Registry(f.registry); err != nil {
		return cfg, wrongCall{err}
	}
	if cfg.TopicSchemas, err = f.loadSchemas(topics); err != nil {
		return cfg, err
	}
	cfg.Schema = cfg.TopicSchemas[""]
	if cfg.Registry != nil || cfg.Schema != nil {
		return cfg, nil
	}
	if len(cfg.TopicSchemas) == 0 {
		return cfg, wrongf("--format typed needs a registry (-r) or a schema (--schema); for JSON, 'klease schema' drafts one")
	}
	for _, topic := range topics {
		if cfg.TopicSchemas[topic] == nil {
			return cfg, wrongf("topic %q has no schema: give --schema %[1]s=FILE, or a registry with -r", topic)
		}
	}
	return cfg, nil
}

// loadSchemas returns each topic's schema, and under "" that of the others.
func (f *typedFlags) loadSchemas(topics []string) (map[string]*typed.Schema, error) {
	files, err := byTopic("schema", f.schemas, topics)
	if err != nil {
		return nil, err
	}
	messages, err := byTopic("message", f.messages, topics)
	if err != nil {
		return nil, err
	}
	if err := pairUp(files, messages); err != nil {
		return nil, err
	}
	schemas := map[string]*typed.Schema{}
	for _, topic := range slices.Sorted(maps.Keys(files)) {
		if schemas[topic], err = typed.LoadSchema(files[topic], messages[topic]); err != nil {
			if strings.Contains(err.Error(), "name the message") {
				return nil, wrongf("%w, with --message", err)
			}
			return nil, wrongCall{err}
		}
	}
	return schemas, nil
}

// pairUp gives each message a file of the same topic.
func pairUp(files, messages map[string]string) error {
	if only := slices.Collect(maps.Keys(files)); len(only) == 1 && len(messages) == 1 && messages[""] != "" {
		message := messages[""] // --schema orders=shop.proto --message Order
		clear(messages)
		messages[only[0]] = message
	}
	shared := files[""]
	for topic, message := range messages {
		switch {
		case files[topic] != "":
		case shared == "":
			return wrongf("--message %s has no --schema to go with it", message)
		default: // --schema shop.proto --message orders=Order --message refunds=Refund
			if files[topic] = shared; messages[""] == "" {
				delete(files, "")
			}
		}
	}
	return nil
}

var topicAndValue = regexp.MustCompile(`^\s*([A-Za-z0-9._-]+)\s*=\s*(.*)$`)

// byTopic reads the values of a flag that takes [TOPIC=]VALUE. One with no topic is under "".
func byTopic(flag string, values, topics []string) (map[string]string, error) {
	found := map[string]string{}
	for _, given := range values {
		topic, value := "", given
		if m := topicAndValue.FindStringSubmatch(given); m != nil {
			topic, value = m[1], m[2]
		}
		switch {
		case value == "":
			return nil, wrongf("--%s %q lacks its value", flag, given)
		case topic != "" && topics != nil && !slices.Contains(topics, topic):
			return nil, wrongf("--%s %s: %q is not among the topics given with -t", flag, given, topic)
		case found[topic] != "":
			return nil, wrongf("--%s %s is the second for the same topics; write each as TOPIC=...", flag, given)
		}
		found[topic] = value
	}
	return found, nil
}
