package iceberg

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
)

// commits puts a table's staged segments into as few commits as it can. It has no goroutine:
// of the calls that wait, one at a time leads, and commits for them all.
type commits struct {
	view *view
	log  *slog.Logger
	// linger is how long, in real time, a segment that is ready waits for those that are still being encoded.
	linger time.Duration

	expected atomic.Int64  // the calls of Publish, ready or not
	lead     chan struct{} // guards pace, and is held across a commit
	pace     table.Pace

	mu    sync.Mutex // guards ready, and is never held across a request
	ready []*request
}

// A request is a segment that waits for its commit.
type request struct {
	*staged
	since    time.Time
	answered chan error
	givenUp  atomic.Bool

	// Only the leader touches these.
	inDoubt bool  // a commit that has its files may have landed
	refusal error // why the latest try left it out
}

func newCommits(v *view, log *slog.Logger, linger time.Duration) *commits {
	return &commits{view: v, log: log, linger: linger, lead: make(chan struct{}, 1)}
}

// expect notes a segment that is on its way, until done is called.
func (c *commits) expect() (done func()) {
	c.expected.Add(1)
	return func() { c.expected.Add(-1) }
}

func (c *commits) takeLead(ctx context.Context) (release func(), _ error) {
	select {
	case c.lead <- struct{}{}:
		return func() { <-c.lead }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// add returns nil once the segment is in the table. queued says how many segments its builder has on their way.
func (c *commits) add(ctx context.Context, s *staged, queued func() int) error {
	r := &request{staged: s, since: time.Now(), answered: make(chan error, 1)}
	c.put(r)
	for len(r.answered) == 0 {
		if err := ctx.Err(); err != nil {
			r.givenUp.Store(true)
			c.put()
			return err // A leader that has taken it may still commit it.
		}
		if !c.isDue(r, queued()) {
			_ = backoff.Sleep(ctx, 2*time.Millisecond)
			continue
		}
		select {
		case err := <-r.answered:
			return err
		case <-ctx.Done():
		case c.lead <- struct{}{}:
			c.commit(ctx, r)
		}
	}
	return <-r.answered
}

// put also drops the requests that nobody waits for.
func (c *commits) put(requests ...*request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ready = slices.DeleteFunc(append(c.ready, requests...), func(r *request) bool { return r.givenUp.Load() })
}

func (c *commits) take() (taken []*request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken, c.ready = c.ready, nil
	return taken
}

// isDue reports whether there is nothing more for r to wait for: every segment that is on its way is ready, or a leader has taken r.
func (c *commits) isDue(r *request, queued int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.ready) >= max(queued, int(c.expected.Load())) || time.Since(r.since) >= c.linger || !slices.Contains(c.ready, r)
}

// commit is called with the lead, and gives it up.
func (c *commits) commit(ctx context.Context, own *request) {
	defer func() { <-c.lead }()
	if len(own.answered) > 0 {
		return
	}
	batch := c.take()
	commit := table.Commit{Catalog: c.view.patient(ctx, c.log), Name: c.view.name, Log: c.log, Pace: c.pace}
	var planned []*request
	noteDoubt := func() {
		for _, r := range planned {
			r.inDoubt = r.inDoubt || commit.InDoubt
		}
	}
	var edit *table.Edit
	commit.Plan = func(t *meta.Table) (*table.Edit, error) {
		noteDoubt()
		batch = append(batch, c.take()...)
		if next, fitting := plan(t, batch); !slices.Equal(fitting, planned) { // The same Edit needs no new manifests.
			edit, planned = next, fitting
		}
		return edit, nil
	}
	t, err := commit.Run(ctx)
	c.pace = commit.Pace
	if noteDoubt(); err != nil && ctx.Err() != nil { // The leader has been told to stop, and the others have not.
		c.put(batch...)
		return
	}
	for _, r := range batch {
		r.answered <- r.outcome(ctx, t, err)
	}
}

// plan returns the commit of those segments that follow their chains' ends in t, or nil if none does.
func plan(t *meta.Table, batch []*request) (edit *table.Edit, planned []*request) {
	for _, r := range batch {
		r.refusal = r.checkFits(t)
		if r.refusal == nil && len(planned) > 0 {
			r.refusal = r.checkBeside(planned)
		}
		if r.refusal != nil {
			continue
		}
		if planned = append(planned, r); edit == nil {
			edit = &table.Edit{Properties: table.Take(r.info.Source())}
		}
		edit.Add = append(edit.Add, r.files...)
		table.SetLast(edit.Properties, r.info)
	}
	return edit, planned
}

// checkBeside is for rivals within one process.
func (r *request) checkBeside(planned []*request) error {
	if slices.ContainsFunc(planned, func(other *request) bool { return other.info.Partition == r.info.Partition }) {
		return chain.ErrConflict
	}
	if err := chain.Differs(r.info.Source(), planned[0].info.Source()); err != nil {
		return chain.Permanentf("it %w", err)
	}
	return nil
}

// outcome is the segment's, given that of the commit.
func (r *request) outcome(ctx context.Context, t *meta.Table, err error) error {
	switch {
	case err == nil && r.refusal == nil:
		return nil
	case !r.inDoubt:
		r.discard(ctx)
	case err == nil && errors.Is(r.refusal, chain.ErrConflict): // What has moved the chain may be an earlier try of its own.
		if last, _, _ := table.Last(t.Metadata, r.info.Partition); chain.Same(last, r.info) {
			return nil
		}
		return errOvertaken
	}
	if err != nil {
		return err
	}
	return r.refusal
}

// errOvertaken is no ErrConflict, which would say that the segment is not stored.
var errOvertaken = errors.New("the chain has moved on, and the table no longer shows whether that began with this segment")
