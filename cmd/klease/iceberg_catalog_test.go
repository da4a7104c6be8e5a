package main

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/testing/icetest"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

// These tests meet Apache Iceberg's own REST catalog, and other programs read what they store.

// behindProxy returns the namespace as seen through a proxy, which answers for the catalog whenever refuse gives a status.
func behindProxy(t *testing.T, n icetest.Namespace, refuse func(*http.Request) int) icetest.Namespace {
	target, err := url.Parse(n.URL)
	kt.Must(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if status := refuse(r); status != 0 {
			http.Error(w, http.StatusText(status), status)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	n.URL = proxy.URL
	return n
}

// wantIDsOnce checks that PyIceberg and DuckDB each see the IDs below end, once.
func wantIDsOnce(t *testing.T, table icetest.Table, end int) {
	t.Helper()
	for _, reader := range []icetest.Reader{icetest.PyIceberg, icetest.DuckDB} {
		rows, err := table.Read(t, reader, icetest.Query{Columns: []string{"id"}})
		kt.Must(t, err)
		kt.Equal(t, string(reader)+"'s rows", len(rows), end)
		seen := map[string]bool{}
		for _, row := range rows {
			seen[row] = true
		}
		for id := range end {
			if !seen[fmt.Sprintf(`{"id":%d}`, id)] {
				t.Fatalf("%s does not see the ID %d", reader, id)
			}
		}
	}
}

func TestAnAvroTopicBecomesATableInARESTCatalogExactlyOnceThroughKills(t *testing.T) {
	const rounds, each = 4, 3000
	topic, namespace := realTopic(t, 3), icetest.NewNamespace(t)
	// As a static member, it need not wait for the session of the one that was killed.
	args := tableRunArgs(topic, append(namespace.Flags(), "-r", twoVersions(t).URL(), "--table", topic.Key.Topic+"=orders",
		"--segment-rows", "400", "-X", "group.instance.id=node")...)
	for round := range rounds {
		var records []*kgo.Record
		for id := round * each; id < (round+1)*each; id++ {
			version := id % 2 * min(round, 1) // The second schema comes after the first kill.
			value := withID(byte(1+version), string(binary.AppendVarint(nil, int64(id)))+[]string{"\x0a", "\x0a\x0e\x02x"}[version])
			records = append(records, &kgo.Record{Partition: int32(id % 3), Value: []byte(value)})
		}
		topic.Send(records...)
		killAfterASegment(t, args...)
	}
	launch(t, append(args, "--exit-at-end")...).exits(0)

	table := namespace.Table("orders")
	wantIDsOnce(t, table, rounds*each)
	kt.Equal(t, "the sums", strings.Join(table.SQL(t, `SELECT sum("to".zip)::BIGINT zips, count(note) notes, count(kafka_error) errors, count(kafka_value) raw FROM t`), ""),
		`{"zips":60000,"notes":4500,"errors":0,"raw":0}`)
	kt.Equal(t, "where the table is", table.Python(t, "print(table.location()[:5])"), "s3://")
}

func TestACatalogThatIsAwayIsWaitedForAndShows(t *testing.T) {
	t.Parallel()
	namespace, topic := icetest.NewNamespace(t), kt.Start(t).NewTopic(2)
	var status atomic.Int64
	status.Store(http.StatusServiceUnavailable)
	flaky := behindProxy(t, namespace, func(*http.Request) int { return int(status.Load()) })
	p := launch(t, tableRunArgs(topic, append(flaky.Flags(), "--schema", schemaFile(t, "s.json", idSchema), "--table", topic.Key.Topic+"=t",
		"--segment-rows", "10", "--listen", "127.0.0.1:0")...)...)
	for round := range 2 { // It is away at the start, and again later.
		status.Store(http.StatusServiceUnavailable)
		sendIDs(topic, 2, 20*round, 20*round+20)
		p.awaitPage("/readyz", "the catalog is away")
		p.awaitPage("/status", "503")
		status.Store(0)
		topic.AwaitCommit(0, int64(10*round+10))
		topic.AwaitCommit(1, int64(10*round+10))
		p.awaitPage("/readyz", "ready")
		kt.Await(t, func() error { return kt.Want("topics in trouble", len(p.status().Trouble), 0) })
	}
	p.interrupt().exits(0, "40 rows in 4 segments").neverSays(namespace.Settings["s3.secret-access-key"])
	wantIDsOnce(t, namespace.Table("t"), 40)
}

func TestWhatACatalogWillNotTakeIsAClearErrorBeforeAnythingIsStored(t *testing.T) {
	t.Parallel()
	namespace, cluster := icetest.NewNamespace(t), kt.Start(t)
	fails := func(n icetest.Namespace, table string, words ...string) {
		t.Helper()
		topic := cluster.NewTopic(1)
		topic.Produce(1, 0)
		launch(t, tableRunArgs(topic, append(n.Flags(), "--table", topic.Key.Topic+"="+table)...)...).exits(1, words...)
		kt.Equal(t, "the commit", topic.Committed(0), -1)
	}
	readOnly := behindProxy(t, namespace, func(r *http.Request) int { return map[string]int{http.MethodPost: http.StatusForbidden}[r.Method] })
	fails(readOnly, "t", "403")

	missing := namespace
	missing.Name += "_missing"
	fails(missing, "t", "namespace", missing.Name)

	first := cluster.NewTopic(1)
	first.Produce(1, 0)
	launch(t, tableRunArgs(first, append(namespace.Flags(), "--table", first.Key.Topic+"=taken", "--exit-at-end")...)...).exits(0)
	fails(namespace, "taken", "belongs to the topic", first.Key.Topic)

	namespace.Python(t, `catalog.create_table((namespace, "old"), pa.schema([("id", pa.int64())]), properties={"format-version": "1"})`)
	fails(namespace, "old", "old", "version 1")

	namespace.Python(t, `catalog.create_table((namespace, "theirs"), pa.schema([("id", pa.int64())]))`)
	fails(readOnly, "theirs", "403")
	kt.Equal(t, "the files beside its metadata", namespace.Table("theirs").Python(t, `
from pyarrow.fs import FileSelector
folder = table.io.new_input(table.location())
print(sum(f.is_file and not f.path.endswith(".json") for f in folder._filesystem.get_file_info(FileSelector(folder._path, recursive=True))))`), "0")

	kt.Equal(t, "the tables, and their rows", namespace.Python(t,
		`print([(name[-1], len(catalog.load_table(name).scan().to_arrow())) for name in sorted(catalog.list_tables(namespace))])`), "[('old', 0), ('taken', 1), ('theirs', 0)]")
}

func TestAnArchiveIsCopiedIntoACatalogThroughAKillAndRunGoesOn(t *testing.T) {
	t.Parallel()
	namespace, topic := icetest.NewNamespace(t), kt.Start(t).NewTopic(3)
	sendIDs(topic, 3, 0, 300)
	to := append(namespace.Flags(), "--format", "iceberg", "--schema", schemaFile(t, "s.json", idSchema), "--table", topic.Key.Topic+"=t", "--keep-raw")
	args := append([]string{"copy", archived(t, topic, t.TempDir())}, to...)
	killAfterASegment(t, append(args, "--segment-rows", "10")...)
	launch(t, args...).exits(0)
	sendIDs(topic, 3, 300, 330)
	launch(t, tableRunArgs(topic, append(to, "--exit-at-end", "--compression", "snappy")...)...).exits(0, ": 30 rows")

	table := namespace.Table("t")
	wantIDsOnce(t, table, 330)
	kt.Equal(t, "rows with their bytes", strings.Join(table.SQL(t, "SELECT count(kafka_value) n FROM t"), ""), `{"n":330}`)
	kt.Equal(t, "the codecs", table.Python(t, `
import pyarrow.parquet as pq
files = [pq.ParquetFile(table.io.new_input(task.file.file_path).open()) for task in table.scan().plan_files()]
print(sorted({f.metadata.row_group(0).column(0).compression for f in files}))`), "['SNAPPY', 'ZSTD']")
}
