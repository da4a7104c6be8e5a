package segment

import (
	"context"
	"maps"
	"sync"
)

// results collects an assignment's segments, from any goroutine.
type results struct {
	onSegment func(Info)
	grew      chan struct{} // has a token if a segment was added since the last was taken

	mu       sync.Mutex // is held across onSegment
	rows     int64
	segments []Info
	listed   map[int32]int64 // how far, for each partition with a From
}

func newResults(job Assignment) *results {
	return &results{onSegment: job.OnSegment, grew: make(chan struct{}, 1), listed: maps.Clone(job.From)}
}

func (r *results) add(info Info) {
	notify(r.grew)
	r.mu.Lock()
	defer r.mu.Unlock()
	if listed, ranged := r.listed[info.Partition]; ranged {
		if info.End <= listed { // It was both published and found.
			return
		}
		r.listed[info.Partition] = info.End
	}
	r.rows += info.Rows
	if r.onSegment != nil {
		r.onSegment(info)
	} else {
		r.segments = append(r.segments, info)
	}
}

func (r *results) listedTo(partition int32) int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.listed[partition]
}

func (r *results) result() Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Result{Rows: r.rows, Segments: r.segments}
}

func notify(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// listStored adds the segments of a partition's range that others have stored, in a chain whose newest is
// last. The range may have been assigned before, and whoever asks again needs the same answer.
func (s *scope) listStored(ctx context.Context, store *archive, partition int32, last Info) error {
	if _, ranged := s.job.From[partition]; !ranged {
		return nil
	}
	until, _, _ := s.orders.current()
	end, bounded := until[partition]
	if !bounded {
		end = last.End
	}
	stored, err := store.between(ctx, s.chain(partition), last, s.results.listedTo(partition), end)
	for _, info := range stored {
		s.results.add(info)
	}
	return err
}
