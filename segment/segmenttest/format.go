package segmenttest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/storage/layout"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/internal/formattest"
)

// CheckFormat writes segments to memory and reads them back. It returns nil if format keeps every rule.
func CheckFormat(ctx context.Context, format segment.Format) error {
	c := formatCheck{ctx, format}
	return checkAll([]rule{
		{"the extension is a dot and a name", c.extension},
		{"records are kept exactly", func() error { return c.roundTrip(formattest.Awkward()) }},
		{"every timestamp is kept", func() error { return c.roundTrip(formattest.Timeless()) }},
		{"a segment may have many rows", func() error { return c.roundTrip(formattest.Mixed(20_000, 50)) }},
		{"a record may be large", func() error { return c.roundTrip(formattest.Large(2 << 20)) }},
		{"a segment may have no rows", func() error { return c.roundTrip(nil) }},
		{"an Info may be large", func() error { return c.roundTripWith(formattest.LargestInfo(), nil, formattest.Seq) }},
		{"Write only borrows each record", c.borrows},
		{"Write reports failures", c.writeFailures},
		{"Read reports failures", c.readFailures},
		{"a file that is cut short is an error", c.cutShort},
		{"reading can stop early", c.stopsEarly},
		{"many goroutines can use it", c.concurrent},
	})
}

type formatCheck struct {
	ctx    context.Context
	format segment.Format
}

func (c formatCheck) extension() error {
	if e := c.format.Extension(); len(e) < 2 || e[0] != '.' || strings.ContainsAny(e, `/\`) {
		return fmt.Errorf("it is %q", e)
	}
	return nil
}

func (c formatCheck) write(records []*kgo.Record) (*formattest.File, error) {
	var out bytes.Buffer
	err := c.format.Write(c.ctx, &out, formattest.Info(records), formattest.Seq(records))
	return &formattest.File{Data: out.Bytes()}, err
}

func (c formatCheck) roundTrip(records []*kgo.Record) error {
	return c.roundTripWith(formattest.Info(records), records, formattest.Seq)
}

func (c formatCheck) roundTripWith(info segment.Info, records []*kgo.Record, feed func([]*kgo.Record) iter.Seq2[*kgo.Record, error]) error {
	if layout.IsTyped(c.format) {
		info.Version = chain.TypedVersion
	}
	var out bytes.Buffer
	if err := c.format.Write(c.ctx, &out, info, feed(records)); err != nil {
		return err
	}
	gotInfo, got, err := formattest.ReadAll(c.ctx, c.format, &formattest.File{Data: out.Bytes()})
	if err != nil {
		return err
	}
	return errors.Join(formattest.CompareInfo(gotInfo, info), formattest.Compare(got, records))
}

func (c formatCheck) borrows() error {
	records := formattest.Mixed(100, 50)
	return c.roundTripWith(formattest.Info(records), records, lend)
}

// lend yields copies of the records, and wipes each one when the next is asked for.
func lend(records []*kgo.Record) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		for _, r := range records {
			lent := cloneRecord(r)
			if !yield(lent, nil) {
				return
			}
			wipe(lent)
		}
	}
}

func (c formatCheck) writeFailures() error {
	records := formattest.Mixed(100, 50)
	info := formattest.Info(records)
	whole, err := c.write(records)
	if err != nil {
		return err
	}
	failing := func(yield func(*kgo.Record, error) bool) {
		_ = yield(records[0], nil) && yield(nil, errPlanted)
	}
	cancelled, cancel := context.WithCancel(c.ctx)
	cancel()
	return errors.Join(
		expect("Write of records that end in an error", c.format.Write(c.ctx, io.Discard, info, failing), errPlanted),
		expect("Write to a full disk", c.format.Write(c.ctx, &fullDisk{}, info, formattest.Seq(records)), errPlanted),
		expect("Write to a disk that fills near the end", c.format.Write(c.ctx, &fullDisk{len(whole.Data) - 4}, info, formattest.Seq(records)), errPlanted),
		expect("a cancelled Write", c.format.Write(cancelled, io.Discard, info, formattest.Seq(records)), context.Canceled),
		c.roundTrip(records), // the failures must leave nothing behind
	)
}

type fullDisk struct{ room int }

func (d *fullDisk) Write(p []byte) (int, error) {
	n := min(len(p), d.room)
	if d.room -= n; n < len(p) {
		return n, errPlanted
	}
	return n, nil
}

func (c formatCheck) readFailures() error {
	f, err := c.write(formattest.Mixed(2_000, 1_000))
	if err != nil {
		return err
	}
	_, records, err := c.format.Read(c.ctx, f)
	if err != nil {
		return err
	}
	f.Err = errPlanted
	for _, err = range records {
		if err != nil {
			break
		}
	}
	_, _, infoErr := c.format.Read(c.ctx, f)
	return errors.Join(
		expect("iterating over a file that has failed since Read", err, errPlanted),
		expect("Read of a file that fails", infoErr, errPlanted),
	)
}

func (c formatCheck) cutShort() error {
	records := formattest.Awkward()
	f, err := c.write(records)
	if err != nil {
		return err
	}
	for size := range f.Data {
		// A cut that takes only padding, such as a last newline, does no harm.
		_, got, err := formattest.ReadAll(c.ctx, c.format, &formattest.File{Data: f.Data[:size]})
		if err == nil && formattest.Compare(got, records) != nil {
			return fmt.Errorf("%d of %d bytes gave %d of %d records, and no error", size, len(f.Data), len(got), len(records))
		}
	}
	return nil
}

func (c formatCheck) stopsEarly() error {
	f, err := c.write(formattest.Awkward())
	if err != nil {
		return err
	}
	_, records, err := c.format.Read(c.ctx, f)
	if err != nil {
		return err
	}
	return stopsAtOnce(records)
}

// stopsAtOnce calls seq by hand, because a range loop would panic where this complains.
func stopsAtOnce[T any](seq iter.Seq2[T, error]) error {
	calls := 0
	seq(func(T, error) bool {
		calls++
		return false
	})
	if calls != 1 {
		return fmt.Errorf("yield returned false, and was called %d times", calls)
	}
	return nil
}

func (c formatCheck) concurrent() error {
	var group errgroup.Group
	for i := range 8 {
		group.Go(func() error { return c.roundTrip(formattest.Mixed(500+i, 50)) })
	}
	return group.Wait()
}
