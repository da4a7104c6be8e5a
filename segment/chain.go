package segment

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/klease-io/klease/internal/storage/layout"
)

// last returns the newest segment of a chain. Once one is known, that takes the same few
// requests however long the chain is.
func (a *archive) last(ctx context.Context, chain chainID) (last Info, ok bool, err error) {
	if err := ctx.Err(); err != nil {
		return Info{}, false, err
	}
	known, _ := a.chains.known(chain)
	prefix := layout.ChainPrefix(chain.source.Topic, chain.partition)
	err = a.persist(ctx, "finding the last segment in "+prefix+"*", func() error {
		// From just below the known name, which shows whether that segment is still there.
		name, err := a.lastName(ctx, chain, justBelow(known.Name))
		if err == nil && name == "" && known.Name != "" {
			name, err = a.lastName(ctx, chain, "")
		}
		// Read again even if the name is known: the file may have been removed and written anew, cut otherwise.
		if ok = name != ""; ok && err == nil {
			last, err = a.readInfo(ctx, chain, name)
		}
		return err
	})
	if err != nil {
		return Info{}, false, err
	}
	if !ok && known.Name != "" {
		a.log.Warn("every segment of a partition has been deleted, so "+nameUsedAgain, "name", chain.nameAt(0))
	}
	a.chains.replace(chain, known, last)
	return last, ok, nil
}

const nameUsedAgain = "the first name is used again, for other records: expiry must keep each partition's newest segment"

func (c chainID) nameAt(start int64) string {
	return layout.Place{Topic: c.source.Topic, Partition: c.partition, Start: start, Extension: c.source.Extension}.Name()
}

// between returns the segments that have any of the offsets from start up to end, in a chain whose newest is last.
func (a *archive) between(ctx context.Context, chain chainID, last Info, start, end int64) (infos []Info, err error) {
	if end = min(end, last.End); start >= end {
		return nil, nil
	}
	if last.Start <= start {
		return []Info{last}, nil
	}
	var names []string
	err = a.persist(ctx, "listing the segments in "+layout.ChainPrefix(chain.source.Topic, chain.partition)+"*", func() (err error) {
		first := chain.nameAt(start)
		if names, err = a.namesBetween(ctx, chain, justBelow(first), start, end); err == nil && (len(names) == 0 || names[0] != first) {
			names, err = a.namesBetween(ctx, chain, "", start, end) // A store lists forward only, and start lies inside a segment.
		}
		return err
	})
	for i := 0; i < len(names) && err == nil; i++ {
		err = a.persist(ctx, "reading "+names[i], func() error {
			info, err := a.readInfo(ctx, chain, names[i])
			if err == nil {
				infos = append(infos, info)
			}
			if errors.Is(err, fs.ErrNotExist) { // It has just expired.
				return nil
			}
			return err
		})
	}
	return infos, err
}

// namesBetween lists the last segment that begins at or below start, and those after it that begin below end.
func (a *archive) namesBetween(ctx context.Context, chain chainID, after string, start, end int64) (names []string, err error) {
	for name, err := range a.store.List(ctx, layout.ChainPrefix(chain.source.Topic, chain.partition), after) {
		if err != nil {
			return nil, err
		}
		switch place, ok := layout.Parse(name); {
		case !ok || place.Extension != chain.source.Extension:
		case place.Start >= end:
			return names, nil
		case place.Start <= start:
			names = append(names[:0], name)
		default:
			names = append(names, name)
		}
	}
	return names, nil
}

// justBelow returns a place in a listing from which name comes first.
func justBelow(name string) string { return name[:max(0, len(name)-1)] }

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
	stored := info.source(chain.source.Extension)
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
