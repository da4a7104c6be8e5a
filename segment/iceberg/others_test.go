package iceberg

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/internal/testing/icetest"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

// wantRefusal checks for an error that is not tried again.
func wantRefusal(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil || !chain.IsPermanent(err) || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
		t.Errorf("got %v, want a lasting error with %q", err, parts)
	}
}

// sharedTable returns a sink and its table in the real catalog, which has the offsets 0 to 5 in three snapshots.
func sharedTable(t *testing.T) (*Sink, icetest.Namespace, icetest.Table) {
	n := icetest.NewNamespace(t)
	s := must(New(inNamespace(n)))
	for start := int64(0); start < 6; start += 2 {
		mustPublish(t, s, 0, start, start+2)
	}
	return s, n, n.Table(orders.Topic)
}

func wantSeen(t *testing.T, table icetest.Table, offsets ...int) {
	t.Helper()
	var want []string
	for _, offset := range offsets {
		want = append(want, fmt.Sprintf(`{"kafka_offset":%d}`, offset))
	}
	if got := table.Rows(t, icetest.Query{Columns: []string{"kafka_offset"}}); !slices.Equal(got, want) {
		t.Errorf("the readers see %q, want %q", got, want)
	}
}

const (
	rollBack  = "table.manage_snapshots().rollback_to_snapshot(table.current_snapshot().parent_snapshot_id).commit()\n"
	deleteTwo = "table.delete('kafka_offset == 1')\ntable.delete('kafka_offset == 2')\n"
	expireOld = "table.maintenance.expire_snapshots().by_ids([s.snapshot_id for s in table.snapshots() if s != table.current_snapshot()]).commit()\n"
)

func TestOthersDeletesAndExpiryLoseNoPlaceAndBringNoRowBack(t *testing.T) {
	t.Parallel()
	_, n, table := sharedTable(t)
	table.Python(t, deleteTwo+expireOld)
	s := must(New(inNamespace(n)))
	if last, _, err := s.Last(t.Context(), orders, 0); last.End != 6 {
		t.Fatalf("the chain ends at %d (%v), want 6", last.End, err)
	}
	mustPublish(t, s, 0, 6, 7)
	wantSeen(t, table, 0, 3, 4, 5, 6)
}

func TestWithNoHistoryLeftATableIsKnownByItsFiles(t *testing.T) {
	t.Parallel()
	const forget = "for n in '1', '2', '3':\n    table.transaction().set_properties({'write.metadata.previous-versions-max': '1', 'n': n}).commit_transaction()\n"
	s, _, table := sharedTable(t)
	table.Python(t, deleteTwo+expireOld+forget)
	mustPublish(t, s, 0, 6, 7)

	table.Python(t, rollBack+"table.delete('kafka_offset == 0')\ntable.delete('kafka_offset == 3')\n"+expireOld+forget)
	wantRefusal(t, publishRecords(t.Context(), s, numbered(0, 7, 8)), "cannot tell whether it was rolled back")
}

func TestARollbackStopsTheWriting(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"alone":                         rollBack,
		"when its snapshot has expired": rollBack + expireOld,
		"under later commits":           rollBack + deleteTwo,
		"when all traces have expired":  rollBack + deleteTwo + expireOld,
	} {
		t.Run(name, func(t *testing.T) {
			s, n, table := sharedTable(t)
			table.Python(t, script)
			wantRefusal(t, publishRecords(t.Context(), s, numbered(0, 6, 7)), "rolled back or replaced", "unset its property klease.snapshot")
			_, _, err := must(New(inNamespace(n))).Last(t.Context(), orders, 0)
			wantRefusal(t, err, "rolled back or replaced")
		})
	}
}

func TestTheWaysOnAfterARollbackWork(t *testing.T) {
	t.Parallel()
	s, _, table := sharedTable(t)
	table.Python(t, rollBack)
	table.Python(t, "import json\ntable.manage_snapshots().set_current_snapshot(snapshot_id=json.loads(table.properties['klease.snapshot'])['id']).commit()")
	mustPublish(t, s, 0, 6, 7)
	wantSeen(t, table, 0, 1, 2, 3, 4, 5, 6)

	table.Python(t, rollBack+"table.transaction().remove_properties('klease.snapshot').commit_transaction()")
	mustPublish(t, s, 0, 7, 8)
	wantSeen(t, table, 0, 1, 2, 3, 4, 5, 7)
}

// The branch is then where the sleeper saw it, and only the sequence number shows that it has been elsewhere.
func TestARollbackToWhatASleepingWriterReadStopsIt(t *testing.T) {
	t.Parallel()
	rival, n, table := sharedTable(t)
	sleeper := atFirstCommit(inNamespace(n), func(do func() error) error {
		mustPublish(t, rival, 1, 0, 2)
		table.Python(t, rollBack)
		return do()
	})
	wantRefusal(t, publishRecords(t.Context(), sleeper, numbered(0, 6, 7)), "rolled back or replaced")
}

