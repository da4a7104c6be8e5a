package segment

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"sync"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/storage/files"
)

// chains asks the sink about one topic's chains for one assignment, checks the answers, and keeps
// the newest. It may be used from any goroutine.
type chains struct {
	source Source
	sink   Sink

	mu     sync.Mutex
	newest map[int32]Info // zero for an empty chain
}

func newChains(source Source, sink Sink) *chains {
	return &chains{source: source, sink: sink, newest: map[int32]Info{}}
}

// known returns the newest segment that the assignment has seen of a chain.
func (c *chains) known(partition int32) (_ Info, exists bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	info := c.newest[partition]
	return info, info.End > 0
}

// advance notes a segment that is part of its chain.
func (c *chains) advance(info Info) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if info.End > c.newest[info.Partition].End {
		c.newest[info.Partition] = info
	}
}

// last finds a chain's end, and tries again if the sink fails.
func (c *chains) last(ctx context.Context, calls caller, partition int32) (last Info, exists bool, err error) {
	if err := ctx.Err(); err != nil {
		return Info{}, false, err
	}
	doing := "finding the last segment " + c.where(partition)
	err = calls.retry(ctx, doing, func() (err error) {
		last, exists, err = c.tryLast(ctx, calls.guard, doing, partition)
		return err
	})
	return last, exists, err
}

func (c *chains) tryLast(ctx context.Context, g guard, doing string, partition int32) (_ Info, exists bool, _ error) {
	before, _ := c.known(partition)
	last, err := guarded(ctx, g, doing, slowAfter, func() (Info, error) {
		last, exists, err := c.sink.Last(ctx, c.source, partition)
		if err != nil || !exists {
			return Info{}, err
		}
		return last, c.check(last, partition)
	})
	if err != nil {
		return Info{}, false, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.newest[partition] = chain.Newest(c.newest[partition], before, last)
	return last, last.End > 0, nil
}

// check refuses a segment that the sink should not have returned for this partition. Going on from its End would leave records out.
func (c *chains) check(info Info, partition int32) error {
	if err := chain.Differs(c.source, info.Source()); err != nil {
		return chain.Permanentf("the stored segment %w; write to a new output", err)
	}
	switch err := chain.Check(info); {
	case info.Partition != partition:
		return chain.Permanentf("the sink gave a segment of partition %d", info.Partition)
	case err != nil:
		return chain.Permanentf("the sink gave an Info that contradicts itself: %w", err)
	case info.End == info.Start:
		return chain.Permanentf("the sink gave an Info that contradicts itself: it starts and ends at offset %d", info.End)
	case info.Version > chain.TypedVersion:
		return chain.Permanentf("the sink gave an Info of version %d, which is newer than this klease reads; upgrade klease", info.Version)
	}
	return nil
}

// A storedRun is a run of a chain's offsets. It is one segment, unless it stands for
// all those that the sink cannot list. Then only its offsets and its Skipped are set.
type storedRun struct {
	Info
	unlisted bool
}

// between returns what is stored of the offsets from start up to end, in a chain whose newest segment is last.
func (c *chains) between(ctx context.Context, calls caller, last Info, start, end int64) (runs []storedRun, err error) {
	doing := "listing the segments " + c.where(last.Partition)
	err = calls.retry(ctx, doing, func() (err error) {
		runs, err = c.tryBetween(ctx, calls.guard, doing, last, start, end)
		return err
	})
	return runs, err
}

func (c *chains) tryBetween(ctx context.Context, g guard, doing string, last Info, start, end int64) (runs []storedRun, _ error) {
	if end = min(end, last.End); start >= end {
		return nil, nil
	}
	sink, lists := c.sink.(lister)
	if !lists && start < last.Start {
		runs = append(runs, storedRun{Info{Partition: last.Partition, End: last.Start, Skipped: last.SkippedBefore}, true})
	}
	if !lists || last.Start <= start {
		if last.Start < end {
			runs = append(runs, storedRun{Info: last})
		}
		return runs, nil
	}
	return guarded(ctx, g, doing, slowAfter, func() (runs []storedRun, _ error) {
		for info, err := range sink.Segments(ctx, c.source, last.Partition, start) {
			if err := cmp.Or(err, c.check(info, last.Partition)); err != nil {
				return nil, err
			}
			if n := len(runs); n > 0 && info.Start < runs[n-1].End {
				return nil, chain.Permanentf("the sink lists the segment from offset %d after one that ends at %d", info.Start, runs[n-1].End)
			}
			if start < info.End && info.Start < end {
				runs = append(runs, storedRun{Info: info})
			}
			if info.End >= end {
				break
			}
		}
		return runs, nil
	})
}

// describe adds to an Info what a file is stored with, such as its name.
func (c *chains) describe(info Info) Info {
	if sink, ok := c.sink.(*files.Sink); ok {
		return sink.Describe(info)
	}
	return info
}

// firstName returns the name of a chain's first segment, or "" if the sink's segments have none.
func (c *chains) firstName(partition int32) string {
	return c.describe(Info{ClusterID: c.source.ClusterID, Topic: c.source.Topic, TopicID: c.source.TopicID, Partition: partition}).Name
}

// where names a chain in a message.
func (c *chains) where(partition int32) string {
	if name := c.firstName(partition); name != "" {
		return "in " + path.Dir(name) + "/"
	}
	return fmt.Sprintf("of partition %d of topic %q", partition, c.source.Topic)
}

// nameOf names a segment in a message.
func nameOf(info Info) string {
	return cmp.Or(info.Name, fmt.Sprintf("the segment from offset %d of partition %d of topic %q", info.Start, info.Partition, info.Topic))
}
