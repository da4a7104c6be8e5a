// Package fetcher gets records from the leaders, and asks questions about the log. It knows nothing
// of groups or leases.
//
// The [Fetcher] has a franz-go client to itself. That client is in no group, so only this package
// ever moves its cursors, and a fetch quota holds up nothing but fetches. The [Log] asks on another client.
//
// Each work-around for franz-go is here, beside the behaviour that it answers. franz_test.go has a test
// for each behaviour that can be provoked, which fails when franz-go no longer has it:
//
//	cursor.go     when a cursor is moved, and why a fetch is interrupted
//	legacy.go     message formats 0 and 1
//	probe.go      a tail with nothing to deliver, which a poll never shows
//	ration.go     fetches that unpack to far more than their limit
//	reread.go     a rewind without a seek, which would drop every fetch in flight
//	timestamp.go  timestamps that overflow
//	wake.go       a broker's fetch loop that ends for good
package fetcher

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/perturb"
)

// Config sets up a Fetcher.
type Config struct {
	Topic   string
	Options []kgo.Opt // for a client that is in no group and consumes nothing yet
	Events  *events.Recorder
	Log     *slog.Logger
	Perturb perturb.Hook
	Budget  *Budget // nil for no limit
}

// A Fetcher reads one topic. One goroutine at a time may call Prepare and Poll.
type Fetcher struct {
	cfg           Config
	client        *kgo.Client
	readCommitted bool
	cursors       map[int32]*cursor
	traffic       traffic
	probes        probes
	rereads       rereads
	ration        *ration
	twin          *kgo.Client
	legacy        legacyDecompressor
	wokeAt        time.Time
}

// New returns a Fetcher that fetches nothing yet.
func New(cfg Config) (*Fetcher, error) {
	f := &Fetcher{cfg: cfg, cursors: map[int32]*cursor{}, ration: newRation(cfg.Budget)}
	f.traffic.events = cfg.Events
	var err error
	f.client, err = kgo.NewClient(slices.Concat(cfg.Options, []kgo.Opt{
		kgo.ConsumeResetOffset(kgo.NoResetOffset()), // Or else an offset out of range is reset in silence.
		kgo.KeepControlRecords(),                    // Without them the position stops short of the end.
		kgo.WithHooks(&f.traffic),
		kgo.WithDecompressor(&f.legacy),
	}, f.ration.options())...)
	if err != nil {
		return nil, err
	}
	f.readCommitted = isolation(f.client) == readCommitted
	return f, nil
}

// Pair shows the Fetcher a client with the same Options, before Prepare and Poll. The Fetcher has its own decompressor
// and dialer around the user's. franz-go builds those from several options, and only a client shows the result.
func (f *Fetcher) Pair(twin *kgo.Client) {
	f.twin = twin
	f.legacy.Decompressor, _ = twin.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	f.ration.join(f.client, twin, &f.legacy)
}

// Client returns the client, for a look at its options.
func (f *Fetcher) Client() *kgo.Client { return f.client }

// Close stops the client. Cancelling its context first makes that quick.
func (f *Fetcher) Close() {
	f.client.Close()
	f.rereads.close()
	f.ration.leave()
}

// A Request says what to fetch. Any other partition is paused.
type Request struct {
	Fetches []partition.Fetch
	TopicID [16]byte  // zero if it is not known
	Until   time.Time // when to return with nothing

	// AfterBreak means that nobody has polled for a while, so the refusal of a fetch that was sent meanwhile may have lost its cause.
	AfterBreak bool
}

// An Outcome is what one Poll found.
type Outcome struct {
	// Answers carry the Ticket of the last seek before they were fetched, which may not be the Request's.
	Answers []partition.Answer

	Silent    []partition.Fetch // these are behind and get nothing; they are for Probe
	Err       error             // about no one partition
	MayBeGone bool              // an error that passes by itself, unless the topic was deleted
	Recreated bool              // records came from a topic with another ID
}

// Poll waits for one round of fetches, and returns early if ctx is done or it has moved a cursor.
func (f *Fetcher) Poll(ctx context.Context, req Request) (out Outcome) {
	now, rationed := time.Now(), f.ration.beginPoll()
	if req.AfterBreak {
		for _, c := range f.cursors {
			c.outdated = !c.paused
		}
	}
	plan := f.plan(req.Fetches, now)
	if rationed { // An answer is there already, so no long poll is in the way.
		plan.at = time.Time{}
	}
	silent, probeAt := f.silent(req.Fetches, rationed, now)

	// Interrupting drops what franz-go holds for all partitions, so that is always taken first.
	var wait context.Context // Nil tells franz-go not to wait.
	if !plan.due(now) && len(silent) == 0 {
		f.wake(now)
		var cancel context.CancelFunc
		wait, cancel = context.WithDeadline(ctx, earliest(req.Until, plan.at, probeAt))
		defer cancel()
	}
	fetches := f.client.PollFetches(wait)
	f.ration.endPoll(fetches)
	gotRecords := f.translate(fetches, req, &out)

	// Just after a fetch is the cheapest time to seek.
	if plan.due(now) || gotRecords && len(plan.seeks) > 0 {
		f.cfg.Perturb.At(perturb.BeforeSeek)
		f.ration.during(func() { f.interrupt(plan) })
	}
	out.Silent = silent
	return out
}

