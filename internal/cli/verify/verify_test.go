package verify_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/cli/verify"
	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/internal/storage/layout"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

func TestMain(m *testing.M) {
	kt.WaitTogether()
	m.Run()
}

// stored is a topic whose partition 0 is stored in segments of ten rows.
type stored struct {
	*kt.Topic
	t     *testing.T
	dir   string
	store segment.Store
}

func store(t *testing.T, topic *kt.Topic) *stored {
	t.Helper()
	s := &stored{Topic: topic, t: t, dir: t.TempDir()}
	var err error
	s.store, err = segment.OpenDir(s.dir)
	kt.Must(t, err)
	b, err := segment.NewBuilder(kt.NewProcess(t).Pool, segment.Config{Store: s.store, Format: parquet.Format{}, MaxRows: 10, StartAtCommit: true})
	kt.Must(t, err)
	_, err = b.Run(kt.Context(t), segment.Assignment{Key: topic.Key, StopAtEnd: true})
	kt.Must(t, err)
	return s
}

func (s *stored) name(start int64) string {
	return layout.Place{Topic: s.Key.Topic, Start: start, Extension: ".parquet"}.Name()
}

func (s *stored) path(start int64) string { return filepath.Join(s.dir, s.name(start)) }

// forge rewrites the segment at offset 10, with valid checksums.
func (s *stored) forge(change func(*segment.Info, []*kgo.Record) []*kgo.Record) error {
	ctx := s.t.Context()
	f, err := s.store.Open(ctx, s.name(10))
	kt.Must(s.t, err)
	info, rows, err := parquet.Format{}.Read(ctx, f)
	kt.Must(s.t, err)
	var records []*kgo.Record
	for r, err := range rows {
		kt.Must(s.t, err)
		records = append(records, r)
	}
	records = change(&info, records)
	return errors.Join(f.Close(), os.Remove(s.path(10)), s.store.Create(ctx, s.name(10), func(w io.Writer) error {
		return parquet.Format{}.Write(ctx, w, info, func(yield func(*kgo.Record, error) bool) {
			for _, r := range records {
				yield(r, nil)
			}
		})
	}))
}

func (s *stored) verify(withKafka bool) (string, error) {
	v := &verify.Verifier{Store: s.store, Formats: []files.Format{parquet.Format{}}}
	if withKafka {
		v.Kafka = s.Client(kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	report, err := v.Run(kt.Context(s.t))
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = report.Print(&out)
	return out.String(), err
}

func TestASoundChainPassesWithSkipsTransactionsRetentionAndDeletedSegments(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(2)
	topic.Produce(25, 0)
	topic.Begin(5, 0)(false)
	topic.Begin(5, 0)(true)
	topic.SetCommit(0, 5)
	s := store(t, topic)
	out, err := s.verify(true)
	kt.Must(t, err)
	kt.Says(t, errors.New(out), "offsets 0 through 36, 25 rows in 3 segments, 25 of them still in Kafka", "skipped offsets 0 through 4", "ok: 25 rows")

	kt.Must(t, os.Remove(s.path(0)))
	topic.DeleteBelow(0, 20)
	out, err = s.verify(true)
	kt.Must(t, err)
	kt.Says(t, errors.New(out), "offsets 15 through 36, 15 rows in 2 segments, 10 of them still in Kafka")
}

func TestEachFaultNamesItsFile(t *testing.T) {
	t.Parallel()
	type rows = []*kgo.Record
	forged := func(change func(*segment.Info, rows) rows) func(*stored) error {
		return func(s *stored) error { return s.forge(change) }
	}
	for want, c := range map[string]struct {
		damage    func(*stored) error
		file      string
		onlyKafka bool
	}{
		"hole":               {func(s *stored) error { return os.Remove(s.path(10)) }, "020.parquet", false},
		"cannot be read":     {func(s *stored) error { return os.Truncate(s.path(10), 100) }, "010.parquet", false},
		"says that it is":    {func(s *stored) error { return os.Rename(s.path(20), s.path(21)) }, "021.parquet", false},
		"not named":          {func(s *stored) error { return os.Link(s.path(0), filepath.Dir(s.path(0))+"/copy.parquet") }, "copy.parquet", false},
		"is missing":         {func(s *stored) error { return os.Remove(filepath.Join(s.dir, s.Key.Topic, "_klease.json")) }, "_klease.json", false},
		"overlaps":           {forged(func(i *segment.Info, r rows) rows { i.End += 2; return r }), "020.parquet", false},
		"offset 13 after 14": {forged(func(_ *segment.Info, r rows) rows { r[3], r[4] = r[4], r[3]; return r }), "010.parquet", false},
		"outside what":       {forged(func(_ *segment.Info, r rows) rows { r[9].Offset = 20; return r }), "010.parquet", false},
		"9 rows":             {forged(func(_ *segment.Info, r rows) rows { return r[:9] }), "010.parquet", false},
		"timestamps":         {forged(func(i *segment.Info, r rows) rows { i.LastTimestamp = time.UnixMilli(1); return r }), "010.parquet", false},
		"another topic":      {forged(func(i *segment.Info, r rows) rows { i.TopicID = "other"; return r }), "010.parquet", false},
		"differs from Kafka": {forged(func(_ *segment.Info, r rows) rows { r[5].Key = []byte{}; return r }), "010.parquet", true},
		"lacks the record":   {forged(func(i *segment.Info, r rows) rows { i.Rows--; return append(r[:4], r[5:]...) }), "010.parquet", true},
		"cannot be compared": {func(s *stored) error { s.Recreate(1); return nil }, "_klease.json", true},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			topic := kt.Start(t).NewTopic(1)
			topic.Produce(30, 0)
			s := store(t, topic)
			kt.Must(t, c.damage(s))
			_, err := s.verify(false)
			if c.onlyKafka {
				kt.Must(t, err)
				_, err = s.verify(true)
			}
			kt.Says(t, err, want, c.file)
		})
	}
}

func TestRecordsThatCompactionHasSinceRemovedAreNoFault(t *testing.T) {
	t.Parallel()
	topic := kt.StartFake(t).NewTopic(1, "cleanup.policy", "compact")
	for _, key := range "aaabbbc" {
		topic.Send(&kgo.Record{Key: []byte{byte(key)}, Value: []byte("v")})
	}
	s := store(t, topic)
	topic.Fake.Compact()
	out, err := s.verify(true)
	kt.Must(t, err)
	kt.Says(t, errors.New(out), "7 rows in 1 segment, 3 of them still in Kafka")
}
