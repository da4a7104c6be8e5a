package retry

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/kafka"
)

const (
	// Spring Kafka's headers.
	headerTopic     = "kafka_original-topic"
	headerPartition = "kafka_original-partition"
	headerOffset    = "kafka_original-offset"
	headerTimestamp = "kafka_original-timestamp"
	headerMessage   = "kafka_exception-message"
	headerAttempt   = "retry_topic-attempts"
	headerDue       = "retry_topic-backoff-timestamp"

	headerGroup = "klease_group"

	// headerDueNanos holds what headerDue's milliseconds leave out. Rounding down would run a retry
	// early, and after rounding up, moving a fake clock by the delay would not run it.
	headerDueNanos = "klease_backoff-nanos"

	// earlierPrefix sets aside a source record's own header that has one of the names above.
	earlierPrefix = "klease_earlier-"
)

// With the topic's name, the numbers and the keys, these keep our headers under 4,000 bytes.
const (
	maxGroupBytes   = 1024
	maxMessageBytes = 2048
)

// A letter is a record with its history.
type letter struct {
	key, value []byte
	headers    []kgo.RecordHeader // those that it came with
	compressed bool               // in the topic that it came from

	owner     owner
	partition int32
	offset    int64 // -1 if unknown
	timestamp int64 // in milliseconds

	attempt int       // the coming one; 0 if unknown
	due     time.Time // zero if there is no wait, or it is unknown
	message string    // of the last failure
}

// newLetter begins the history of a record in the source topic. It believes none of its headers:
// they tell of another group's failures.
func newLetter(o owner, r *kgo.Record) letter {
	l := letter{
		key: r.Key, value: r.Value, headers: slices.Clone(r.Headers),
		owner: o, partition: r.Partition, offset: r.Offset, timestamp: kafka.Millis(r.Timestamp), attempt: 1,
		compressed: r.Attrs.CompressionType() != 0,
	}
	for i, h := range l.headers {
		if isOurs(h) {
			l.headers[i].Key = earlierPrefix + h.Key
		}
	}
	return l
}

func isOurs(h kgo.RecordHeader) bool {
	switch h.Key {
	case headerTopic, headerPartition, headerOffset, headerTimestamp, headerMessage, headerAttempt, headerDue, headerGroup, headerDueNanos:
		return true
	}
	return false
}

// readLetter undoes [letter.record]. A malformed header counts as missing.
func readLetter(r *kgo.Record) letter {
	l := letter{key: r.Key, value: r.Value, partition: r.Partition, offset: -1, timestamp: kafka.Millis(r.Timestamp)}
	l.compressed = r.Attrs.CompressionType() != 0
	ours := map[string][]byte{}
	for _, h := range r.Headers {
		if isOurs(h) {
			ours[h.Key] = h.Value
		} else {
			l.headers = append(l.headers, h)
		}
	}
	if o := (owner{string(ours[headerTopic]), string(ours[headerGroup])}); legalTopic(o.topic) && o.group != "" && len(o.group) <= maxGroupBytes {
		l.owner = o
	}
	if n, ok := number(ours[headerPartition], math.MaxInt32); ok {
		l.partition = int32(n)
	}
	if n, ok := number(ours[headerOffset], math.MaxInt64); ok {
		l.offset = n
	}
	if b := ours[headerTimestamp]; len(b) == 8 { // It may be negative.
		l.timestamp = int64(binary.BigEndian.Uint64(b))
	}
	if n, ok := number(ours[headerAttempt], math.MaxInt32-1); ok {
		l.attempt = int(n)
	}
	if millis, ok := number(ours[headerDue], math.MaxInt64); ok {
		nanos, _ := number(ours[headerDueNanos], int64(time.Millisecond)-1)
		l.due = time.UnixMilli(millis).Add(time.Duration(nanos))
	}
	l.message = cut(string(ours[headerMessage]), maxMessageBytes)
	return l
}

// number reads a big-endian number of any length, from 0 to limit. Spring writes as few bytes as it needs.
func number(b []byte, limit int64) (n int64, ok bool) {
	for _, digit := range b {
		if n > limit>>8 {
			return 0, false
		}
		n = n<<8 | int64(digit)
	}
	if len(b) == 0 || n > limit {
		return 0, false
	}
	return n, true
}

// record returns a new record for topic, since franz-go changes the one that it is given.
//
// It gets the time of writing. With the source's timestamp, an old record would expire early,
// and one far in the future would be refused by the broker or garbled by franz-go.
func (l letter) record(topic string) *kgo.Record {
	r := &kgo.Record{Topic: topic, Partition: l.partition, Key: l.key, Value: l.value, Headers: slices.Clone(l.headers)}
	add := func(key string, value []byte) {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: key, Value: value})
	}
	add(headerTopic, []byte(l.owner.topic))
	add(headerPartition, binary.BigEndian.AppendUint32(nil, uint32(l.partition)))
	add(headerOffset, binary.BigEndian.AppendUint64(nil, uint64(l.offset)))
	add(headerTimestamp, binary.BigEndian.AppendUint64(nil, uint64(l.timestamp)))
	add(headerGroup, []byte(l.owner.group))
	add(headerMessage, []byte(cut(l.message, maxMessageBytes)))
	add(headerAttempt, binary.BigEndian.AppendUint32(nil, uint32(l.attempt)))
	if !l.due.IsZero() {
		add(headerDue, binary.BigEndian.AppendUint64(nil, uint64(l.due.UnixMilli())))
		add(headerDueNanos, binary.BigEndian.AppendUint32(nil, uint32(l.due.Nanosecond()%1e6)))
	}
	return r
}

// forHandler returns a copy of r, which carried l, placed where the source topic had it. The copy
// is deep, so that a handler's changes reach neither the next attempt nor the next topic.
func (l letter) forHandler(r *kgo.Record) *kgo.Record {
	c := *r
	c.Topic, c.Partition, c.Offset, c.Timestamp = l.owner.topic, l.partition, l.offset, time.UnixMilli(l.timestamp)
	c.Key, c.Value, c.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), slices.Clone(r.Headers)
	for i, h := range c.Headers {
		c.Headers[i].Value = bytes.Clone(h.Value)
	}
	return &c
}

// cut returns at most limit bytes of s, as valid UTF-8.
func cut(s string, limit int) string { return strings.ToValidUTF8(s[:min(len(s), limit)], "") }
