package segment

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/output"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/internal/storage/layout"
	"github.com/klease-io/klease/lease"
)

// A scope is what the parts of one assignment share. Its fields do not change once they run.
type scope struct {
	job           Assignment
	lease         *lease.Lease
	inner         seam.Lease
	source        layout.Manifest
	output        *output.Output // nil if no assignment has had a group
	startAtCommit bool
	archive       archive // whose failures go to trouble
	trouble       *trouble
	results       *results
	mail          mailbox
	orders        *orders
	helpers       sync.WaitGroup // every goroutine but the loop's

	// adoption is done once the topic's folder has been checked, and then its cause is errAdopted or why not.
	adoption func() context.Context

	// Failing stops everything. Finishing stops only the reading, and what was read is published.
	// The cause is an error, or a finished.
	publishing, reading context.Context
	fail, finish        context.CancelCauseFunc
}

func (s *scope) chain(partition int32) chainID { return chainID{s.source, partition} }

var errAdopted = errors.New("the folder is in order")

func (s *scope) beginAdoption() context.Context {
	adoption, settle := context.WithCancelCause(context.Background())
	s.helpers.Go(func() {
		err := s.archive.adopt(s.publishing, s.source)
		if err == nil {
			s.archive.chains.setChecked(s.source)
		}
		settle(cmp.Or(err, errAdopted))
	})
	return adoption
}

// awaitAdoption checks the topic's folder, once for the assignment.
func (s *scope) awaitAdoption(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-s.adoption().Done():
	}
	if err := context.Cause(s.adoption()); !errors.Is(err, errAdopted) {
		return err
	}
	return nil
}

// passing reports whether an error of Poll or Claims only says that some partition cannot begin yet.
func (s *scope) passing(err error) bool {
	if errors.As(err, new(unknownEnd)) {
		return true
	}
	if !errors.Is(err, lease.ErrCommitPending) || errors.Is(err, lease.ErrTopicRecreated) || kafka.Refused(err) {
		return false
	}
	s.inner.Log().Warn("cannot read until the start is committed; will try again", "error", err)
	return true
}
