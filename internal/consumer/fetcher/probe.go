package fetcher

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/timers"
)

// A fetch with no records never comes out of a poll. So a partition whose log ends in aborted
// records or emptied batches would stay behind for ever, and a probe has to look.
const (
	silentAfter = 250 * time.Millisecond // for a partition that is behind
	probeEvery  = 2 * time.Second        // at most, since most silent partitions only wait their turn in a backlog
)

type probes struct {
	nextAt time.Time

	// withRecords has, by partition, the partition.Fetch whose probe saw records, so that a fetch will too.
	withRecords sync.Map
}

// silent returns the partitions to probe now, or else when to look again.
func (f *Fetcher) silent(fetches []partition.Fetch, rationed bool, now time.Time) (silent []partition.Fetch, at time.Time) {
	for _, want := range fetches {
		c := f.cursors[want.Partition]
		if !want.Behind || rationed || c.ticket != want.Ticket {
			c.behindSince = time.Time{}
			continue
		}
		c.behindSince = timers.Earlier(c.behindSince, now)
		if due := later(c.behindSince.Add(silentAfter), f.probes.nextAt); now.Before(due) {
			at = timers.Earlier(at, due)
		} else if seen, _ := f.probes.withRecords.Load(want.Partition); seen != want {
			silent = append(silent, want)
		}
	}
	if len(silent) > 0 {
		f.probes.nextAt = now.Add(probeEvery)
	}
	return silent, at
}

// Probe fetches from silent partitions, and says which offsets hold nothing to deliver. It may run beside Poll.
func (f *Fetcher) Probe(ctx context.Context, topic Topic, silent []partition.Fetch) (found []partition.Answer, err error) {
	done, ok := f.cfg.Budget.tryDirect()
	if !ok {
		return nil, nil // They will still be silent next time.
	}
	defer done()
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	client, err := f.newDirectClient(ctx)
	if err != nil {
		cancel()
		return nil, err
	}
	defer client.Close()
	defer cancel()

	byLeader := map[int32]map[int32]int64{}
	wants := map[int32]partition.Fetch{}
	for _, want := range silent {
		leader := topic.Leaders[want.Partition]
		if byLeader[leader] == nil {
			byLeader[leader] = map[int32]int64{}
		}
		byLeader[leader][want.Partition], wants[want.Partition] = want.From.Offset, want
	}
	for leader, from := range byLeader {
		for len(from) > 0 { // A tail may be longer than one fetch.
			fetched, fetchErr := FetchOnce(ctx, client, leader, f.cfg.Topic, topic.ID, from)
			err = errors.Join(err, fetchErr)
			further := map[int32]int64{}
			for id, p := range fetched {
				switch {
				case p.Err != nil:
				case len(p.Records) > 0:
					f.probes.withRecords.Store(id, wants[id])
				case p.Next > from[id]: // Only batches that the broker showed. An empty answer proves nothing.
					found = append(found, partition.FoundEmpty{Ticket: wants[id].Ticket, From: from[id], Next: p.Next})
					further[id] = p.Next
				}
			}
			from = further
		}
	}
	return found, err
}
