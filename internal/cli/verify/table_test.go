package verify_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/cli/verify"
	"github.com/klease-io/klease/internal/iceberg/catalogs"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/iceberg"
	"github.com/klease-io/klease/segment/typed"
)

func TestASoundTablePassesWithSkipsTransactionsRetentionAndOddTimestamps(t *testing.T) {
	t.Parallel()
	topic := kt.StartFake(t).NewTopic(2, "retention.ms", "-1")
	topic.Send(varied(0, 23)...)
	topic.SendAt(0, -1)
	topic.SendAt(0, 300_000_000_000_000)
	topic.Begin(5, 0)(false)
	topic.Begin(5, 0)(true)
	topic.SetCommit(0, 5)
	s := newTable(t, topic, iceberg.Config{}).run()
	s.passes("partition 0: offsets through 36, 25 rows, 25 of them still in Kafka and the same", "skipped offsets 0 through 4", "ok: 25 rows in")
	topic.DeleteBelow(0, 20)
	s.passes("25 rows, 10 of them still in Kafka and the same", "ok: 25 rows in")
}

// expireAll leaves only the current snapshot.
func expireAll(m *meta.Metadata) { m.Snapshots = []*meta.Snapshot{m.Current()} }

func TestMissingRowsAreNoFaultOnlyIfSomeoneMayHaveDeletedThem(t *testing.T) {
	t.Parallel()
	s := tenStored(t)
	s.commit(table.Edit{Remove: s.files()[:1]})
	summed := func(operation string, total int) {
		s.amend(func(m *meta.Metadata) {
			m.Current().Summary = json.RawMessage(fmt.Sprintf(`{"operation":%q,"total-records":"%d"}`, operation, total))
		})
	}
	summed("replace", 5)
	_, err := printed(t, s.verifier(true))
	kt.Says(t, err, "has 5 of the 10 rows", "lacks 5 records")

	summed("delete", 5)
	out := s.passes("lacks 5 rows, which someone may have deleted", "another program's delete", "lacks 5 records that Kafka has", "no fault: 5 rows")
	kt.Equal(t, "an ok", strings.Contains("\n"+out, "\nok:"), false)

	summed("append", 5)
	s.amend(expireAll)
	_, err = printed(t, s.verifier(false))
	kt.Says(t, err, "no other program has deleted any")
	s.amend(func(m *meta.Metadata) { m.LastSequence++ }) // as after a commit that was not klease's
	s.passes("lacks 5 rows", "may have been rolled back")
	s.commit(table.Edit{})
	s.amend(expireAll)
	s.passes("lacks 5 rows", "have expired")

	summed("append", 10)
	_, err = printed(t, s.verifier(false))
	kt.Says(t, err, "has lost the files of 5 rows")
}

func TestATableIsComparedWithWhatCompactionHasLeftOfItsTopic(t *testing.T) {
	t.Parallel()
	topic := kt.StartFake(t).NewTopic(1, "cleanup.policy", "compact")
	for _, key := range "aaabbbc" {
		topic.Send(&kgo.Record{Key: []byte{byte(key)}, Value: []byte("v")})
	}
	s := newTable(t, topic, iceberg.Config{}).run()
	topic.Fake.Compact()
	s.passes("7 rows, 3 of them still in Kafka and the same")

	topic.Send(&kgo.Record{Key: []byte("d")})
	s.publish([]*kgo.Record{{Offset: 7}}, func(i *segment.Info) { i.End = 8 })
	_, err := printed(t, s.verifier(true))
	kt.Says(t, err, "differs from Kafka in partition 0 at offset 7")
}

func TestDroppedAndOmittedValuesAreComparedAsFarAsTheyAreStored(t *testing.T) {
	t.Parallel()
	record := func(offset int64, value string) *kgo.Record {
		return &kgo.Record{Offset: offset, Timestamp: time.UnixMilli(1_700_000_000_000), Key: []byte("k"), Value: []byte(
			`{"schema":{"type":"struct","fields":[{"field":"a","type":"int32"},{"field":"secret","type":"string"}]},"payload":{"a":1,"secret":"` + value + `"}}`)}
	}
	for name, omit := range map[string][]string{"dropped": nil, "omitted": {"secret"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topic := kt.StartFake(t).NewTopic(1, "retention.ms", "-1")
			topic.Send(record(0, "x"), &kgo.Record{Key: []byte("tombstone")})
			s := newTable(t, topic, iceberg.Config{Typed: typed.Config{ConnectJSON: true, Omit: omit}}).run()
			s.passes("2 rows, 2 of them still in Kafka and the same" + map[string]string{"dropped": "\n", "omitted": " in all but their values"}[name])

			wrong := record(2, "y")
			if topic.Send(record(2, "z")); omit != nil { // Only that there was a value is known.
				wrong.Value = nil
			}
			s.publish([]*kgo.Record{wrong}, func(i *segment.Info) { i.End = 3 })
			_, err := printed(t, s.verifier(true))
			kt.Says(t, err, "at offset 2")
		})
	}
}

// interrupted calls then once, just after verify has loaded the table that it will check.
type interrupted struct {
	meta.Catalog
	loads int
	once  sync.Once
	then  func()
}

func (c *interrupted) Load(ctx context.Context, name string) (*meta.Table, error) {
	t, err := c.Catalog.Load(ctx, name)
	if c.loads++; c.loads > 1 { // The first finds out whose it is.
		c.once.Do(c.then)
	}
	return t, err
}

