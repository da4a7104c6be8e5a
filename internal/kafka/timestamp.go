package kafka

import "time"

// NoTimestamp is the timestamp, in milliseconds, of a record that has none.
const NoTimestamp = -1

// Millis returns a record's timestamp as Kafka has it. franz-go leaves it at the zero Time for a message of format 0.
func Millis(t time.Time) int64 {
	if t.IsZero() {
		return NoTimestamp
	}
	return t.UnixMilli()
}
