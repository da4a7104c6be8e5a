package retry

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// Config says how often a record is tried, and where it ends up. The zero value works.
type Config struct {
	// Attempts is how often a record is tried in place, while its partition waits. The default is 3.
	Attempts int

	// Backoff is the wait before the second attempt. It doubles before each later one. The default is a second.
	Backoff time.Duration

	// Delays gives one more attempt for each, through the topic <topic>-<group>-retry-<milliseconds>,
	// while the partition goes on. A delay may be repeated. The default is none.
	Delays []time.Duration

	// DeadLetterTopic gets the records that have failed for good. Groups and topics may share one.
	// The default is <topic>-<group>-dlt. A topic that this Run reads is refused.
	DeadLetterTopic string

	// SlowAfter is how long a call of the handler may take, in real time, before the log and the
	// consumer's LastError say that its partition waits. The call is not cancelled. The default is a minute.
	SlowAfter time.Duration
}

// resolve checks c and fills in its defaults.
func (c Config) resolve(o owner) (Config, error) {
	c.Attempts = cmp.Or(c.Attempts, 3)
	c.Backoff = cmp.Or(c.Backoff, time.Second)
	c.SlowAfter = cmp.Or(c.SlowAfter, time.Minute)
	c.Delays = slices.Clone(c.Delays)
	c.DeadLetterTopic = cmp.Or(c.DeadLetterTopic, o.name("dlt"))
	isRetryTopic := func(d time.Duration) bool { return o.retryTopic(d) == c.DeadLetterTopic }
	switch {
	case c.Attempts < 0 || c.Attempts >= math.MaxInt32-len(c.Delays):
		return c, fmt.Errorf("retry: Attempts %d is negative or too large", c.Attempts)
	case c.Backoff < 0:
		return c, fmt.Errorf("retry: Backoff %v is negative", c.Backoff)
	case c.SlowAfter < 0:
		return c, fmt.Errorf("retry: SlowAfter %v is negative", c.SlowAfter)
	case slices.ContainsFunc(c.Delays, func(d time.Duration) bool { return d < 0 }):
		return c, fmt.Errorf("retry: one of the Delays %v is negative", c.Delays)
	case len(o.group) > maxGroupBytes:
		return c, fmt.Errorf("retry: the group's name has %d bytes, and a dead letter has room for %d", len(o.group), maxGroupBytes)
	case c.DeadLetterTopic == o.topic, c.DeadLetterTopic == o.replayTopic(), slices.ContainsFunc(c.Delays, isRetryTopic):
		return c, fmt.Errorf("retry: the group reads topic %q, so dead letters there would loop; choose another DeadLetterTopic", c.DeadLetterTopic)
	case !legalTopic(c.DeadLetterTopic):
		return c, fmt.Errorf(`retry: DeadLetterTopic %.300q is not a legal topic name: up to 249 letters, digits, ".", "_" and "-"`, c.DeadLetterTopic)
	}
	return c, nil
}

// Permanent wraps a handler's error to say that no retry can help: the record goes straight to
// the dead-letter topic. The result may be wrapped further. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ err error }

func (e permanentError) Error() string { return e.err.Error() }
func (e permanentError) Unwrap() error { return e.err }

func isPermanent(err error) bool {
	_, ok := errors.AsType[permanentError](err)
	return ok
}
