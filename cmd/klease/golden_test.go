package main

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
)

// goldenFolders are the folders under testdata/folders, with the flags that they were written with. Each was made by
// `klease run --exit-at-end --segment-rows 3`, built from the commit in its name, from the first five records
// of each partition of goldenTopic. They are never rewritten.
var goldenFolders = map[string][]string{
	"407bae7-parquet":  {"--format", "parquet"},
	"407bae7-jsonl":    {"--format", "jsonl"},
	"fb93225-parquet":  {"--format", "parquet"},
	"fb93225-zstd":     {"--format", "parquet", "--compression", "zstd"},
	"fb93225-jsonl":    {"--format", "jsonl"},
	"fb93225-typed":    {"--format", "typed", "--schema", "testdata/folders/schema.json"},
	"fb93225-drop-raw": {"--format", "typed", "--schema", "testdata/folders/schema.json", "--drop-raw"},
}

// goldenTopic returns an empty topic with the name, the ID and the cluster ID that the golden folders belong to.
// kfake draws a topic's ID at random, so the ID is replaced in the state that kfake saves.
func goldenTopic(t *testing.T) *kt.Topic {
	t.Helper()
	dir := t.TempDir()
	opts := []kfake.Opt{kfake.NumBrokers(1), kfake.ClusterID("golden"), kfake.DataDir(dir)}
	first := kt.StartFake(t, opts...).Fake
	kt.Must(t, first.CreateTopic("orders", 2, map[string]string{"retention.ms": "-1"}))
	drawn := first.TopicInfo("orders").TopicID
	first.Close()

	path, text := filepath.Join(dir, "topics.json"), base64.StdEncoding.AppendEncode
	saved, err := os.ReadFile(path)
	kt.Must(t, err)
	kt.Must(t, os.WriteFile(path, bytes.ReplaceAll(saved, text(nil, drawn[:]), text(nil, []byte("\xfb\xff\xfe golden topic"))), 0o600))
	cluster := kt.StartFake(t, opts...)
	return &kt.Topic{Cluster: cluster, Key: lease.Key{Topic: "orders", Group: "golden", Cluster: cluster.Addrs}}
}

// sendGolden appends five records to each partition, with null, empty and binary fields among them.
func sendGolden(topic *kt.Topic) {
	for partition := range int32(2) {
		records := []*kgo.Record{
			{Key: []byte("k"), Value: fmt.Appendf(nil, `{"id":%d,"tags":["a",null]}`, partition)},
			{Key: []byte{}, Value: []byte{}, Headers: []kgo.RecordHeader{{Key: "h"}, {Key: "h", Value: []byte{}}}},
			{Key: []byte("tombstone")},
			{Key: []byte{0xff}, Value: []byte{0, 0xfe}, Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte{0xff}}}},
			{Value: []byte(`{"id":4,"tags":[],"more":true}`)},
		}
		for i, r := range records {
			r.Partition, r.Timestamp = partition, time.UnixMilli(1_700_000_000_000+int64(i))
		}
		topic.Send(records...)
	}
}

func TestAFolderThatAReleaseWroteIsReadVerifiedAndContinued(t *testing.T) {
	t.Parallel()
	for name, flags := range goldenFolders {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topic, out := goldenTopic(t), t.TempDir()
			kt.Must(t, os.CopyFS(out, os.DirFS(filepath.Join("testdata", "folders", name))))
			sendGolden(topic)
			launch(t, "cat", out).exits(0, `"key":"tombstone","value":null`, `"key":"","value":""`, `"value_base64":"AP4="`)
			launch(t, "verify", out, "-b", topic.Addrs).exits(0, "5 of them still in Kafka and the same", "ok: 10 rows in 4 segments")

			// The group has no commit, so only the files say where to go on.
			sendGolden(topic)
			launch(t, runArgs(topic, out, append([]string{"--exit-at-end"}, flags...)...)...).exits(0, ": 10 rows")
			launch(t, "verify", out, "-b", topic.Addrs).exits(0, "10 of them still in Kafka and the same", "ok: 20 rows in 6 segments")
		})
	}
}
