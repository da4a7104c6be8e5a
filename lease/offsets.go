package lease

import (
	"context"

	"github.com/klease-io/klease/internal/kafka"
)

// This file has the questions that a lease puts to the cluster. They may be about any partition
// of the topic, whoever owns it. The answers that were given stand also with an error.

// Bounds are the offsets that a partition's log holds. End is excluded, and is the last stable
// offset under read_committed, or else the high watermark.
type Bounds struct{ Start, End int64 }

// Bounds asks the brokers for the bounds of the chosen partitions, or else of all the topic's, whoever owns
// them. A failed request is tried again until ctx is done, and the bounds that were learnt come with that error.
func (l *Lease) Bounds(ctx context.Context) (map[int32]Bounds, error) {
	found, err := l.inner().Bounds(ctx)
	return publicBounds(found), err
}

// TryBounds is one try of Bounds, for these partitions or with nil for all. It does not wait for one that has
// no leader. The error says why some are missing. If the topic itself could not be looked up, missing is partitions.
func (l *Lease) TryBounds(ctx context.Context, partitions []int32) (_ map[int32]Bounds, missing []int32, _ error) {
	found, missing, err := l.inner().TryBounds(ctx, partitions)
	return publicBounds(found), missing, err
}

func publicBounds(found map[int32]kafka.Bounds) map[int32]Bounds {
	bounds := make(map[int32]Bounds, len(found))
	for partition, b := range found {
		bounds[partition] = Bounds{b.Start, b.End}
	}
	return bounds
}

// Ends asks once for the End of each partition's Bounds. That takes one request to each leader, where TryBounds takes several.
func (l *Lease) Ends(ctx context.Context, partitions []int32) (map[int32]int64, error) {
	return l.inner().Ends(ctx, partitions)
}

// OffsetsAt asks once for each partition's first record from start on, or its end if it has none. start must be a time.
func (l *Lease) OffsetsAt(ctx context.Context, partitions []int32, start Start) (map[int32]int64, error) {
	return l.inner().OffsetsAt(ctx, partitions, start.inner())
}

// Commits asks for the group's commit of each partition, and leaves out those that have none.
// A failed request is tried again until ctx is done.
func (l *Lease) Commits(ctx context.Context, partitions []int32) (map[int32]int64, error) {
	return l.inner().Commits(ctx, partitions)
}

// CheckEnd gives an [*OutOfRangeError] if offset is past all that the partition's log holds, open transactions included.
// For an offset that was stored with its records, that means that the log was truncated since.
// A failed request is tried again until ctx is done.
func (l *Lease) CheckEnd(ctx context.Context, partition int32, offset int64) error {
	fault, err := l.inner().Beyond(ctx, partition, offset)
	if err == nil && fault != nil {
		return public(fault)
	}
	return err
}
