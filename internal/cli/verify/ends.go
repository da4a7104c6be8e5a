package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/internal/storage/layout"
)

// longestOpen is longer than anyone keeps a segment open.
const longestOpen = 24 * time.Hour

// checkEnds looks for what the files alone cannot show: that a partition's newest segments are gone, or all of them.
func (v *Verifier) checkEnds(ctx context.Context, report *Report, outputID string) error {
	all, err := v.findWriters(ctx, outputID)
	if err != nil {
		return err
	}
	for _, f := range report.folders {
		if f.topic == nil {
			continue
		}
		e := ends{Verifier: v, folder: f, writers: all.of(f.topic.Topic), began: time.Now()}
		if store, ok := v.Store.(files.Stater); ok {
			if _, e.began, err = store.Stat(ctx, layout.ManifestName(f.topic.Topic)); err != nil {
				return err
			}
		}
		e.noteGroups()
		for _, p := range f.topic.Partitions {
			if !v.Only.HasPartition(p) {
				continue
			}
			err := e.check(ctx, p)
			if fault, ok := errors.AsType[*catalog.Fault](err); ok {
				report.faults = append(report.faults, fault)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// ends checks where one folder's chains end.
type ends struct {
	*Verifier
	*folder
	writers writers
	began   time.Time                // when the manifest was written
	bounds  map[int32]catalog.Bounds // asked for when first needed
}

func (e *ends) noteGroups() {
	switch found, topic := e.writers.groups, e.topic.Topic; {
	case len(found) == 0:
		e.notes = append(e.notes, topic+": no group's commits name this output, so its newest segments may be gone unseen; if it has a group, give -G")
	case len(found[0].Commits[topic]) == 0 && len(e.chains) > 0:
		e.notes = append(e.notes, fmt.Sprintf("%s: group %q has no commit on it", topic, e.Group))
	}
}

// chainOf returns nil for a partition that has no segment.
func (e *ends) chainOf(partition int32) *chain {
	if i := slices.IndexFunc(e.chains, func(c *chain) bool { return c.Partition == partition }); i >= 0 {
		return e.chains[i]
	}
	return nil
}

// doubt says why a partition should have more segments, or returns "".
func (e *ends) doubt(ctx context.Context, partition int32) (string, error) {
	committed, by := e.writers.committed(e.topic.Topic, partition)
	switch c := e.chainOf(partition); {
	case c == nil:
		return e.whyNotEmpty(ctx, partition, committed, by)
	case c.endIsKnown && committed > c.end:
		return fmt.Sprintf("ends at offset %d, but group %q has committed %d: its newest segments are gone, or the group's offset was moved", c.end, by, committed), nil
	}
	return "", nil
}

func (e *ends) check(ctx context.Context, partition int32) error {
	what, err := e.doubt(ctx, partition)
	if err != nil || what == "" {
		return err
	}
	var newest string
	if c := e.chainOf(partition); c != nil {
		newest = c.Places[len(c.Places)-1].Name()
	}
	// A segment is published before it is committed, but maybe after the store was listed.
	prefix := layout.ChainPrefix(e.topic.Topic, partition)
	for name, err := range e.Store.List(ctx, prefix, newest) {
		if _, isSegment := layout.Parse(name); err != nil || isSegment {
			return err
		}
	}
	return catalog.Faultf(path.Dir(prefix), "%s", what)
}

// whyNotEmpty says why a partition should have a segment, or returns "" if it may have none yet.
func (e *ends) whyNotEmpty(ctx context.Context, partition int32, committed int64, by string) (string, error) {
	if e.bounds == nil {
		e.bounds = e.topic.Bounds(ctx)
	}
	b := e.bounds[partition]
	if b.Err != nil {
		return "", b.Err
	}
	if committed > 0 {
		if published, err := e.wasPublished(ctx, partition, committed); err != nil || published {
			return fmt.Sprintf("has no segment, but group %q has committed offset %d: its segments are gone, unless reading began there", by, committed), err
		}
	}
	from := max(b.Start, committed)
	if from >= b.Stable {
		return "", nil
	}
	if !e.writers.active() {
		if offset, overdue, err := e.overdue(ctx, partition, from, b.Stable); err != nil || overdue {
			return fmt.Sprintf("has no segment, but Kafka has had offset %d for over a day, and later records of other partitions are stored", offset), err
		}
	}
	e.notes = append(e.notes, fmt.Sprintf("%s partition %d: no segment yet, with offsets %d through %d in Kafka", e.topic.Topic, partition, from, b.Stable-1))
	return "", nil
}

// wasPublished tells the commit of a segment from one at which reading began, as with --start latest.
func (e *ends) wasPublished(ctx context.Context, partition int32, committed int64) (bool, error) {
	// No start is chosen past a record that came after the first run.
	for _, last := range []int64{committed - 1, max(0, committed-2)} { // A transaction's marker may follow it.
		if _, millis, err := e.dated(ctx, partition, last, committed); err != nil || millis > e.began.UnixMilli() {
			return true, err
		}
	}
	if len(e.chains) == 0 {
		return !e.writers.active(), nil
	}
	// Otherwise the other partitions show whether the first run read what was there before it.
	return !e.startedLate() && slices.ContainsFunc(e.chains, func(c *chain) bool { return c.oldest > 0 && c.oldest <= e.began.UnixMilli() }), nil
}

func (e *ends) startedLate() bool {
	return slices.ContainsFunc(e.chains, func(c *chain) bool { return skips(c.skipped, 0) })
}

// overdue is the log's own evidence, for when the group is gone or may not be seen.
func (e *ends) overdue(ctx context.Context, partition int32, from, end int64) (offset int64, overdue bool, _ error) {
	var oldest, newest int64
	for _, c := range e.chains {
		oldest, newest = min(cmp.Or(oldest, c.oldest), cmp.Or(c.oldest, oldest)), max(newest, c.newest)
	}
	if time.Since(e.began) < longestOpen || newest == 0 {
		return 0, false, nil
	}
	// What is older than all that is stored may lie before the start that was chosen.
	found, err := e.topic.Admin.ListOffsetsAfterMilli(ctx, min(oldest, e.began.UnixMilli()), e.topic.Topic)
	first, ok := found.Lookup(e.topic.Topic, partition)
	if !ok || first.Err != nil {
		return 0, false, cmp.Or(first.Err, err)
	}
	offset, millis, err := e.dated(ctx, partition, max(from, first.Offset), end)
	return offset, millis > 0 && millis <= newest && time.Since(time.UnixMilli(millis)) > longestOpen, err
}

// dated returns the first record from one offset up to another, with NoTimestamp if Kafka has none.
func (e *ends) dated(ctx context.Context, partition int32, from, limit int64) (offset, millis int64, _ error) {
	log := e.topic.reader(partition)
	log.seek(from)
	r, err := log.peek(ctx, limit)
	if r == nil {
		if errors.Is(err, errPastEnd) {
			err = nil
		}
		return 0, kafka.NoTimestamp, err
	}
	return r.Offset, kafka.Millis(r.Timestamp), nil
}
