package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/output"
)

// An Option is a pool.Option. It wraps Terms so that users see no field of them.
type Option struct{ terms *Terms }

// Terms are what an Acquire asks for. They do not change once they are in an Option or a Lease.
type Terms struct {
	Choice      *Choice // nil lets the group choose
	From, Until Offsets
	Resume      Resumer
	Grace       time.Duration
	Mirrors     bool           // the holder is a builder, so the marks are just what it has stored
	Output      *output.Output // that builder's store, if the key has a group

	// These count only if the Acquire opens the consumer.
	SetUpAs  *Key // the key to ask the user's Consumer function about, in place of the consumer's own
	Earliest bool // whatever Start that function gives
	SkipGaps bool // likewise
}

// Option returns the option that asks for t.
func (t Terms) Option() Option { return Option{&t} }

// noTerms are shared, so that an Acquire with no options allocates only its lease.
var noTerms Terms

// Merge returns what options ask for together. A later one wins.
func Merge[O ~struct{ terms *Terms }](options []O) *Terms {
	if len(options) == 0 {
		return &noTerms
	}
	all := new(Terms)
	for _, o := range options {
		if more := Option(o).terms; more != nil {
			all.add(more)
		}
	}
	return all
}

func (t *Terms) add(more *Terms) {
	if more.From != nil {
		t.From = more.From
	}
	if more.Until != nil {
		t.Until = more.Until
	}
	if more.Resume != nil {
		t.Resume = more.Resume
	}
	t.Choice, t.Grace, t.SetUpAs = cmp.Or(more.Choice, t.Choice), cmp.Or(more.Grace, t.Grace), cmp.Or(more.SetUpAs, t.SetUpAs)
	t.Output = cmp.Or(more.Output, t.Output)
	t.Earliest, t.SkipGaps, t.Mirrors = t.Earliest || more.Earliest, t.SkipGaps || more.SkipGaps, t.Mirrors || more.Mirrors
}

// Check says what is wrong with the terms, as far as can be told without the cluster.
func (t *Terms) Check() error {
	switch ids := t.Choice.ids(); {
	case t.Grace < 0:
		return fmt.Errorf("the grace %v is negative", t.Grace)
	case t.Mirrors && t.Resume == nil:
		return errors.New("the option Mirror needs Resume or ResumeAll")
	case t.Output != nil && !output.ValidID(t.Output.ID):
		return fmt.Errorf("the output's ID %q is not 1 to 64 letters, digits and underscores", t.Output.ID)
	case ids != nil && len(ids) == 0:
		return errors.New("no partition was chosen")
	case ids != nil && ids[0] < 0:
		return fmt.Errorf("partition %d is negative", ids[0])
	}
	if err := cmp.Or(t.Choice.checkOffsets("From", t.From, partition.LogStart), t.Choice.checkOffsets("Until", t.Until)); err != nil {
		return err
	}
	for _, from := range t.From {
		if until, ok := t.Until.of(from.id); ok && until < from.offset {
			return fmt.Errorf("partition %d: Until %d is before From %d", from.id, until, from.offset)
		}
	}
	return nil
}

// CheckTopic says if the lease's From or Until names a partition that the topic lacks, which a choice of all cannot rule out.
func (l *Lease) CheckTopic(ctx context.Context) error {
	lacks := func() error {
		l.c.mu.Lock()
		defer l.c.unlock()
		return cmp.Or(l.c.topic.lacksLocked(l.terms.From), l.c.topic.lacksLocked(l.terms.Until))
	}
	if lacks() == nil {
		return nil
	}
	_, err := l.c.topic.check(ctx) // It may have grown while the consumer was idle.
	return cmp.Or(err, lacks())
}

// StopAt sets or changes Until for the partitions that it names: for all of them, or with an error for none.
func (l *Lease) StopAt(ends map[int32]int64) error {
	c, until := l.c, OffsetsOf(ends)
	c.mu.Lock()
	defer c.unlock()
	if err := l.useLocked(); err != nil {
		return err
	}
	if c.cfg.Choice == nil {
		return errors.New("lease: StopAt needs chosen Partitions: a group may give the lease any")
	}
	if err := cmp.Or(c.cfg.Choice.checkOffsets("StopAt", until), c.topic.lacksLocked(until)); err != nil {
		return fmt.Errorf("lease: %w", err)
	}
	for _, end := range until {
		if position, known := l.positionLocked(end.id); known && end.offset < position && end.offset != l.untilOf(end.id) {
			return fmt.Errorf("lease: cannot stop partition %d at %d: its position is already %d", end.id, end.offset, position)
		}
	}
	changed := *l.terms // The old ones may be another lease's too.
	changed.Until = until.over(l.terms.Until)
	l.terms = &changed
	c.wakeLocked()
	return nil
}
