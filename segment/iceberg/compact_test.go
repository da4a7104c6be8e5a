package iceberg

import (
	"testing"
)

func mustCompact(tb testing.TB, s *Sink, want Compacted) {
	tb.Helper()
	if got, err := s.Compact(tb.Context(), orders.Topic); got != want || err != nil {
		tb.Fatalf("Compact gives %+v and %v, want %+v", got, err, want)
	}
}

func TestCompactionMakesOneFileOfADayAndThenDoesNothing(t *testing.T) {
	cfg, _ := inFolder(t)
	s := must(New(cfg))
	for start := range int64(12) {
		mustPublish(t, s, 1, 2*start, 2*start+2)
		mustPublish(t, s, 0, start, start+1)
	}
	mustCompact(t, s, Compacted{Merged: 24, Written: 1})
	wantOffsets(t, s, 12, 24)
	after := load(t, s, orders.Topic)
	for i, row := range must(rowsOf(t.Context(), after)) {
		if at := int64(row.partition)*12 + row.offset; at != int64(i) {
			t.Fatalf("row %d is %+v, which is out of order", i, row)
		}
	}
	mustCompact(t, s, Compacted{})
	if again := load(t, s, orders.Topic); again.File != after.File {
		t.Errorf("the second run committed %s", again.File)
	}
}
