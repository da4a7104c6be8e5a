package iceberg

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/internal/testing/icetest"
)

func TestEachRowLiesInItsDay(t *testing.T) {
	t.Parallel()
	cfg, dir := inFolder(t)
	s, midnight := must(New(cfg)), noon.Add(12*time.Hour)
	times := []time.Time{midnight, midnight.Add(-time.Millisecond), time.UnixMilli(-1), time.UnixMilli(-2), midnight, time.UnixMilli(0), time.UnixMilli(1 << 60)}
	records := numbered(0, 0, int64(len(times)))
	for i, r := range records {
		r.Timestamp = times[i]
	}
	if err := publishRecords(t.Context(), s, records); err != nil {
		t.Fatal(err)
	}
	rows := map[string]int64{}
	for entry, err := range table.Live(t.Context(), load(t, s, orders.Topic)) {
		file := must(entry, err).DataFile()
		rows[table.DayOf(file).String()] += file.Count()
	}
	if want := map[string]int64{"2026-03-01": 1, "2026-03-02": 2, "1969-12-31": 1, "1970-01-01": 1, "null": 2}; !maps.Equal(rows, want) {
		t.Errorf("the days have %v rows, want %v", rows, want)
	}
	for where, offsets := range map[string][]int{
		"kafka_timestamp >= '2026-03-02T00:00:00+00:00'": {0, 4},
		"kafka_timestamp < '2026-03-02T00:00:00+00:00'":  {1, 3, 5},
		"kafka_timestamp < '1970-01-01T00:00:00+00:00'":  {3},
		"kafka_timestamp is null":                        {2, 6},
	} {
		var want []string
		for _, offset := range offsets {
			want = append(want, fmt.Sprintf(`{"kafka_offset":%d}`, offset))
		}
		if got := icetest.At(dir+"/orders").Rows(t, icetest.Query{Columns: []string{"kafka_offset"}, Where: where}); !slices.Equal(got, want) {
			t.Errorf("where %s the readers see %q, want %q", where, got, want)
		}
	}
}

func TestManyDaysTakeFewPassesAndOneFileEach(t *testing.T) {
	t.Parallel()
	const count, dayCount = 3000, 300
	s, records, passes := must(New(inMemory(t))), numbered(0, 0, count), 0
	padding := bytes.Repeat([]byte{' '}, 10<<10)
	for i, r := range records {
		if r.Key = padding; i%3 > 0 { // The rest make one day that is too large to sort.
			r.Timestamp = noon.AddDate(0, 0, i*7%dayCount-dayCount/2)
		}
	}
	err := s.Publish(t.Context(), infoOf(0, 0, count, records), func(yield func(*kgo.Record, error) bool) {
		passes++
		all(records)(yield)
	})
	if err != nil {
		t.Fatal(err)
	}
	wantOffsets(t, s, count)
	stored := load(t, s, orders.Topic)
	for _, row := range must(rowsOf(t.Context(), stored)) {
		if row.value != fmt.Sprint(row.offset) {
			t.Fatalf("offset %d has the value %q", row.offset, row.value)
		}
	}
	if files := len(pathsIn(t, stored, "data/")); files != dayCount*2/3+1 || passes > 8 {
		t.Errorf("it wrote %d files in %d passes", files, passes)
	}
}

func TestASegmentOverTheLimitOfDaysIsRefused(t *testing.T) {
	t.Parallel()
	s, records := must(New(inMemory(t))), numbered(0, 0, maxDays+1)
	for i, r := range records {
		r.Timestamp = noon.AddDate(0, 0, i)
	}
	wantRefusal(t, publishRecords(t.Context(), s, records), "more than 10000 days", "--segment-rows")
}
