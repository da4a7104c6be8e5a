package retry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// replayGroupPrefix, with the dead-letter topic, names the group whose commits say what was replayed.
const replayGroupPrefix = "klease-replay/"

// ReplayConfig says which dead letters to hand back.
type ReplayConfig struct {
	Topic   string // the dead-letter topic
	Cluster string // a bootstrap list, as in a [pool.Key]

	// DryRun reads and counts, but writes and commits nothing.
	DryRun bool

	// Limit stops the replay after this many dead letters, and leaves the rest for the next one.
	// The default is no limit.
	Limit int64

	// Again begins at the oldest dead letter if the last replay's place is forgotten. Kafka
	// drops it after offsets.retention.minutes, 7 days by default. Without Again that is an error.
	Again bool
}

// ReplayResult says what Replay did, or in a dry run what it would do. It also holds with an error.
type ReplayResult struct {
	Replayed int64
	Groups   map[string]int64 // Replayed, by the group that gets them

	// Skipped counts records that do not say which group failed them, such as another program's.
	// They are logged and stay in the topic, and the next replay starts after them.
	Skipped int64

	// More means that the Limit stopped the replay before the end.
	More bool
}

// Replay hands each dead letter back to the group that failed it, through <topic>-<group>-replay.
// There that group's [Run] gives it all its attempts afresh, now or when it next starts.
//
// Replay begins where the last one stopped, and stops at the topic's end as of its own start, so a
// record that fails again waits for the next. It keeps its place as the group klease-replay/<Topic>,
// which it leaves before it returns. One replay of a topic can run at a time.
func Replay(ctx context.Context, p *pool.Pool, cfg ReplayConfig) (ReplayResult, error) {
	switch {
	case p == nil:
		return ReplayResult{}, errors.New("retry: Replay needs a pool")
	case cfg.Limit < 0:
		return ReplayResult{}, fmt.Errorf("retry: Limit %d is negative", cfg.Limit)
	}
	key := pool.Key{Topic: cfg.Topic, Group: replayGroupPrefix + cfg.Topic, Cluster: cfg.Cluster}
	// What retention has taken is logged, and must not bar the way to what is left.
	l, err := p.Acquire(ctx, key, pool.Option(consumer.Terms{Earliest: true, SkipGaps: true}.Option()))
	if err != nil {
		return ReplayResult{}, err
	}
	defer l.Release()

	r := replay{cfg: cfg, lease: l, fresh: map[owner]bool{}, result: ReplayResult{Groups: map[string]int64{}}}
	err = l.During(ctx, r.run)
	if l.Context().Err() != nil {
		return r.result, err // The key may be another caller's by now.
	}
	// Evicting commits. An idle member would keep the partitions from a replay in another process.
	if left := p.Evict(context.WithoutCancel(ctx), key); left != nil {
		err = errors.Join(err, fmt.Errorf("retry: the next replay may repeat some of this one: %w", left))
	}
	return r.result, err
}

// A replay is one call of Replay.
type replay struct {
	cfg    ReplayConfig
	lease  *lease.Lease
	writer *writer
	fresh  map[owner]bool // whose replay topics have never had a record
	result ReplayResult
}

func (r *replay) run(ctx context.Context) (err error) {
	if r.writer, err = newWriter(r.lease); err != nil {
		return err
	}
	defer r.writer.close()
	bounds, err := r.lease.Bounds(ctx)
	if err != nil {
		return fmt.Errorf("retry: finding the end of topic %q: %w", r.cfg.Topic, err)
	}
	if _, err := r.claims(ctx, bounds); err != nil {
		return err
	}
	placeless := true // This is the first replay, or Kafka has forgotten the last.
	for _, at := range r.lease.Claimed() {
		placeless = placeless && at.Committed < 0
	}
	if placeless && !r.cfg.Again {
		// All is read once first, since the first commit would make the next replay believe in a place.
		if err := errors.Join(r.pass(ctx, bounds, r.refuseRepeats), r.lease.Rewind()); err != nil {
			return err
		}
	}
	return r.pass(ctx, bounds, r.batch)
}

func (r *replay) contested() error {
	return fmt.Errorf("retry: another replay of topic %q is running, or this one lost its session; try again later", r.cfg.Topic)
}

