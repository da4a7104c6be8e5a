package segmenttest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/segment"
)

// CheckSink publishes segments and asks where their chains end. It returns nil if sink keeps every rule that
// can be checked through a Sink's own methods. Its records have JSON values, such as {"id":"735500000000042"}.
//
// Those methods do not show rows. So CheckSink passes a sink that loses or repeats rows, or leaves some
// behind when Publish fails, and it logs a warning that says so. [CheckSinkRows] catches those too.
//
// The sink may have data already. A Sink cannot delete, so the check leaves about
// 8,500 small records in some 25 new topics, whose names start with "segmenttest_".
//
// A call that panics, or takes over 30 seconds, is an error that ends the check.
func CheckSink(ctx context.Context, sink segment.Sink) error {
	slog.WarnContext(ctx, "segmenttest: CheckSink cannot see which rows the sink stores; use CheckSinkRows to check them too")
	return checkSink(ctx, sink, Rows{})
}

// Rows tells [CheckSinkRows] how to get rows into a sink and out again. Each record has an
// id of 15 digits, by which its row is known however the sink transforms it.
type Rows struct {
	// Read returns the rows that a reader of the sink would find for a partition, in any order and with
	// any repeats. Each is text that has its record's id somewhere in it, such as the stored value.
	Read func(ctx context.Context, src segment.Source, partition int32) ([]string, error)

	// Fill, if set, changes r into a record that the sink stores as one row, with id in it. It may set
	// the key, the value and the headers. Without it the value is {"id":"<id>"}, and the key is the id.
	Fill func(r *kgo.Record, id string)
}

// CheckSinkRows does all that [CheckSink] does. After each step it also checks that the sink has
// one row for each record of the chain, and no other row.
func CheckSinkRows(ctx context.Context, sink segment.Sink, rows Rows) error {
	if rows.Read == nil {
		return errors.New("segmenttest: CheckSinkRows needs Rows.Read")
	}
	return checkSink(ctx, sink, rows)
}

type sinkCheck struct {
	ctx  context.Context
	sink segment.Sink
	rows Rows // with no Read in CheckSink

	ids     atomic.Int64
	crashed atomic.Pointer[error] // of the first call that panicked or hung
}

func checkSink(ctx context.Context, sink segment.Sink, rows Rows) error {
	if sink == nil {
		return errors.New("segmenttest: the sink is nil")
	}
	c := &sinkCheck{ctx: ctx, sink: sink, rows: rows}
	var broken []error
	for _, r := range []rule{
		{"topics and partitions are kept apart", c.keptApart}, // First, since a sink of one topic breaks the others too.
		{"a published segment is stored with its Info", c.stores},
		{"an Info comes back whole", c.wholeInfo},
		{"a segment may have no rows", c.noRows},
		{"an empty chain takes any Start", c.anyStart},
		{"a chain is found by its topic's name", c.foundByName},
		{"a segment that does not start at the chain's end gives ErrConflict and stores nothing", c.conflicts},
		{"of publishers that race to begin a chain, one wins", c.raceToBegin},
		{"of publishers that race for a chain's end, one wins", c.raceToExtend},
		{"rows and their Info appear together", c.appearTogether},
		{"records that end in an error store nothing", c.failedRecords},
		{"a cancelled call stores all or nothing, and gives no wrong answer", c.cancelled},
		{"no record is kept past its turn", c.borrows},
		{"ID is always the same", c.sameID},
		{"Prepare can be repeated, and changes no chain", c.preparesAgain},
		{"Segments yields the chain from the segment that holds an offset", c.listsSegments},
	} {
		err := r.check()
		if ctx.Err() != nil {
			return errors.Join(append(broken, fmt.Errorf("segmenttest: stopped at the rule %q: %w", r.claim, cmp.Or(err, ctx.Err())))...)
		}
		if crash := c.crashed.Load(); crash != nil {
			// The sink may still hold a lock, for which every later rule would wait.
			return errors.Join(append(broken, r.broken(fmt.Errorf("%w; the later rules were not checked", *crash)))...)
		}
		if err != nil {
			broken = append(broken, r.broken(oneLine{err}))
		}
	}
	return errors.Join(broken...)
}

// oneLine keeps a sink's error of several lines from passing for several broken rules.
type oneLine struct{ error }

func (e oneLine) Error() string { return strings.ReplaceAll(e.error.Error(), "\n", "; ") }
func (e oneLine) Unwrap() error { return e.error }

// inTurn runs the steps until one fails.
func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// during says at what point of a rule err came.
func during(when string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", when, err)
}