func (f *Fetcher) translate(fetches kgo.Fetches, req Request, out *Outcome) (gotRecords bool) {
	for _, fetch := range fetches {
		for _, t := range fetch.Topics {
			if !SameTopic(t.TopicID, req.TopicID) {
				*out = Outcome{Recreated: true}
				return false
			}
			for i := range t.Partitions {
				p := &t.Partitions[i]
				c := f.cursors[p.Partition]
				if t.Topic == "" || c == nil {
					f.topicFailed(p.Err, out)
					continue
				}
				c.inUse = true
				if len(p.Records) > 0 {
					if a, doubtful := f.fetched(c, p); f.restamp(c, req.TopicID, doubtful) {
						c.advance(a.Next.Offset)
						gotRecords, out.Answers = true, append(out.Answers, a)
					}
				}
				if p.Err != nil {
					f.partitionFailed(c, p.Err, out)
				}
			}
		}
	}
	return gotRecords
}

// fetched also returns the records whose timestamps franz-go may have got wrong.
func (f *Fetcher) fetched(c *cursor, p *kgo.FetchPartition) (a partition.Fetched, doubtful []*kgo.Record) {
	last := p.Records[len(p.Records)-1]
	a = partition.Fetched{
		Ticket: c.ticket, FirstEpoch: p.Records[0].LeaderEpoch,
		Next: kafka.Position{Offset: last.Offset + 1, Epoch: last.LeaderEpoch}, End: p.HighWatermark,
	}
	if f.readCommitted {
		a.End = p.LastStableOffset
	}
	// This is all that klease does for each record, in one pass since they are out of the CPU's cache.
	a.Records = p.Records[:0]
	legacy := f.legacy.sawFormat1.Load()
	for _, r := range p.Records {
		if (overflowed(r) || legacy && mayBeWrapped(r)) && !r.Attrs.IsControl() {
			doubtful = append(doubtful, r)
		}
		switch {
		case r.Attrs.IsControl():
			a.Markers = append(a.Markers, kafka.Position{Offset: r.Offset + 1, Epoch: r.LeaderEpoch})
		case len(a.Markers) == 0:
			a.Records = a.Records[:len(a.Records)+1] // It is in its place, and a write would cost a barrier.
		default:
			a.Records = append(a.Records, r)
		}
	}
	return a, doubtful
}

func (f *Fetcher) partitionFailed(c *cursor, err error, out *Outcome) {
	if c.failed = true; errors.Is(err, errEnough) { // The ration left it for the next round.
		c.oweInterrupts(time.Now())
		return
	}
	f.cfg.Events.Add(events.FetchFailed, 1)
	_, refusal := errors.AsType[*kerr.Error](err)
	_, stuck := errors.AsType[*kgo.ErrDecompressTooLarge](err)
	switch loss, truncated := errors.AsType[*kgo.ErrDataLoss](err); {
	case truncated:
		out.Answers = append(out.Answers, partition.Truncated{Ticket: c.ticket, Cut: loss.ResetTo})
	case errors.Is(err, kerr.OffsetOutOfRange):
		out.Answers = append(out.Answers, partition.OutOfRange{Ticket: c.ticket})
	case passing(err):
		out.MayBeGone = true
	case refusal && c.outdated && !c.doubted: // The next fetch tells. Every other one is believed, for leases that poll once.
		c.doubted, c.outdated = true, false
		c.oweInterrupts(time.Now())
	default:
		c.doubted, c.outdated = false, false
		if !refusal && !stuck || errors.Is(err, kerr.CorruptMessage) {
			err = fmt.Errorf("%w; if this lasts, the leader's copy of that batch is damaged: elect another replica, or Seek past it", err)
		}
		err = fmt.Errorf("lease: fetching partition %d of topic %q at offset %d: %w", c.ticket.Partition, f.cfg.Topic, c.next, err)
		out.Answers = append(out.Answers, partition.FetchFailed{Ticket: c.ticket, Err: err, Recurs: refusal, Stuck: stuck})
	}
}

func (f *Fetcher) topicFailed(err error, out *Outcome) {
	switch {
	case err == nil, errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded), errors.Is(err, kgo.ErrClientClosed):
	case passing(err):
		out.MayBeGone = true
	default:
		out.Err = fmt.Errorf("lease: fetching topic %q: %w", f.cfg.Topic, err)
	}
}

func passing(err error) bool { return kerr.IsRetriable(err) && !errors.Is(err, kerr.CorruptMessage) }
