package main

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	stock "github.com/parquet-go/parquet-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/storage/layout"
	"github.com/klease-io/klease/internal/storage/parquetfile"
	"github.com/klease-io/klease/internal/storage/recordfile"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment"
)

func codecOf(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	kt.Must(t, err)
	f, err := stock.OpenFile(bytes.NewReader(data), int64(len(data)))
	kt.Must(t, err)
	return f.Metadata().RowGroups[0].Columns[0].MetaData.Codec.String()
}

func TestAChainMayChangeItsCompression(t *testing.T) {
	t.Parallel()
	for _, format := range [][]string{nil, {"--format", "typed", "--schema", schemaFile(t, "s.json", idSchema)}} {
		topic, out := kt.Start(t).NewTopic(1), t.TempDir()
		run := runArgs(topic, out, append(format, "--exit-at-end")...)
		sendValues(topic, 0, `{"id":0}`)
		launch(t, append(run, "--compression", "zstd")...).exits(0)
		sendValues(topic, 0, `{"id":1}`)
		launch(t, run...).exits(0)
		kt.Equal(t, "codecs", codecOf(t, segmentPath(out, topic, 0, 0))+" "+codecOf(t, segmentPath(out, topic, 0, 1)), "ZSTD SNAPPY")
		launch(t, "verify", out).exits(0, "ok: 2 rows")
		launch(t, runArgs(topic, out, "--format", "jsonl", "--compression", "zstd")...).exits(2, "always gzip")
	}
}

func TestVerifyDoesNotCallOmittedValuesTheSame(t *testing.T) {
	t.Parallel()
	topic, out := kt.Start(t).NewTopic(1), t.TempDir()
	sendValues(topic, 0, `{"id":1,"ssn":"x"}`)
	schema := schemaFile(t, "s.json", `{"properties":{"id":{"type":"integer"},"ssn":{"type":"string"}}}`)
	launch(t, typedArgs(topic, out, "--schema", schema, "--omit", "ssn")...).exits(0)
	launch(t, "verify", out, "-b", topic.Addrs).exits(0, "the same in all but their values")
}

func TestTheToolsReadTypedFoldersWithNoSchema(t *testing.T) {
	t.Parallel()
	schema := schemaFile(t, "s.json", `{"properties":{"id":{"type":"integer"},"tags":{"type":"array","items":{"type":"string"}}}}`)
	const whole = `{"tags":["a",null],"id":1}`
	for flag, want := range map[string]string{
		"--drop-raw=false": fmt.Sprintf(`"value":%q`, whole),
		"--drop-raw":       fmt.Sprintf(`"value_crc32":%d,"value_columns":{"id":1,"tags":["a",null]}`, crc32.ChecksumIEEE([]byte(whole))),
	} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			cluster := kt.Start(t)
			topic, out := cluster.NewTopic(1), t.TempDir()
			sendValues(topic, 0, `{"id":0,"tags":["x"],"more":1}`, whole, `broken`)
			topic.Send(&kgo.Record{Key: []byte("tombstone")})
			launch(t, typedArgs(topic, out, "--schema", schema, flag, "--segment-rows", "2")...).exits(0)

			kt.Equal(t, "rows", fields(t, "rows", "ls", out, "--json"), "4")
			launch(t, "cat", out).exits(0, want, `"value":"broken"`, `\"more\":1`, `"key":"tombstone","value":null`)
			launch(t, "verify", out, "-b", topic.Addrs).exits(0, "4 of them still in Kafka and the same")

			changeValue(t, topic, out, 1, `{"tags":["a",null],"id":2}`)
			launch(t, "verify", out).exits(0)
			launch(t, "verify", out, "-b", topic.Addrs).exits(1, "differs from Kafka at offset 1")
			launch(t, "prune", out, "--older-than", "1ns", "--yes").exits(0, "deleted 1 segment")
		})
	}
}

// changeValue writes the first segment again, with good checksums and with one value changed.
func changeValue(t *testing.T, topic *kt.Topic, out string, offset int64, value string) {
	t.Helper()
	ctx, name := kt.Context(t), layout.Place{Topic: topic.Key.Topic, Extension: ".parquet"}.Name()
	store, err := segment.OpenDir(out)
	kt.Must(t, err)
	file, err := store.Open(ctx, name)
	kt.Must(t, err)
	old, err := recordfile.Open(ctx, file)
	kt.Must(t, err)
	var forged bytes.Buffer
	w, err := recordfile.NewWriter(&forged, old.Layout, nil, parquetfile.Snappy)
	kt.Must(t, err)
	defer w.Release()
	for row, err := range old.Rows(ctx) {
		kt.Must(t, err)
		if row.Record.Offset == offset {
			row.Record.Value = []byte(value)
		}
		kt.Must(t, w.Add(ctx, row.Record, recordfile.Decoded{Whole: row.Dropped}))
	}
	kt.Must(t, errors.Join(w.Close(ctx, old.Info), file.Close(), os.WriteFile(filepath.Join(out, name), forged.Bytes(), 0o600)))
}
