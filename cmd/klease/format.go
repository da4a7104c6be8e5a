package main

import (
	"github.com/spf13/cobra"

	"github.com/klease-io/klease/internal/cli/format"
)

// formatFlags choose the format that run, worker and copy write.
type formatFlags struct {
	format.Choice
	name, codec, onUndecodable, onConflict choice
	catalog                                catalogFlags
}

// register offers the formats that are named, of which the first is the default.
func (f *formatFlags) register(cmd *cobra.Command, names ...string) {
	flags := cmd.Flags()
	f.Given = flags.Changed
	f.name.register(cmd, flags, "format", "the segments' format; iceberg is a table, and takes the typed flags too", names...)
	f.codec.register(cmd, flags, "compression", "zstd is smaller and slower, and the default for iceberg; jsonl is always gzip", "snappy", "zstd")
	flags.StringVarP(&f.Registry, "registry", "r", "", "typed: the schema registry's `URL` (default: schema.registry.url in the settings)")
	flags.StringArrayVar(&f.Schemas, "schema", nil, "typed: `[TOPIC=]FILE` for records with no schema ID: .json, .avsc, .proto or a descriptor set")
	flags.StringArrayVar(&f.Messages, "message", nil, "typed: `[TOPIC=]NAME` of the Protobuf message in --schema")
	flags.StringArrayVar(&f.ImportPaths, "import-path", nil, "typed: a `DIR` in which to look for what --schema refers to: imports, $refs and Avro's named types")
	flags.BoolVar(&f.DropRaw, "drop-raw", false, "typed: keep a value's bytes only where its columns do not hold everything")
	flags.BoolVar(&f.ConnectJSON, "connect-json", false, "typed: values carry their own schema, as Kafka Connect's JsonConverter writes them")
	flags.BoolVar(&f.DecodeKeys, "decode-keys", false, "typed: also store the key's fields, as kafka_key_fields")
	flags.StringArrayVar(&f.Omit, "omit", nil, "typed: never store this `[TOPIC=]FIELD`, such as customer.ssn, nor any value's bytes")
	f.onUndecodable.register(cmd, flags, "on-undecodable", "typed: what to do with a record that does not fit its schema; unless it is given, a run stops if nothing decodes, or if --omit would lose a value", "keep", "stop")
	f.catalog.register(cmd)
	flags.BoolVar(&f.KeepRaw, "keep-raw", false, "iceberg: keep every value's bytes; the default for a table is --drop-raw")
	f.onConflict.register(cmd, flags, "on-conflict", "iceberg: what to do when a field's new type does not fit its column; column adds one, such as price_double", "stop", "column")
}

func (f *formatFlags) parsed() (format.Choice, error) {
	err := f.catalog.check()
	f.Catalog, f.Namespace, f.CatalogSettings, f.Tables = f.catalog.url, f.catalog.namespace, f.catalog.settings, f.catalog.tables
	f.ConflictColumns = f.onConflict.value == "column"
	f.Name, f.Compression, f.StopOnUndecodable = f.name.value, f.codec.value, f.onUndecodable.value == "stop"
	return f.Choice, err
}