func TestATableIsReadAgainIfItsFilesExpireMeanwhile(t *testing.T) {
	t.Parallel()
	for name, gone := range map[string]func(*tabled) string{
		"data":      func(s *tabled) string { return s.files()[0].Path },
		"manifests": func(s *tabled) string { return s.load().Current().ManifestList },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := tenStored(t)
			v := s.verifier(false)
			v.Tables = &interrupted{Catalog: s.catalog, then: func() {
				path := gone(s)
				s.relist(func(*table.File) {})
				s.amend(expireAll)
				kt.Must(t, os.Remove(path))
			}}
			out, err := printed(t, v)
			kt.Must(t, err)
			kt.Says(t, errors.New(out), "ok: 10 rows")
		})
	}
}

func TestAWriterThatIsAheadOfTheCheckIsNoFault(t *testing.T) {
	t.Parallel()
	s := tenStored(t)
	v := s.verifier(true)
	v.Tables = &interrupted{Catalog: s.catalog, then: func() { s.run() }}
	out, err := printed(t, v)
	kt.Must(t, err)
	kt.Says(t, errors.New(out), "ok: 10 rows")
}

func TestAFileThatCannotBeReachedIsNeverPassed(t *testing.T) {
	t.Parallel()
	s := tenStored(t)
	s.relist(func(f *table.File) { f.Path = t.TempDir() + "/elsewhere.parquet" })
	out, err := printed(t, s.verifier(true))
	kt.Is(t, err, verify.ErrUnchecked)
	kt.Says(t, errors.New(out), "NOT CHECKED: ", "elsewhere.parquet is outside")
}

func TestChosenPartitionsNeedOnlyTheirOwnFiles(t *testing.T) {
	t.Parallel()
	topic := kt.StartFake(t).NewTopic(2)
	topic.Produce(3, 0)
	s := newTable(t, topic, iceberg.Config{}).run()
	damaged := s.files()[0].Path
	topic.Produce(4, 1)
	s.run()
	kt.Must(t, os.Remove(damaged))
	v := s.verifier(true)
	kt.Must(t, v.Only.AddPartitions("1"))
	out, err := printed(t, v)
	kt.Must(t, err)
	kt.Says(t, errors.New(out), "was not counted against", "ok: 4 rows")
}

func TestACompactedTablePasses(t *testing.T) {
	t.Parallel()
	s := tenStored(t)
	s.Send(varied(20, 60)...)
	_, err := s.run().sink.Compact(t.Context(), s.Key.Topic)
	kt.Must(t, err)
	s.passes("60 of them still in Kafka and the same", "ok: 60 rows in 2 files")
}

func TestRowsBetweenSkippedRangesThatWereJoinedAreNoFault(t *testing.T) {
	t.Parallel()
	s := tenStored(t)
	s.Send(varied(20, 80)...)
	joined := []segment.Range{{Start: 2, End: 12}}
	for offset := range int64(63) {
		joined = append(joined, segment.Range{Start: 12 + offset, End: 13 + offset})
	}
	s.publish(nil, func(i *segment.Info) { i.End = 75 })
	s.publish(varied(75, 80), func(i *segment.Info) { i.End, i.SkippedBefore = 80, joined })
	s.passes("skipped some of the offsets 2 through 11", "ok: 15 rows")
}

func TestATableThatWasMovedIsNotPassed(t *testing.T) {
	t.Parallel()
	s, moved := tenStored(t), t.TempDir()
	kt.Must(t, os.Rename(s.dir, filepath.Join(moved, filepath.Base(s.dir))))
	store, err := segment.OpenDir(moved)
	kt.Must(t, err)
	tables, err := catalogs.Config{Store: store, ReadOnly: true}.Open()
	kt.Must(t, err)
	out, err := printed(t, &verify.Verifier{Store: store, Tables: tables})
	kt.Is(t, err, verify.ErrUnchecked)
	kt.Equal(t, "it names the old place", strings.Contains(out, "was made at "+s.dir), true)
}

func TestEqualityDeletesAreSaidNotToBeChecked(t *testing.T) {
	t.Parallel()
	s := tenStored(t)
	stored := s.load()
	snapshot, path := stored.Current(), stored.Location+"/metadata/deletes.avro"
	file, err := ice.NewDataFileBuilder(stored.Spec, ice.EntryContentEqDeletes, stored.Location+"/data/deletes.parquet", ice.ParquetFile,
		map[int]any{ice.PartitionDataIDStart: ice.Date(s.files()[0].Day)}, nil, nil, 1, 100)
	kt.Must(t, err)
	var manifest, list bytes.Buffer
	w, err := ice.NewManifestWriter(2, &manifest, stored.Spec, stored.Schema, snapshot.ID, ice.WithManifestWriterContent(ice.ManifestContentDeletes))
	kt.Must(t, err)
	kt.Must(t, errors.Join(w.Add(ice.NewManifestEntry(ice.EntryStatusADDED, &snapshot.ID, nil, nil, file.EqualityFieldIDs([]int{2}).Build())), w.Close()))
	deletes, err := w.ToManifestFile(path, int64(manifest.Len()), ice.WithManifestFileContent(ice.ManifestContentDeletes))
	kt.Must(t, err)
	manifests, err := table.Manifests(t.Context(), stored, snapshot)
	kt.Must(t, errors.Join(err, ice.WriteManifestList(2, &list, snapshot.ID, nil, &snapshot.Sequence, 0, append(manifests, deletes))))
	kt.Must(t, errors.Join(os.WriteFile(path, manifest.Bytes(), 0o600), os.WriteFile(snapshot.ManifestList, list.Bytes(), 0o600)))

	out, err := printed(t, s.verifier(true))
	kt.Is(t, err, verify.ErrUnchecked)
	kt.Says(t, errors.New(out), "NOT CHECKED: ", "1 file of equality deletes")
}
