package fetcher

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/kafka"
)

var retryBackoff = backoff.Policy{First: 25 * time.Millisecond, Limit: time.Second}

// Records that point into a fetch response keep all of it in memory. With no memory limit, a partition's
// records are copied out only if the response is more than mayPin times their size.
const mayPin = 32

// When a response has the backlogs of several partitions, each of at least this size is unpacked on a goroutine of its own.
// So several cores unpack, and the lane goes on asking. Under a memory limit that gains nothing, since one unpacks at a time.
const asideBytes = 64 << 10

// A taker is a Cursor that still wants the offset that was fetched, with its state when the response came.
type taker struct {
	*Cursor
	want   partition.Fetch
	urgent bool
	broker kgo.BrokerMetadata
}

// takersLocked returns the Cursors that can use the response. There are none if the partition's broker,
// leader epoch or topic ID has changed since the request.
func (a ask) takersLocked(b *broker) (takers []taker) {
	s := a.source
	for _, c := range s.cursors {
		stands := c.want.From == a.offset || c == a.by && c.want.Also == a.offset
		if stands && c.wants() && !c.unpacking && s.broker == b && s.epoch == a.epoch && s.topicID == a.topicID {
			takers = append(takers, taker{c, c.want, c.reader.hungry, c.reader.topic.Brokers[b.id]})
		}
	}
	return takers
}

// answered handles each partition of a fetch response. bytes is the size of all its records.
func (f *Fetcher) answered(b *broker, r request, answers []kmsg.FetchResponseTopicPartition, bytes int) {
	now := time.Now()
	for i, a := range r.asks {
		p := &answers[i]
		f.mu.Lock()
		takers := a.takersLocked(b)
		switch s := a.source; {
		case len(takers) == 0:
			f.mu.Unlock()
		case p.ErrorCode != 0:
			f.mu.Unlock()
			f.failed(b, a, takers, kerr.ErrorForCode(p.ErrorCode))
		case p.PreferredReadReplica >= 0 && p.PreferredReadReplica != b.id && b.id == s.leader: // A leader that names a follower sends no records.
			s.followUntil = now.Add(f.cfg.Settings.followFor)
			f.moveLocked(s, p.PreferredReadReplica)
			f.mu.Unlock()
		case p.HighWatermark < 0 && len(p.RecordBatches) == 0: // The broker left it out under a quota, so it is asked for again unchanged.
			f.mu.Unlock()
		default:
			if b.id != s.leader && now.After(s.followUntil) {
				f.moveLocked(s, s.leader)
			}
			for _, t := range takers {
				t.unpacking = true
			}
			f.mu.Unlock()
			// Only the first partition with records is sure to get a whole batch, whatever its size.
			rivals := bytes > 0
			if len(p.RecordBatches) > 0 {
				rivals = i > 0
			}
			for _, t := range takers {
				// Copy the records if several holders get them, since each may change them, or if they would keep too much of the response in memory.
				apart := len(takers) > 1 || f.cfg.Budget.limit > 0 || mayPin*len(p.RecordBatches) < bytes
				if size := len(p.RecordBatches); r.backlog > 0 && size >= asideBytes && size < bytes && f.cfg.Budget.limit == 0 {
					f.lanes.Go(func() { f.take(b, a, t, p, apart, rivals); b.wake() })
				} else {
					f.take(b, a, t, p, apart, rivals)
				}
			}
		}
	}
}

