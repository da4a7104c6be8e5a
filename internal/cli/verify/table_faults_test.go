package verify_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/rows"
	"github.com/klease-io/klease/internal/iceberg/table"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment"
)

func TestEachFaultOfATableIsFound(t *testing.T) {
	t.Parallel()
	forged := func(change func(r *kgo.Record)) func(*tabled) {
		return func(s *tabled) {
			records := varied(10, 20)
			change(records[3]) // It has an empty key, a value and three headers.
			s.publish(records)
		}
	}
	rewrite := func(change func([]byte) []byte) func(*tabled) {
		return func(s *tabled) {
			data, err := os.ReadFile(s.files()[0].Path)
			kt.Must(s.t, errors.Join(err, os.WriteFile(s.files()[0].Path, change(data), 0o600)))
		}
	}
	hint := func(text string) func(*tabled) {
		return func(s *tabled) {
			s.amend(func(*meta.Metadata) {})
			kt.Must(s.t, os.WriteFile(s.dir+"/metadata/version-hint.text", []byte(text), 0o600))
		}
	}
	metrics := func(m rows.Metrics) func(*tabled) {
		return func(s *tabled) {
			field, _ := s.load().Schema.FindFieldByName("kafka_offset")
			m.ID = field.ID
			s.relist(func(f *table.File) { f.Columns = []rows.Metrics{m} })
		}
	}
	const differs = "differs from Kafka in partition 0 at offset 13"
	long := func(n uint64) []byte { return binary.LittleEndian.AppendUint64(nil, n) }
	for name, c := range map[string]struct {
		damage    func(*tabled)
		want      string
		onlyKafka bool
	}{
		"a repeated file": {func(s *tabled) { s.commit(table.Edit{Add: s.files()[:1]}) }, ".parquet has 5 rows that the table has twice", false},
		"a missing file":  {func(s *tabled) { kt.Must(s.t, os.Remove(s.files()[0].Path)) }, ".parquet is missing", false},
		"a missing list":  {func(s *tabled) { kt.Must(s.t, os.Remove(s.load().Current().ManifestList)) }, "has a manifest that cannot be read", false},
		"a flipped byte":  {rewrite(func(b []byte) []byte { b[30] ^= 1; return b }), "checksum does not match", false},
		"a changed footer": {rewrite(func(b []byte) []byte {
			return bytes.Replace(b, []byte(rows.Footer), []byte(`{"table":2}`), 1)
		}), "the footer's checksum", false},
		"a longer file":    {rewrite(func(b []byte) []byte { return append(b, 0) }), "bytes, and its manifest says", false},
		"a wrong count":    {func(s *tabled) { s.relist(func(f *table.File) { f.Rows++ }) }, "it has 5 rows, and its manifest says 6", false},
		"a wrong day":      {func(s *tabled) { s.relist(func(f *table.File) { f.Day += 7 }) }, "5 rows of another day", false},
		"a low bound":      {metrics(rows.Metrics{Low: long(2), High: long(9)}), "kafka_offset outside the bounds", false},
		"a high bound":     {metrics(rows.Metrics{Low: long(0), High: long(7)}), "kafka_offset outside the bounds", false},
		"wrong nulls":      {metrics(rows.Metrics{Nulls: 5}), "0 nulls in kafka_offset", false},
		"a row at the end": {forged(func(r *kgo.Record) { r.Offset = 20 }), "1 row beyond what klease has committed, the first at offset 20", false},
		"rows with no chain": {func(s *tabled) {
			s.amend(func(m *meta.Metadata) { delete(m.Properties, "klease.partition.0") })
		}, "5 rows beyond what klease has committed", false},
		"a skipped row": {func(s *tabled) {
			s.publish(varied(10, 20), func(i *segment.Info) { i.Skipped = []segment.Range{{Start: 10, End: 11}} })
		}, "1 row at offsets that were skipped", false},
		"lost rows": {func(s *tabled) {
			s.amend(func(m *meta.Metadata) { m.Properties["klease.rows"] = "12" })
		}, "has 10 of the 12 rows that klease has added", false},
		"surplus rows": {func(s *tabled) {
			s.amend(func(m *meta.Metadata) { m.Properties["klease.rows"] = "9" })
		}, "klease has added only 9", false},
		"a rollback": {func(s *tabled) {
			s.commit(table.Edit{})
			s.amend(func(m *meta.Metadata) { m.CurrentID = m.Current().Parent })
		}, "rolled back", false},
		"a newer format": {func(s *tabled) { s.amend(func(m *meta.Metadata) { m.FormatVersion = 3 }) }, "format version 3", false},
		"bad metadata":   {func(s *tabled) { kt.Must(s.t, os.Truncate(s.load().File, 9)) }, "cannot be read", false},
		"a stale hint":   {hint("1"), "is stale, at version 1 of 2", false},
		"a hint ahead":   {hint("9"), "names version 9", false},

		"a wrong value":       {forged(func(r *kgo.Record) { r.Value = []byte("other") }), differs, true},
		"a null for no bytes": {forged(func(r *kgo.Record) { r.Key = nil }), differs, true},
		"a wrong time":        {forged(func(r *kgo.Record) { r.Timestamp = r.Timestamp.Add(time.Millisecond) }), differs, true},
		"turned headers":      {forged(func(r *kgo.Record) { slices.Reverse(r.Headers) }), differs, true},
		"swapped rows": {func(s *tabled) {
			r := varied(10, 20)
			r[1].Offset, r[2].Offset = 12, 11
			s.publish(r)
		}, "at several offsets from 0 through 19", true},
		"a record left out": {func(s *tabled) { s.publish(slices.Delete(varied(10, 20), 4, 5)) }, "lacks 1 record that Kafka has in partition 0, the first at offset 14", true},
		"a record left out long ago": {func(s *tabled) {
			s.publish(varied(10, 19))
			s.amend(expireAll)
		}, "lacks 1 record that Kafka has", true},
		"an aborted record": {func(s *tabled) {
			s.publish(varied(10, 20))
			s.Begin(9, 0)(false)
			s.publish(varied(22, 23))
		}, "1 row in partition 0 where Kafka has no committed record, the first at offset 22", true},
		"a truncated log": {func(s *tabled) { s.publish(varied(10, 20)); s.publish(nil) }, "past the end of Kafka's log", true},
		"another topic":   {func(s *tabled) { s.Recreate(1) }, "cannot be compared", true},
		"a lost commit": {func(s *tabled) {
			before := s.load()
			s.run()
			kt.Must(s.t, os.Remove(s.load().File))
			kt.Equal(s.t, "the version", s.load().File, before.File)
			hint("2")(s)
		}, "has committed 20", true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := tenStored(t)
			c.damage(s)
			out, err := printed(t, s.verifier(false))
			if c.onlyKafka {
				kt.Must(t, err)
				out, err = printed(t, s.verifier(true))
			}
			kt.Says(t, err, c.want)
			kt.Equal(t, "an ok", strings.Contains("\n"+out, "\nok:"), false)
		})
	}
}