func TestATableThatIsDroppedUnderItsWriterIsNotBegunInTheMiddle(t *testing.T) {
	t.Parallel()
	cfg, dir := inFolder(t)
	s := must(New(cfg))
	mustPublish(t, s, 0, 0, 2)
	if err := os.RemoveAll(filepath.Join(dir, orders.Topic)); err != nil {
		t.Fatal(err)
	}
	wantRefusal(t, publishRecords(t.Context(), s, numbered(0, 2, 4)), "dropped or replaced")
	mustPublish(t, must(New(cfg)), 1, 0, 2)
	wantRefusal(t, publishRecords(t.Context(), s, numbered(0, 2, 4)), "dropped or replaced")
}

func TestASegmentIsWrittenAgainIfOneOfItsColumnsIsDroppedMeanwhile(t *testing.T) {
	t.Parallel()
	_, n, table := sharedTable(t)
	s := atFirstCommit(inNamespace(n), func(do func() error) error {
		table.Python(t, "table.update_schema().delete_column('kafka_value').commit()")
		return do()
	})
	if err := publishRecords(t.Context(), s, numbered(0, 6, 7)); err == nil || chain.IsPermanent(err) {
		t.Fatalf("got %v, want an error after which a builder tries again", err)
	}
	mustPublish(t, s, 0, 6, 7)
	if got := table.SQL(t, "select decode(kafka_value) as v from t where kafka_offset = 6"); !slices.Equal(got, []string{`{"v":"6"}`}) {
		t.Errorf("its value is %q", got)
	}
}

func TestATableMadeBeforehandIsUsedIfItFits(t *testing.T) {
	t.Parallel()
	const create = `
from pyiceberg.transforms import DayTransform, HourTransform
schema = pa.schema([("note", pa.string()), ("kafka_timestamp", pa.timestamp("us", "UTC"))])
table = catalog.create_table((namespace, "orders"), schema, properties={"format-version": args[0]})
if args[1]:
    table.update_spec().add_field("kafka_timestamp", {"day": DayTransform(), "hour": HourTransform()}[args[1]], "when").commit()
`
	for _, c := range []struct{ version, layout, refusal string }{
		{"2", "", ""}, {"2", "day", ""}, {"2", "hour", `partitioned by "hour(kafka_timestamp)"`}, {"1", "", "format version 1"},
	} {
		n := icetest.NewNamespace(t)
		n.Python(t, create, c.version, c.layout)
		s := must(New(inNamespace(n)))
		if c.refusal != "" {
			wantRefusal(t, s.Prepare(t.Context(), orders), c.refusal)
			continue
		}
		mustPublish(t, s, 0, 0, 2)
		wantSeen(t, n.Table(orders.Topic), 0, 1)
	}
}

func TestATableOfAnotherTopicIsRefused(t *testing.T) {
	t.Parallel()
	cfg := inMemory(t)
	cfg.Tables = map[string]string{"refunds": "orders"}
	s := must(New(cfg))
	if err := s.Prepare(t.Context(), orders); err != nil {
		t.Fatal(err)
	}
	for want, src := range map[string]segment.Source{
		`belongs to the topic "orders"`: {ClusterID: orders.ClusterID, Topic: "refunds"},
		"belongs to the cluster":        {ClusterID: "other", Topic: orders.Topic},
		"belongs to another topic":      {ClusterID: orders.ClusterID, Topic: orders.Topic, TopicID: "other"},
	} {
		_, _, err := s.Last(t.Context(), src, 0)
		wantRefusal(t, err, want, "--table")
		wantRefusal(t, s.Prepare(t.Context(), src), want)
	}
}

func TestAFolderThatHoldsSomethingElseIsRefused(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"_klease.json", "partition=0/0.parquet", "metadata/00001-a.metadata.json", "metadata/v3.gz.metadata.json"} {
		cfg, dir := inFolder(t)
		path := filepath.Join(dir, orders.Topic, file)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil || os.WriteFile(path, nil, 0o600) != nil {
			t.Fatal(err)
		}
		wantRefusal(t, must(New(cfg)).Prepare(t.Context(), orders), "catalog")
	}
}

func TestSegmentsAreNotWrittenIntoATablesFolder(t *testing.T) {
	t.Parallel()
	cfg := inMemory(t)
	mustPublish(t, must(New(cfg)), 0, 0, 2)
	wantRefusal(t, files.NewSink(cfg.Store, parquet.Format{}, quiet).Prepare(t.Context(), orders), "is an Iceberg table")
}

func TestPropertiesOfANewerKleaseAreRefused(t *testing.T) {
	t.Parallel()
	s := must(New(inMemory(t)))
	setProperties(t, s, map[string]string{"klease.version": "2"})
	_, _, err := s.Last(t.Context(), orders, 0)
	wantRefusal(t, err, "upgrade klease")
}
