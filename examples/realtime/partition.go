package main

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/segment"
)

// A partition counts one partition's keys, and is its [segment.Watcher]. Records below
// the boundary are in files, and the open rows go on from there:
//
//	0 ── stored ── storedEnd ── in files, not counted yet ── boundary ── open ── next
//
// The middle part is what an earlier run, another member or a rival published. It must be read before any answer.
type partition struct {
	store  segment.Store
	format segment.Format
	topic  string
	id     int32

	catchingUp sync.Mutex // is taken before mu, and keeps two queries from reading the same files

	mu                        sync.Mutex // guards the rest, and is never held while a file is read
	storedEnd, boundary, next int64
	stored, open              map[string]int64 // by key; open is nil unless the builder is reading the partition
	rows                      []row            // those that open counts, in order
}

// A row is all that is kept of a record. Keeping the record would pin the whole fetch that it came in.
type row struct {
	offset int64
	key    string
}

// An answer says how many records below the offset Next have the key.
type answer struct {
	Count int64 `json:"count"`
	Next  int64 `json:"next"`
}

// begin is for Config.Watch. The builder calls that only after the partition's last watcher was closed.
func (p *partition) begin(start int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.boundary, p.next, p.open = start, start, map[string]int64{}
}

func (p *partition) Add(records []*kgo.Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range records {
		key := string(r.Key)
		p.open[key]++
		p.rows, p.next = append(p.rows, row{r.Offset, key}), r.Offset+1
	}
}

// Published moves the boundary. If all before the segment is counted, its rows join those counts and
// its file is never read. Otherwise the next query reads it.
func (p *partition) Published(info segment.Info) {
	p.mu.Lock()
	defer p.mu.Unlock()
	caughtUp := p.storedEnd == info.Start
	for ; len(p.rows) > 0 && p.rows[0].offset < info.End; p.rows = p.rows[1:] {
		key := p.rows[0].key
		if p.open[key]--; p.open[key] == 0 {
			delete(p.open, key)
		}
		if caughtUp {
			p.stored[key]++
		}
	}
	if caughtUp {
		p.storedEnd = info.End
	}
	p.boundary, p.next = info.End, max(p.next, info.End)
}

// Close drops the open rows, which will come again, from Kafka or in a file. Files never change, so their counts stay.
func (p *partition) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open, p.rows = nil, nil
}

// count answers as of one moment. Only files that were below the boundary then are added, however it moves while they are read.
func (p *partition) count(ctx context.Context, key string) (answer, error) {
	p.catchingUp.Lock()
	defer p.catchingUp.Unlock()
	p.mu.Lock()
	watched, from, to := p.open != nil, p.storedEnd, p.boundary
	a := answer{Count: p.stored[key] + p.open[key], Next: p.next}
	p.mu.Unlock()
	if !watched {
		return answer{}, errors.New("it is not being read: it is changing hands, or the store is failing")
	}
	if from == to {
		return a, nil
	}

	for info, err := range segment.Segments(ctx, p.store, p.format, p.topic, p.id, from) {
		if err != nil {
			return answer{}, err
		}
		if info.Start != from || info.End > to {
			break
		}
		counts, err := p.read(ctx, info)
		if err != nil {
			return answer{}, fmt.Errorf("reading %s: %w", info.Name, err)
		}
		p.remember(info, counts)
		a.Count += counts[key]
		if from = info.End; from == to { // The store may have later files, but their rows may be among the open ones.
			return a, nil
		}
	}
	return answer{}, fmt.Errorf("the files from offset %d on were pruned or replaced", from)
}

// read counts the keys of one file.
func (p *partition) read(ctx context.Context, info segment.Info) (map[string]int64, error) {
	for _, gap := range info.Skipped {
		if gap.Start > 0 { // One from 0 is only what was gone before the partition was first read.
			return nil, fmt.Errorf("its writer skipped offsets %d to %d", gap.Start, gap.End)
		}
	}
	file, err := p.store.Open(ctx, info.Name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	_, records, err := p.format.Read(ctx, file)
	if err != nil {
		return nil, err
	}
	counts := map[string]int64{}
	for r, err := range records {
		if err != nil {
			return nil, err
		}
		counts[string(r.Key)]++
	}
	return counts, nil
}

func (p *partition) remember(info segment.Info, counts map[string]int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.storedEnd == info.Start { // So no offset is counted twice, even if someone has deleted the files and they are written anew.
		for key, n := range counts {
			p.stored[key] += n
		}
		p.storedEnd = info.End
	}
}