// take unpacks one partition's answer for one Cursor. rivals says that other partitions may have
// used up the response's size limit, which would explain a missing or partial batch.
func (f *Fetcher) take(b *broker, a ask, t taker, p *kmsg.FetchResponseTopicPartition, apart, rivals bool) {
	s, budget := &f.cfg.Settings, f.cfg.Budget
	got := run{Fetched: partition.Fetched{From: a.offset, Next: kafka.At(a.offset)}}
	var inHand charge
	room, to := int64(1), int64(partition.NoUntil)
	if a.offset == t.want.From {
		to = t.want.To
	}
	if len(p.RecordBatches) > 0 {
		if room = budget.beginUnpacking(f.ctx, t.urgent); room > 0 {
			got = s.unpack(a.source.topic, p, a.offset, to, min(room, 2*a.share), apart)
			budget.endUnpacking(&inHand, got.Bytes)
			s.hooks.fetched(t.broker, a.source.sourceID, got)
		}
	}
	if got.Ticket, got.End = t.want.Ticket, p.HighWatermark; s.isolation == kafka.ReadCommitted && p.LastStableOffset >= 0 {
		got.End = p.LastStableOffset
	}

	f.mu.Lock()
	if room == 0 {
		t.caughtUpAt = kafka.NoOffset // There was no memory to unpack in. Ask again in the prompt lane, which serves backlogs in turn.
	} else if got.err == nil {
		got.err = t.learnLocked(a, got, len(p.RecordBatches) > 0, rivals)
	}
	f.mu.Unlock()
	if got.err != nil {
		f.failed(b, a, []taker{t}, got.err)
	} else if got.Next.Offset > a.offset || got.End > t.want.End {
		t.reader.to.Fetched(got.Fetched)
	}
	if inHand.bytes > 0 {
		budget.records.set(&inHand, 0) // The consumer has counted these bytes through Cursor.Set by now.
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	t.unpacking = false
	if a.source.broker != b { // This lane wakes only the lanes of its own broker.
		a.source.broker.wake()
	}
}

var errCutShort = errors.New("the broker sent only part of a batch, though it was asked for all of FetchMaxPartitionBytes")

// learnLocked notes what an answer shows, for the next plan.
func (c *Cursor) learnLocked(a ask, got run, hadBytes, rivals bool) error {
	s, now := c.source, time.Now()
	switch c.caughtUpAt = kafka.NoOffset; {
	case got.Next.Offset > a.offset:
		if s.batchBytes = got.largest; got.Bytes > 0 {
			s.expansion = float64(got.Bytes) / float64(got.packed)
		}
		c.reached, c.size, c.busyAt, c.reader.hungry = got.Next.Offset, 4*a.bytes, now, false
		if got.Next.Offset >= got.End {
			c.caughtUpAt, c.size = got.Next.Offset, 0
		}
	case got.End <= a.offset || !rivals && !hadBytes: // If the log does go on, the broker needs time, as for tiered storage.
		c.caughtUpAt = a.offset
	default: // No whole batch came. servedAt stays as it is, so the partition moves to the front of the request.
		if s.batchBytes = 2 * a.bytes; !rivals && a.bytes >= c.reader.f.cfg.Settings.partitionBytes {
			return errCutShort
		}
		return nil
	}
	c.servedAt, c.failures, c.trouble = now, 0, nil
	return nil
}

// requestFailed handles an error of the whole request.
func (f *Fetcher) requestFailed(b *broker, r request, err error) {
	for _, a := range r.asks {
		f.mu.Lock()
		takers := a.takersLocked(b)
		f.mu.Unlock()
		if len(takers) == 0 {
			continue
		}
		// franz-go has no type for an answer beyond BrokerMaxReadBytes. Each partition backs off
		// by itself, so the one with the oversized batch is soon alone in a request, and gets the error.
		if kafka.Refused(err) || len(r.asks) == 1 && strings.Contains(err.Error(), "invalid large response size") {
			f.failed(b, a, takers, err)
		} else {
			f.failed(b, a, takers, unreachable{kafka.Address(takers[0].broker), err})
		}
	}
}

type unreachable struct {
	address string
	err     error
}

func (e unreachable) Error() string {
	return fmt.Sprintf("cannot reach the broker at %s: %v", e.address, e.err)
}
func (e unreachable) Unwrap() error { return e.err }

// failed schedules a retry of a partition, and tells its consumers unless the error is transient.
// It classifies errors as Kafka's own consumer does, except that it also reports UNKNOWN_SERVER_ERROR.
func (f *Fetcher) failed(b *broker, a ask, takers []taker, err error) {
	s, outside := a.source, errors.Is(err, kerr.OffsetOutOfRange)
	_, refusal := errors.AsType[*kerr.Error](err)
	_, stuck := errors.AsType[*kgo.ErrDecompressTooLarge](err)
	passing := errors.As(err, new(unreachable)) || kerr.IsRetriable(err) && !errors.Is(err, kerr.CorruptMessage)
	if !passing && !stuck && (!refusal || errors.Is(err, kerr.CorruptMessage)) {
		err = fmt.Errorf("%w; if this lasts, the broker's copy of that batch is damaged: elect another replica, or Seek past it", err)
	}
	err = fmt.Errorf("lease: fetching partition %d of topic %q at offset %d: %w", s.partition, s.topic, a.offset, err)
	f.cfg.Events.Add(events.FetchFailed, 1)

	f.mu.Lock()
	if s.broker == b && b.id != s.leader { // A follower may lag, or have deleted more. Only the leader can say that an offset is out of range.
		passing = passing || outside
		f.moveLocked(s, s.leader)
	}
	for _, t := range takers {
		t.failures++
		t.servedAt, t.caughtUpAt = time.Now(), kafka.NoOffset
		if t.retryAt, t.trouble = t.servedAt.Add(retryBackoff.Delay(t.failures)), nil; passing {
			t.trouble = err
		}
	}
	s.broker.wake()
	f.mu.Unlock()

	for _, t := range takers {
		switch {
		case passing:
			f.cfg.LookUp()
		case outside:
			t.reader.to.Fetched(partition.OutOfRange{Ticket: t.want.Ticket, From: a.offset})
		default:
			t.reader.to.Fetched(partition.FetchFailed{Ticket: t.want.Ticket, From: a.offset, Err: err, Recurs: refusal, Stuck: stuck})
		}
	}
}
