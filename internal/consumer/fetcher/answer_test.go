package fetcher

import "testing"

// Taking the answer would count as its turn, so beside a reader that polls the log's end it would never have one.
func TestARewoundReaderTakesOnlyItsOwnFetchFromWhereItWas(t *testing.T) {
	s := reading(atEnd).and(from(0), func(c *Cursor) { c.want.To, c.want.Also = here, here })
	s.broker = &broker{}
	for by, want := range []int{1, 2} {
		a := ask{source: s, offset: here, by: s.cursors[by]}
		if got := len(a.takersLocked(s.broker)); got != want {
			t.Errorf("%d readers take what reader %d asked for, want %d", got, by, want)
		}
	}
}
