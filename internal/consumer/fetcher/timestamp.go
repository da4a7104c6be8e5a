package fetcher

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// RepairTimestamp undoes an overflow in franz-go, which multiplies milliseconds by a million in
// an int64 and so garbles a timestamp past the year 2262, such as one written in microseconds.
// A million is 2^6 times an odd number, and an odd number has an inverse modulo 2^64, so all but the
// top six bits come back.
func RepairTimestamp(r *kgo.Record) {
	const inverseOf15625 = 0x790FB65668C26139
	if r.Timestamp.Nanosecond()%1e6 != 0 {
		r.Timestamp = time.UnixMilli((r.Timestamp.UnixNano() * inverseOf15625) >> 6)
	}
}
