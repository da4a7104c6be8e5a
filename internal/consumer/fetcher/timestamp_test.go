package fetcher

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

func TestAnOverflowedTimestampComesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		millis := rapid.Int64Range(-1<<57, 1<<57-1).Draw(t, "millis")
		r := kgo.Record{Timestamp: time.Unix(0, millis*1e6)}
		if got := undoOverflow(r.Timestamp).UnixMilli(); got != millis || overflowed(&r) != (r.Timestamp.UnixMilli() != millis) {
			t.Fatalf("got %d, and overflowed says %v", got, overflowed(&r))
		}
	})
}
