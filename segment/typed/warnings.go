package typed

import (
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// warnEvery spaces each kind of warning about a topic, in real time.
const warnEvery = time.Minute

// An outcome is how the records of one segment fared.
type outcome struct {
	decoded, undecodable, rounded int64
	firstUndecodable              UndecodableError
	firstRounded                  UndecodableError // only its place
}

func (o *outcome) addDecoded(r *kgo.Record, rounded bool) {
	if o.decoded++; !rounded {
		return
	}
	if o.rounded++; o.rounded == 1 {
		o.firstRounded = UndecodableError{Partition: r.Partition, Offset: r.Offset}
	}
}

func (o *outcome) addUndecodable(r *kgo.Record, cause error) {
	if o.undecodable++; o.undecodable == 1 {
		o.firstUndecodable = UndecodableError{Partition: r.Partition, Offset: r.Offset, Cause: cause}
	}
}

// warnings tells of the records that did not fit, a topic at a time.
type warnings struct {
	mu     sync.Mutex // guards topics, and is not held while logging
	topics map[string]*topicWarnings
}

type topicWarnings struct {
	everDecoded          bool
	undecodable, rounded throttle
}

// A throttle adds up what there is to say while it is too soon to speak again.
type throttle struct {
	untold int64
	last   time.Time
}

// add returns the number to warn of now, which is zero for no warning.
func (t *throttle) add(n int64, now time.Time) (due int64) {
	if t.untold += n; n > 0 && now.Sub(t.last) >= warnEvery {
		due, t.untold, t.last = t.untold, 0, now
	}
	return due
}

func (w *warnings) report(log *slog.Logger, topic string, o outcome, hasRegistry bool) {
	w.mu.Lock()
	if w.topics == nil {
		w.topics = map[string]*topicWarnings{}
	}
	t := w.topics[topic]
	if t == nil {
		t = new(topicWarnings)
		w.topics[topic] = t
	}
	t.everDecoded = t.everDecoded || o.decoded > 0
	now := time.Now()
	everDecoded, undecodable, rounded := t.everDecoded, t.undecodable.add(o.undecodable, now), t.rounded.add(o.rounded, now)
	w.mu.Unlock()

	if first := o.firstUndecodable; undecodable > 0 {
		message := "some records could not be decoded; their rows have the bytes and a kafka_error"
		switch {
		case !everDecoded && hasRegistry:
			message = "no record could be decoded; is this the right registry? Their rows have the bytes and a kafka_error"
		case !everDecoded:
			message = "no record could be decoded; is this the right schema? Their rows have the bytes and a kafka_error"
		}
		log.Warn(message, "topic", topic, "records", undecodable, "partition", first.Partition, "offset", first.Offset, "error", first.Cause)
	}
	if first := o.firstRounded; rounded > 0 {
		log.Warn("some times are finer than a microsecond, or numbers than a double; their columns are rounded, and kafka_value has every digit",
			"topic", topic, "records", rounded, "partition", first.Partition, "offset", first.Offset)
	}
}
