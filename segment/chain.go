package segment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/storage/layout"
)

type chainID struct {
	source    layout.Manifest
	partition int32
}

// chainEnds is the run's Resumer: every claim begins where its chain ends.
func (r *run) chainEnds(ctx context.Context, partitions []int32) []consumer.Answer {
	answers := make([]consumer.Answer, len(partitions))
	var lookups errgroup.Group
	lookups.SetLimit(16)
	for i, partition := range partitions {
		lookups.Go(func() error {
			last, ok, err := r.archive.last(ctx, chainID{r.source, partition})
			r.noteUnresolved(err)
			answers[i] = consumer.Answer{Position: consumer.Position{Offset: last.End, Epoch: last.LeaderEpoch}, OK: ok, Err: err}
			return nil
		})
	}
	_ = lookups.Wait() // The errors are in the answers.
	return answers
}

// last returns the newest segment of a chain. Once one is known, that takes the same few
// requests however long the chain is.
func (a *archive) last(ctx context.Context, chain chainID) (last Info, ok bool, err error) {
	if err := ctx.Err(); err != nil {
		return Info{}, false, err
	}
	known, _ := a.known(chain)
	prefix := layout.ChainPrefix(chain.source.Topic, chain.partition)
	err = a.persist(ctx, "finding the last segment in "+prefix+"*", func() error {
		// From just below the known name, which shows whether that segment is still there.
		name, err := a.lastName(ctx, chain, known.Name[:max(0, len(known.Name)-1)])
		if err == nil && name == "" && known.Name != "" {
			name, err = a.lastName(ctx, chain, "")
		}
		// Read again even if the name is known: the file may have been removed and written anew, cut otherwise.
		if ok = name != ""; ok && err == nil {
			last, err = a.readInfo(ctx, chain, name)
		}
		return err
	})
	if err == nil {
		a.replace(chain, known, last)
	}
	return last, ok && err == nil, err
}

func (a *archive) lastName(ctx context.Context, chain chainID, after string) (last string, err error) {
	for name, err := range a.store.List(ctx, layout.ChainPrefix(chain.source.Topic, chain.partition), after) {
		if err != nil {
			return "", err
		}
		// The manifest rules out other formats, so any other name is somebody's own file.
		if place, ok := layout.Parse(name); ok && place.Extension == chain.source.Extension {
			last = name
		}
	}
	return last, nil
}

// readInfo reads a segment's Info, and checks that it belongs where it is.
func (a *archive) readInfo(ctx context.Context, chain chainID, name string) (info Info, err error) {
	err = a.read(ctx, name, func(f File) (err error) {
		info, _, err = a.format.Read(ctx, f)
		return err
	})
	if err != nil {
		return Info{}, err
	}
	stored := layout.Manifest{ClusterID: info.ClusterID, Topic: info.Topic, TopicID: info.TopicID, Extension: chain.source.Extension}
	if err := chain.source.Differs(stored); err != nil {
		return Info{}, lasting{fmt.Errorf("%s %w; %s", name, err, startAnew)}
	}
	place := layout.Place{Topic: info.Topic, Partition: info.Partition, Start: info.Start, Extension: stored.Extension}
	if place.Name() != name || info.End <= info.Start {
		return Info{}, lasting{fmt.Errorf("%s holds offsets %d to %d of partition %d, which is not what its name says", name, info.Start, info.End, info.Partition)}
	}
	info.Name = name
	return info, nil
}

// publish adds a segment to its chain, and returns the one that is there now: this one, or a rival's.
func (a *archive) publish(ctx context.Context, source layout.Manifest, info Info, records iter.Seq2[*kgo.Record, error]) (winner Info, err error) {
	chain := chainID{source, info.Partition}
	err = a.persist(ctx, "publishing "+info.Name, func() error {
		// For one try only, so that a partition whose uploads fail does not keep the others waiting.
		if err := a.encoders.Acquire(ctx, 1); err != nil {
			return err
		}
		err := a.create(ctx, info.Name, func(w io.Writer) error { return a.encode(ctx, w, info, records) })
		a.encoders.Release(1)
		if winner = info; errors.Is(err, fs.ErrExist) {
			winner, err = a.readInfo(ctx, chain, info.Name)
		}
		return err
	})
	if err == nil {
		a.advance(chain, winner)
	}
	return winner, err
}

// encode does not take a Format's word that it has written every record.
func (a *archive) encode(ctx context.Context, w io.Writer, info Info, records iter.Seq2[*kgo.Record, error]) error {
	var taken int64
	var spoolErr error
	err := a.format.Write(ctx, w, info, func(yield func(*kgo.Record, error) bool) {
		taken = 0
		for record, err := range records {
			if spoolErr = err; err == nil {
				taken++
			}
			if !yield(record, err) {
				return
			}
		}
	})
	switch {
	case spoolErr != nil:
		return spoolErr
	case err == nil && taken != info.Rows:
		return fmt.Errorf("the format took %d of %d records", taken, info.Rows)
	}
	return err
}

// known returns the newest segment that has been seen of a chain.
func (a *archive) known(chain chainID) (Info, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	info, ok := a.newest[chain]
	return info, ok
}

func (a *archive) advance(chain chainID, info Info) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if info.End > a.newest[chain].End {
		a.newest[chain] = info
	}
}

// replace takes the store's word over what was known before asking, even if the chain has shrunk.
func (a *archive) replace(chain chainID, before, found Info) {
	a.mu.Lock()
	if a.newest[chain].Name == before.Name {
		delete(a.newest, chain)
	}
	a.mu.Unlock()
	a.advance(chain, found)
}
