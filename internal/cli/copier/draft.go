package copier

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/storage/spool"
	"github.com/klease-io/klease/segment"
)

// A draft is a segment for the destination: one or more of the source's, read and checked. It must be freed.
type draft struct {
	info    segment.Info
	bytes   int64 // of keys, values and headers
	records *spool.Spool
}

func (d *draft) free() {
	if d != nil {
		d.records.Free()
	}
}

func (d *draft) add(r *kgo.Record) {
	if d.info.Rows == 0 {
		d.info.FirstTimestamp = r.Timestamp.UTC()
	}
	d.info.Rows, d.info.LastTimestamp = d.info.Rows+1, r.Timestamp.UTC()
	d.bytes += int64(len(r.Key) + len(r.Value))
	for _, h := range r.Headers {
		d.bytes += int64(len(h.Key) + len(h.Value))
	}
	d.records.Add(r)
}

// skip notes offsets that were never read. Ranges that touch become one.
func (d *draft) skip(r segment.Range) {
	switch last := len(d.info.Skipped) - 1; {
	case length(r) == 0:
	case last >= 0 && d.info.Skipped[last].End == r.Start:
		d.info.Skipped[last].End = r.End
	default:
		d.info.Skipped = append(d.info.Skipped, r)
	}
}

// fits reports whether d would stay within the limits if next were joined to it.
func (d *draft) fits(next *draft, cfg *Config) bool {
	within := d.info.Rows+next.info.Rows <= cfg.MaxRows && d.bytes+next.bytes <= cfg.MaxBytes
	return (within || d.info.Rows == 0 || next.info.Rows == 0) && len(d.info.Skipped)+len(next.info.Skipped) <= chain.MaxSkipped
}

// join appends the draft that follows d. After an error d must not be published.
func (d *draft) join(next *draft) error {
	for r, err := range next.records.Records() {
		if err != nil {
			return err
		}
		d.add(r)
	}
	for _, r := range next.info.Skipped {
		d.skip(r)
	}
	d.info.End, d.info.LeaderEpoch = next.info.End, next.info.LeaderEpoch
	return nil
}

// load reads what the source's i-th segment has from an offset on. If the segment starts above that offset, those between are skipped.
// It reads to the file's end before any of it is published, since some damage shows only there.
func (p *partition) load(ctx context.Context, i int, from int64) (*draft, error) {
	s, err := p.open(ctx, p.chain, i)
	if err != nil {
		return nil, err
	}
	defer s.Close() //nolint:errcheck // It was only read.
	d := &draft{records: p.spools.New(p.src.Topic, p.chain.Partition), info: segment.Info{
		Version: chain.RawVersion, ClusterID: p.src.ClusterID, Topic: p.src.Topic, TopicID: p.src.TopicID, Partition: p.chain.Partition,
		Start: from, End: s.Info.End, LeaderEpoch: s.Info.LeaderEpoch,
	}}
	d.skip(segment.Range{Start: from, End: s.Info.Start})
	for _, r := range s.Info.Skipped {
		d.skip(within(r, from, s.Info.End))
	}
	if err := p.fill(ctx, d, s, i); err != nil {
		d.free()
		return nil, err
	}
	return d, nil
}

// fill adds a segment's records to a draft, and holds them against the segment's Info.
func (p *partition) fill(ctx context.Context, d *draft, s *catalog.Segment, i int) error {
	const checkEvery = 1 << 20 // bytes
	info, rows, next, checked := s.Info, int64(0), s.Info.Start, int64(0)
	for row, err := range s.Rows(ctx) {
		if err != nil {
			return inSource(p.chain, i, p.Source.Unreadable(ctx, p.chain, i, err))
		}
		r := row.Record
		if r.Partition != info.Partition || r.Offset < next || r.Offset >= info.End || skippedOf(info, segment.Range{Start: r.Offset, End: r.Offset + 1}) > 0 {
			return fmt.Errorf("the source's %s is damaged: offset %d of partition %d is out of place in it", info.Name, r.Offset, r.Partition)
		}
		if rows, next = rows+1, r.Offset+1; r.Offset < d.info.Start {
			continue
		}
		if row.Dropped || row.KeyDropped {
			return fmt.Errorf("the source's %s: %s", info.Name, bytesAreGone)
		}
		d.add(r)
		p.read.Add(1)
		if size := d.records.Size(); size-checked > checkEvery {
			checked = size
			if _, err := p.spools.Full(); err != nil {
				return fmt.Errorf("the records do not fit in --memory, and cannot spill: %w; give --spill-dir a folder with room", err)
			}
		}
	}
	if rows != info.Rows {
		return fmt.Errorf("the source's %s is damaged: it has %d rows, and its Info says %d", info.Name, rows, info.Rows)
	}
	return nil
}
