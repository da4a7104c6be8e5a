package copier

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sort"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/segment"
)

// This file holds the source's footers against each other and against the destination. It reads no record.

const bytesAreGone = "its records' bytes were not kept (--drop-raw or --omit), so they cannot be decoded again; copy from a raw archive, or store them from Kafka with run"

// sourceOf returns the topic that a folder was read from. It asks the newest segments, since a topic may have
// gained its ID since the folder was begun, and a clean-up by age may have removed the manifest.
func (c *copier) sourceOf(ctx context.Context, folder *catalog.Folder) (src segment.Source, _ error) {
	for _, chain := range folder.Chains {
		s, err := c.open(ctx, chain, len(chain.Places)-1)
		if err != nil {
			return src, err
		}
		_ = s.Close() // It was only read.
		if src = s.Info.Source(); src.TopicID != "" {
			break
		}
	}
	return src, nil
}

// open opens one of the source's segments.
func (c *copier) open(ctx context.Context, chain *catalog.Chain, i int) (*catalog.Segment, error) {
	s, err := c.Source.Open(ctx, chain, i)
	return s, inSource(chain, i, err)
}

// inSource says that an error is about a segment of the source, since the destination's may have the same name.
func inSource(chain *catalog.Chain, i int, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, catalog.ErrPruned):
		return fmt.Errorf("the source's %s was %w; stop the pruning, and run the copy again", chain.Places[i].Name(), err)
	}
	return fmt.Errorf("the source's %w", err)
}

// holding returns the index of the source's segment that holds an offset, or of the nearest if none does.
func (p *partition) holding(offset int64) int {
	return max(0, sort.Search(len(p.chain.Places), func(i int) bool { return p.chain.Places[i].Start > offset })-1)
}

// survey finds where the destination's chain ends, and checks the source's segments from there on.
func (p *partition) survey(ctx context.Context) error {
	if err := p.retry(ctx, fmt.Sprint("finding the destination's last segment of partition ", p.chain.Partition), func() error { return p.findLast(ctx) }); err != nil {
		return err
	}
	if err := p.checkReach(); err != nil {
		return err
	}
	p.shared = p.last.End > 0
	first := p.holding(p.last.End)
	for i := first; i < len(p.chain.Places); i++ {
		if i > first {
			if fault := p.chain.Follows(i, p.sourceEnd); fault != nil {
				return fmt.Errorf("the source's %w; 'klease verify' shows all that is wrong with it", fault)
			}
		}
		s, err := p.open(ctx, p.chain, i)
		if err != nil {
			return err
		}
		_ = s.Close() // It was only read.
		if err := chain.Differs(p.src, s.Info.Source()); err != nil {
			return fmt.Errorf("the source's %s %w, as others in its folder do", s.Info.Name, err)
		}
		if p.sourceEnd = s.Info.End; s.Info.End > p.last.End && lacksBytes(s) {
			return fmt.Errorf("the source's %s: %s", s.Info.Name, bytesAreGone)
		}
	}
	return nil
}

func lacksBytes(s *catalog.Segment) bool {
	if !s.Typed() {
		return false
	}
	present := s.Parquet.Summary().Present
	return present("kafka_value_crc32") > present("kafka_value") || present("kafka_value_omitted")+present("kafka_key_omitted") > 0
}

// findLast asks the destination where its chain ends.
func (p *partition) findLast(ctx context.Context) error {
	last, exists, err := p.Sink.Last(ctx, p.src, p.chain.Partition)
	switch {
	case err != nil:
		return err
	case !exists:
		last = segment.Info{}
	default:
		if err := chain.Differs(p.src, last.Source()); err != nil {
			return chain.Permanentf("the destination %w; copy to a new one", err)
		}
	}
	p.last = last
	return nil
}

// checkReach refuses a destination that ends below what pruning has left of the source.
func (p *partition) checkReach() error {
	if end, start := p.last.End, p.chain.Places[0].Start; 0 < end && end < start {
		return fmt.Errorf("the destination has partition %d up to offset %d, and the source only from %d on; "+
			"fill the gap first, from Kafka with run or from a fuller archive, or copy to a new destination", p.chain.Partition, end, start)
	}
	return nil
}

// A lister is a sink that keeps the Info of every segment, and so needs no SkippedBefore.
type lister interface {
	Segments(ctx context.Context, src segment.Source, partition int32, from int64) iter.Seq2[segment.Info, error]
}

// skippedInSink returns the offsets that the destination is sure to have passed over.
func (p *partition) skippedInSink(ctx context.Context) (skipped []segment.Range, _ error) {
	sink, lists := p.Sink.(lister)
	if !lists {
		// A list that has no room for one more has had its oldest ranges joined, with the stored offsets between them.
		skipped = append(skipped, p.last.SkippedBefore...)
		if len(chain.SkippedUpTo(segment.Info{SkippedBefore: skipped, Skipped: make([]segment.Range, 1)})) == len(skipped) {
			skipped = skipped[1:]
		}
		return append(skipped, p.last.Skipped...), nil
	}
	for info, err := range sink.Segments(ctx, p.src, p.chain.Partition, p.chain.Places[0].Start) {
		if err != nil || info.Start >= p.sourceEnd {
			return skipped, err
		}
		skipped = append(skipped, info.Skipped...)
	}
	return skipped, nil
}

// checkNothingPassedOver fails if the source has records where the destination has a gap, as when a run began the
// destination after retention had deleted them. No copy can add those, and it must not pass for complete.
func (p *partition) checkNothingPassedOver(ctx context.Context) error {
	var gaps []segment.Range
	if err := p.retry(ctx, fmt.Sprint("listing the destination's segments of partition ", p.chain.Partition), func() (err error) {
		gaps, err = p.skippedInSink(ctx)
		return err
	}); err != nil {
		return err
	}
	for _, gap := range gaps {
		for i := p.holding(gap.Start); i < len(p.chain.Places) && p.chain.Places[i].Start < gap.End; i++ {
			s, err := p.open(ctx, p.chain, i)
			if err != nil {
				return err
			}
			_ = s.Close() // It was only read.
			if both := within(gap, s.Info.Start, s.Info.End); s.Info.Rows > 0 && length(both) > skippedOf(s.Info, both) {
				return fmt.Errorf("the destination has passed over offsets %d through %d of partition %d, and the source's %s has some of them; "+
					"records can only be added at a partition's end, so copy to a new destination, and then let run go on there", gap.Start, gap.End-1, p.chain.Partition, s.Info.Name)
			}
		}
	}
	return nil
}

// within returns the part of r from start up to end, which may have no length.
func within(r segment.Range, start, end int64) segment.Range {
	return segment.Range{Start: max(r.Start, start), End: min(r.End, end)}
}

func length(r segment.Range) int64 { return max(0, r.End-r.Start) }

// skippedOf counts the offsets of r that a segment has skipped.
func skippedOf(info segment.Info, r segment.Range) (n int64) {
	for _, skipped := range info.Skipped {
		n += length(within(skipped, r.Start, r.End))
	}
	return n
}
