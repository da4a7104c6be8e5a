package fetcher

import (
	"slices"
	"time"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/kafka"
)

// A Receiver is a consumer. It is called with no lock held, and answers with [Cursor.Set].
type Receiver interface {
	Fetched(partition.Answer)
	Shed(partition int32) // asks it to drop a partition's prefetched records
}

// A Reader is one consumer's use of a Fetcher.
type Reader struct {
	f    *Fetcher
	name string
	to   Receiver

	topic   kafka.Topic
	cursors map[int32]*Cursor
	hungry  bool // a Poll has had to wait, and no record has come since
}

// A Cursor is a Reader's fetch position in one partition.
type Cursor struct {
	reader *Reader
	source *source
	want   partition.Fetch
	held   charge

	caughtUpAt int64     // an offset at which the log was found to end, or NoOffset
	reached    int64     // where the last answer ended; any other offset is a seek
	size       int64     // bytes to ask for, which grow while it stays behind
	unpacking  bool      // a lane is unpacking a response for it
	servedAt   time.Time // when a response last served it; zero after a seek, so that it goes first
	busyAt     time.Time // when records last came

	failures int // in a row
	retryAt  time.Time
	trouble  error
}

type sourceID struct {
	topic     string
	partition int32
}

// A source is a partition in the cluster. Several Readers may have a Cursor on it, but a request can name it only once.
type source struct {
	sourceID
	topicID [16]byte
	cursors []*Cursor

	leader, epoch int32
	broker        *broker   // the leader, or a follower that it has named; nil for none
	followUntil   time.Time // when to ask the leader again
	parkedAt      int64     // its offset in the request that is waiting at the broker, or NoOffset
	resting       bool      // it is in that request, and its only Cursor has not changed since

	// These are from its last answer.
	batchBytes int64   // of the largest batch. A broker leaves out a batch that is larger than was asked for
	expansion  float64 // memory for each byte fetched
}

// NewReader returns a Reader with no Cursors.
func (f *Fetcher) NewReader(topic string, to Receiver) *Reader {
	return &Reader{f: f, name: topic, to: to, cursors: map[int32]*Cursor{}}
}

// Route says which brokers lead the topic's partitions.
func (r *Reader) Route(topic kafka.Topic) {
	r.f.mu.Lock()
	defer r.f.mu.Unlock()
	r.topic = topic
	for _, c := range r.cursors {
		r.routeLocked(c)
	}
}

func (r *Reader) routeLocked(c *Cursor) {
	s, t := c.source, r.topic
	leader, known := t.Leaders[s.partition]
	epoch, same := t.Epochs[s.partition], kafka.SameTopic(s.topicID, t.ID)
	switch {
	case !known:
		r.f.cfg.LookUp()
	case t.ID == s.topicID && leader == s.leader && epoch == s.epoch:
	case same && epoch < s.epoch && c.failures == 0: // This metadata is stale.
	default:
		s.topicID, s.leader, s.epoch = t.ID, leader, epoch
		r.f.moveLocked(s, leader)
		for _, c := range s.cursors {
			c.retryAt = time.Time{}
		}
	}
}

// moveLocked has a partition fetched from another broker. A response still in flight from the old one is ignored.
func (f *Fetcher) moveLocked(s *source, to int32) {
	if b := s.broker; b != nil {
		is := func(other *source) bool { return other == s }
		b.sources, b.awake = slices.DeleteFunc(b.sources, is), slices.DeleteFunc(b.awake, is)
	}
	s.broker, s.parkedAt, s.resting = nil, kafka.NoOffset, false
	if to >= 0 {
		s.broker = f.brokerLocked(to)
		s.broker.sources, s.broker.awake = append(s.broker.sources, s), append(s.broker.awake, s)
		s.broker.wake()
	}
}

// Hungry says that a Poll is about to wait. Until records come, the Reader's fetches go before any prefetch.
func (r *Reader) Hungry() {
	if r.f.cfg.Budget.limit == 0 {
		return
	}
	r.f.mu.Lock()
	defer r.f.mu.Unlock()
	if !r.hungry {
		r.hungry = true
		for _, c := range r.cursors {
			c.source.broker.wake()
		}
	}
}

// Trouble says why one of the partitions that are wanted keeps failing, or returns nil.
func (r *Reader) Trouble() error {
	r.f.mu.Lock()
	defer r.f.mu.Unlock()
	for _, c := range r.cursors {
		if c.want.Wanted && c.failures > 1 && c.trouble != nil {
			return c.trouble
		}
	}
	return nil
}

// Open returns a Cursor that wants nothing yet. A Reader has one at most for a partition.
func (r *Reader) Open(id int32) *Cursor {
	f, key := r.f, sourceID{r.name, id}
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.sources[key]
	if s == nil {
		s = &source{sourceID: key, leader: -1, epoch: kafka.NoEpoch, parkedAt: kafka.NoOffset, expansion: firstExpansion}
		f.sources[key] = s
	}
	c := &Cursor{reader: r, source: s, caughtUpAt: kafka.NoOffset, reached: kafka.NoOffset}
	c.held.shed = func() { r.to.Shed(id) }
	s.cursors, r.cursors[id] = append(s.cursors, c), c
	r.routeLocked(c)
	return c
}

// Set says what the partition needs now, and how much memory it holds.
func (c *Cursor) Set(want partition.Fetch) {
	f := c.reader.f
	f.mu.Lock()
	defer f.mu.Unlock()
	if s := c.source; s.resting {
		s.resting, s.broker.awake = false, append(s.broker.awake, s)
	}
	was := c.want
	if c.want = want; want.Held != was.Held {
		f.cfg.Budget.records.set(&c.held, want.Held)
	}
	if want.Ticket != was.Ticket {
		c.failures, c.retryAt = min(c.failures, 1), time.Time{}
	}
	if want.From != c.reached && want.From != was.From && want.From != was.Also {
		c.servedAt = time.Time{}
	}
	if want.Wanted && !c.unpacking && (!was.Wanted || want.From != was.From || want.Ticket != was.Ticket) {
		c.source.broker.wake()
	}
}

// Close ends the Cursor. An answer that is being unpacked for it may still come.
func (c *Cursor) Close() {
	c.Set(partition.Fetch{})
	f, s := c.reader.f, c.source
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(c.reader.cursors, s.partition)
	if s.cursors = slices.DeleteFunc(s.cursors, func(other *Cursor) bool { return other == c }); len(s.cursors) == 0 {
		f.moveLocked(s, -1)
		delete(f.sources, s.sourceID)
	}
}

// wants reports whether the Cursor wants records from its source. It does not if the source
// now belongs to a recreated topic of the same name.
func (c *Cursor) wants() bool {
	return c.want.Wanted && kafka.SameTopic(c.reader.topic.ID, c.source.topicID)
}
