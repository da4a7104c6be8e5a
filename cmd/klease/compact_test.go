package main

import (
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/testing/icetest"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/iceberg"
)

// threeFilesEach gives each topic a table with three files of one row.
func threeFilesEach(t *testing.T, cfg iceberg.Config, topics ...string) {
	t.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	sink, err := iceberg.New(cfg)
	kt.Must(t, err)
	for _, topic := range topics {
		for offset := range int64(3) {
			info := segment.Info{Version: 1, ClusterID: "cluster", Topic: topic, TopicID: "id", Start: offset, End: offset + 1, Rows: 1}
			kt.Must(t, sink.Publish(t.Context(), info, func(yield func(*kgo.Record, error) bool) {
				yield(&kgo.Record{Topic: topic, Offset: offset, Timestamp: time.UnixMilli(1)}, nil)
			}))
		}
	}
}

func warehouseToCompact(t *testing.T, topics ...string) string {
	dir := t.TempDir()
	store, err := segment.OpenDir(dir)
	kt.Must(t, err)
	threeFilesEach(t, iceberg.Config{Store: store, Tables: map[string]string{"c": "renamed"}}, topics...)
	return dir
}

func TestCompactGoesOnAfterATableThatFails(t *testing.T) {
	t.Parallel()
	dir := warehouseToCompact(t, "a", "b", "c")
	files, _ := filepath.Glob(dir + "/a/data/*/*.parquet")
	kt.Must(t, os.Truncate(files[0], 20))
	p := launch(t, "compact", dir, "-t", "c").exits(0)
	if got, want := p.stdout.String(), "renamed: files merged 3, written 1, left alone 0, orphans removed 0\n"; got != want {
		t.Errorf("it printed %q, want %q", got, want)
	}
	launch(t, "compact", dir).exits(1, `compacting table "a"`, filepath.Base(files[0]), "b: files merged 3", "renamed: files merged 0")
	launch(t, "compact", dir, "-t", "b,typo").exits(1, "b: files merged 0", `no table holds topic "typo"`)
}

func TestCompactSaysWhatIsWrongWithAPlaceAndCreatesNothing(t *testing.T) {
	t.Parallel()
	dir, segments := warehouseToCompact(t, "a"), t.TempDir()
	kt.Must(t, os.Mkdir(segments+"/a", 0o700))
	kt.Must(t, os.WriteFile(segments+"/a/_klease.json", nil, 0o600))
	launch(t, "compact", dir+"/a").exits(1, "one table's folder")
	launch(t, "compact", segments).exits(1, "has segments", "klease copy")
	launch(t, "compact", dir+"/typo").exits(1, "cannot be read")
	launch(t, "compact", t.TempDir()).exits(1, "has no tables")
	server := httptest.NewServer(nil)
	defer server.Close()
	launch(t, "compact").exits(2, "no tables")
	launch(t, "compact", dir, "--catalog", server.URL, "--namespace", "n").exits(2, "not both")
	launch(t, "compact", dir, "--s3-kms-key", "key").exits(2, "a folder is not encrypted")
	for _, path := range []string{dir + "/typo", dir + "/a/_klease.output", segments + "/_klease.output"} {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s was created", path)
		}
	}
}

func TestCompactPassesOverTheTablesOfOthersInACatalog(t *testing.T) {
	t.Parallel()
	n := icetest.NewNamespace(t)
	threeFilesEach(t, iceberg.Config{Catalog: n.URL, Namespace: n.Name, Settings: n.Settings}, "orders")
	n.Python(t, `catalog.create_table((namespace, "theirs"), pa.schema([("a", pa.int64())]), properties={"format-version": "1"})`)
	p := launch(t, append([]string{"compact"}, n.Flags()...)...).exits(0, "orders: files merged 3, written 1")
	if rows := n.Table("orders").Rows(t, icetest.Query{}); len(rows) != 3 || strings.Contains(p.stdout.String(), "theirs") {
		t.Errorf("it printed %q, and the readers see %q", p.stdout.String(), rows)
	}
}
