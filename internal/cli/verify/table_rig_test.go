package verify_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/cli/verify"
	"github.com/klease-io/klease/internal/iceberg/catalogs"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/rows"
	"github.com/klease-io/klease/internal/iceberg/table"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/iceberg"
)

var quiet = slog.New(slog.DiscardHandler)

// tabled is a topic and its table.
type tabled struct {
	*kt.Topic
	t       *testing.T
	dir     string // of the table, if it has no catalog
	store   segment.Store
	sink    *iceberg.Sink
	builder *segment.Builder
	catalog meta.Catalog
}

// newTable gives the table a folder unless cfg has a catalog.
func newTable(t *testing.T, topic *kt.Topic, cfg iceberg.Config) *tabled {
	t.Helper()
	s := &tabled{Topic: topic, t: t}
	var err error
	if cfg.Catalog == "" {
		dir := t.TempDir()
		cfg.Store, err = segment.OpenDir(dir)
		kt.Must(t, err)
		s.dir, s.store = filepath.Join(dir, topic.Key.Topic), cfg.Store
	}
	cfg.Logger, cfg.Tables = quiet, map[string]string{topic.Key.Topic: s.name()}
	s.sink, err = iceberg.New(cfg)
	kt.Must(t, err)
	s.builder, err = segment.NewBuilder(kt.NewProcess(t).Pool, segment.Config{Sink: s.sink, MaxRows: 10, StartAtCommit: true})
	kt.Must(t, err)
	s.catalog, err = catalogs.Config{Store: cfg.Store, Catalog: cfg.Catalog, Namespace: cfg.Namespace, Settings: cfg.Settings, ReadOnly: true}.Open()
	kt.Must(t, err)
	return s
}

func (s *tabled) name() string {
	if s.dir == "" {
		return "orders"
	}
	return s.Key.Topic
}

// run stores what the topic has, in segments of ten rows.
func (s *tabled) run() *tabled {
	s.t.Helper()
	_, err := s.builder.Run(kt.Context(s.t), segment.Assignment{Key: s.Key, StopAtEnd: true})
	kt.Must(s.t, err)
	return s
}

// varied returns records of partition 0 that take turns between two days, and have null and empty parts.
func varied(start, end int64) (records []*kgo.Record) {
	for n := start; n < end; n++ {
		r := &kgo.Record{Offset: n, Timestamp: time.UnixMilli(1_700_000_000_000 + n%2*86_400_000 + n)}
		r.Key, r.Value = [][]byte{nil, {}, fmt.Append(nil, "k", n)}[n%3], [][]byte{fmt.Append(nil, "v", n), fmt.Append(nil, "w", n), {}, nil}[n%4]
		r.Headers = []kgo.RecordHeader{{Key: "a", Value: fmt.Append(nil, n)}, {Key: "", Value: []byte{}}, {Key: "a"}, {Key: "b", Value: []byte("x")}}[:n%5]
		records = append(records, r)
	}
	return records
}

// tenStored has offsets 0 to 9 in the table, and 10 to 19 only in Kafka.
func tenStored(t *testing.T) *tabled {
	t.Helper()
	topic := kt.StartFake(t).NewTopic(1, "retention.ms", "-1")
	topic.Send(varied(0, 10)...)
	s := newTable(t, topic, iceberg.Config{}).run()
	topic.Send(varied(10, 20)...)
	return s
}

// publish adds a segment of ten offsets to partition 0, with whatever records it is given.
func (s *tabled) publish(records []*kgo.Record, change ...func(*segment.Info)) {
	s.t.Helper()
	info, _, err := table.Last(s.load().Metadata, 0)
	kt.Must(s.t, err)
	info.Start, info.End, info.Rows = info.End, info.End+10, int64(len(records))
	for _, c := range change {
		c(&info)
	}
	kt.Must(s.t, s.sink.Publish(s.t.Context(), info, func(yield func(*kgo.Record, error) bool) {
		for _, r := range records {
			if !yield(r, nil) {
				return
			}
		}
	}))
}

func (s *tabled) load() *meta.Table {
	s.t.Helper()
	t, err := s.catalog.Load(s.t.Context(), s.name())
	kt.Must(s.t, err)
	return t
}

// files returns the live ones, with no statistics.
func (s *tabled) files() (live []table.File) {
	s.t.Helper()
	for entry, err := range table.Live(s.t.Context(), s.load()) {
		kt.Must(s.t, err)
		if f := entry.DataFile(); f.ContentType() == ice.EntryContentData {
			live = append(live, table.File{File: rows.File{Rows: f.Count()}, Path: f.FilePath(), Size: f.FileSizeBytes(), Day: table.DayOf(f), Begun: time.Now()})
		}
	}
	return live
}

func (s *tabled) commit(edit table.Edit) {
	s.t.Helper()
	c := table.Commit{Catalog: s.catalog, Name: s.name(), Log: quiet, Plan: func(*meta.Table) (*table.Edit, error) { return &edit, nil }}
	_, err := c.Run(s.t.Context())
	kt.Must(s.t, err)
}

// copyOf returns a file with the same bytes, under a new name.
func (s *tabled) copyOf(f table.File) table.File {
	s.t.Helper()
	path := table.NewDataPath(s.load(), f.Day)
	kt.Must(s.t, os.Link(f.Path, path))
	f.Path = path
	return f
}

// relist replaces a file with a copy, of which the manifest says something else.
func (s *tabled) relist(change func(*table.File)) {
	s.t.Helper()
	old := s.files()[0]
	f := s.copyOf(old)
	change(&f)
	s.commit(table.Edit{Remove: []table.File{old}, Add: []table.File{f}})
}

// amend changes the newest metadata in place, and makes it an hour old.
func (s *tabled) amend(change func(*meta.Metadata)) {
	s.t.Helper()
	t := s.load()
	change(t.Metadata)
	data, err := json.Marshal(t.Metadata)
	earlier := time.Now().Add(-time.Hour)
	kt.Must(s.t, errors.Join(err, os.WriteFile(t.File, data, 0o600), os.Chtimes(t.File, earlier, earlier)))
}

func (s *tabled) verifier(withKafka bool) *verify.Verifier {
	v := &verify.Verifier{Store: s.store, Tables: s.catalog}
	if withKafka {
		v.Kafka = s.Client(kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	return v
}

func printed(t *testing.T, v *verify.Verifier) (string, error) {
	t.Helper()
	report, err := v.Run(kt.Context(t))
	kt.Must(t, err)
	var out strings.Builder
	err = report.Print(&out)
	return out.String(), err
}

// passes checks that a comparison with Kafka finds no fault, and that its report has the words.
func (s *tabled) passes(words ...string) string {
	s.t.Helper()
	out, err := printed(s.t, s.verifier(true))
	if err != nil {
		s.t.Fatalf("%v\n%s", err, out)
	}
	kt.Says(s.t, errors.New(out), words...)
	return out
}