func (r *replay) claims(ctx context.Context, bounds map[int32]lease.Bounds) ([]*lease.Claim, error) {
	claims, err := r.lease.Claims(ctx)
	if err == nil && len(claims) < len(bounds) {
		err = r.contested()
	}
	return claims, err
}

// pass gives visit each batch, cut to the bounds.
func (r *replay) pass(ctx context.Context, bounds map[int32]lease.Bounds, visit func(context.Context, lease.Batch) error) error {
	claims, err := r.claims(ctx, bounds)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	contested, ends := r.contested(), map[int32]int64{} // of the partitions that are not finished
	for _, c := range claims {
		if b := bounds[c.Partition()]; max(b.Start, c.Start()) < b.End {
			ends[c.Partition()] = b.End
		}
		defer context.AfterFunc(c.Context(), func() { cancel(contested) })()
	}
	for err == nil && len(ends) > 0 && !r.result.More {
		var b lease.Batch
		if b, err = poll(ctx, r.lease, seam.LogOf(r.lease)); err != nil {
			break
		}
		end := ends[b.Claim.Partition()]
		if b.Next >= end {
			delete(ends, b.Claim.Partition())
			b.Claim.Pause()
			b.Next, b.Records = end, slices.DeleteFunc(b.Records, func(record *kgo.Record) bool { return record.Offset >= end })
		}
		err = visit(ctx, b)
	}
	if errors.Is(err, lease.ErrClaimEnded) || err != nil && errors.Is(context.Cause(ctx), contested) {
		return contested
	}
	return err
}

func (r *replay) batch(ctx context.Context, b lease.Batch) error {
	for _, record := range b.Records {
		if r.cfg.Limit > 0 && r.result.Replayed == r.cfg.Limit {
			r.result.More = true
			return nil
		}
		if err := r.handBack(ctx, record); err != nil {
			return err
		}
		if err := r.mark(b, record.Offset+1); err != nil {
			return err
		}
	}
	return r.mark(b, b.Next)
}

func (r *replay) mark(b lease.Batch, next int64) error {
	if r.cfg.DryRun || next <= b.Start {
		return nil
	}
	return b.Claim.Mark(b.Start, next)
}

func (r *replay) handBack(ctx context.Context, record *kgo.Record) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	l := readLetter(record)
	if l.owner == (owner{}) {
		r.result.Skipped++
		seam.LogOf(r.lease).Warn("skipped a record that does not say which group failed it", "partition", record.Partition, "offset", record.Offset)
		return nil
	}
	topic := l.owner.replayTopic()
	if _, err := r.writer.width(ctx, topic); err != nil { // A dry run finds this out too.
		return fmt.Errorf("retry: looking up topic %q, which group %q creates when it runs: %w", topic, l.owner.group, err)
	}
	if !r.cfg.DryRun {
		l.attempt, l.due = 1, time.Time{}
		if err := r.writer.write(ctx, topic, l); err != nil {
			return err
		}
	}
	r.result.Replayed++
	r.result.Groups[l.owner.group]++
	return nil
}

// refuseRepeats fails if a letter's replay topic has ever had a record, which shows that this replay is not the first.
func (r *replay) refuseRepeats(ctx context.Context, b lease.Batch) error {
	for _, record := range b.Records {
		o := readLetter(record).owner
		if o == (owner{}) || r.fresh[o] {
			continue
		}
		switch used, err := r.wasUsed(ctx, o.replayTopic()); {
		case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.TopicAuthorizationFailed): // handBack names that.
		case err != nil:
			return fmt.Errorf("retry: finding the end of topic %q: %w", o.replayTopic(), err)
		case used:
			return fmt.Errorf("retry: dead letters were replayed to topic %q before, but Kafka does not know how far, so they might be handled twice; "+
				"set the offsets of group %q, or give --again (Again) to begin at the oldest", o.replayTopic(), replayGroupPrefix+r.cfg.Topic)
		}
		r.fresh[o] = true
	}
	return nil
}

func (r *replay) wasUsed(ctx context.Context, topic string) (used bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	ends, err := kadm.NewClient(r.writer.client).ListEndOffsets(ctx, topic)
	ends.Each(func(end kadm.ListedOffset) { used = used || end.Offset > 0 })
	return used, errors.Join(err, ends.Error())
}
