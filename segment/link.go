package segment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// This file adds a segment to its chain.
//
// Rivals meet at one name, and Create lets one of them win. But a name can also be free because the
// chain has gone on and been pruned, while this writer was paused. Segments are deleted oldest first,
// so the name is safe for as long as the segment before it is there. That is checked just before the
// file gets its name. A pause can fall after any check, so it is checked again afterwards, and a file
// that has come too late is deleted.

// A link is the segment that a draft follows. It has no Name if the draft is its chain's first.
type link struct {
	Info
	remembered bool // it is from an earlier assignment
}

var (
	errOvertaken  = errors.New("the chain does not end where the segment starts")
	errLeftBehind = errors.New("it was published after a rival's segments had been pruned, and repeats their records; delete it")
)

// retractTimeout is how long a writer that was told to stop still looks after a file that it may have created.
const retractTimeout = 2 * time.Second

func publishing(info Info) string { return "publishing " + info.Name }
func confirming(info Info) string { return "checking the place of " + info.Name }

// publish reports whether the segment is now part of its chain. If not, a rival's is, or the chain ends elsewhere.
func (a *archive) publish(ctx context.Context, chain chainID, after link, info Info, records iter.Seq2[*kgo.Record, error]) (ours bool, err error) {
	doing, mayHaveLanded := publishing(info), false
	err = a.retry(ctx, doing, func() error {
		// For one try only, so that a partition whose uploads fail does not keep the others waiting.
		if err := a.encoders.Acquire(ctx, 1); err != nil {
			return err
		}
		sent := false
		err := a.reportIfSlow(doing, a.patience/4, func() error {
			return a.createIf(ctx, info.Name, func(w io.Writer) error { return a.encode(ctx, w, info, records) }, func() error {
				err := a.checkLink(ctx, chain, after, info)
				sent = err == nil
				return err
			})
		})
		a.encoders.Release(1)
		if taken := errors.Is(err, fs.ErrExist) || errors.Is(err, errOvertaken); !taken {
			ours, mayHaveLanded = err == nil, mayHaveLanded || sent
			return err
		}
		if !mayHaveLanded {
			return nil
		}
		ours, err = a.holds(ctx, chain, info) // from a try whose outcome we never learnt
		return err
	})
	if err != nil && mayHaveLanded {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), retractTimeout)
		defer cancel()
		if landed, _ := a.holds(ctx, chain, info); landed {
			if _, left := a.retract(ctx, chain, after, info); errors.Is(left, errLeftBehind) {
				return false, fmt.Errorf("segment: %s: %w", doing, left)
			}
		}
	}
	if err != nil || !ours {
		return false, err
	}
	return a.confirm(ctx, chain, after, info)
}

// confirm reports whether a file that has just been created belongs in its chain, and deletes it if not.
func (a *archive) confirm(ctx context.Context, chain chainID, after link, info Info) (ours bool, err error) {
	patient, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(retractTimeout, cancel) })()
	var late bool
	err = a.persist(patient, confirming(info), func() (err error) {
		late, err = a.retract(patient, chain, after, info)
		return err
	})
	if err != nil || late {
		return false, err
	}
	a.chains.advance(chain, info)
	return true, nil
}

// checkLink gives errOvertaken unless the segment may follow after.
func (a *archive) checkLink(ctx context.Context, chain chainID, after link, info Info) error {
	if after.Name != "" {
		// The name alone will not do, since another late writer may have left a file under it.
		if there, err := a.holds(ctx, chain, after.Info); there || err != nil {
			return err
		}
		if after.remembered {
			return errOvertaken
		}
	}
	// If someone has taken every segment away, going on from here still repeats nothing.
	last, err := a.lastName(ctx, chain, "")
	if err == nil && last != "" && last != info.Name {
		return errOvertaken
	}
	return err
}

// retract deletes a segment that later ones do not follow, and reports whether it is one.
func (a *archive) retract(ctx context.Context, chain chainID, after link, info Info) (late bool, _ error) {
	if after.Name != "" {
		if there, err := a.exists(ctx, after.Name); there || err != nil {
			return false, err
		}
	}
	if later, err := a.lastName(ctx, chain, info.Name); later == "" || err != nil {
		return false, err
	}
	// By its name, since a listing can miss a file that is added while it runs. If a successor was there and is gone, so is this segment.
	if followed, err := a.exists(ctx, chain.nameAt(info.End)); followed || err != nil {
		return false, err
	}
	if there, err := a.exists(ctx, info.Name); !there || err != nil {
		return true, err
	}
	err := fmt.Errorf("the store has no Delete: %w", fs.ErrPermission)
	if store, ok := a.store.(interface {
		Delete(ctx context.Context, name string) error
	}); ok {
		err = store.Delete(ctx, info.Name)
	}
	if err != nil {
		return true, fmt.Errorf("%w: %w", errLeftBehind, err)
	}
	return true, nil
}

// holds reports whether the store has a segment with that name, end and skipped ranges.
func (a *archive) holds(ctx context.Context, chain chainID, want Info) (bool, error) {
	stored, err := a.readInfo(ctx, chain, want.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && stored.End == want.End && slices.Equal(stored.Skipped, want.Skipped), err
}

// exists uses Stat where the store has one, since Open may also read a part of the file, or sync it.
func (a *archive) exists(ctx context.Context, name string) (_ bool, err error) {
	if store, ok := a.store.(interface {
		Stat(ctx context.Context, name string) (size int64, written time.Time, err error)
	}); ok {
		_, _, err = store.Stat(ctx, name)
	} else {
		err = a.read(ctx, name, func(File) error { return nil })
	}
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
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
