package segmenttest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/klease-io/klease/segment"
)

// These are a Sink's optional methods. A sink that lacks one keeps its rule.
type (
	identifier interface {
		ID(ctx context.Context) (string, error)
	}
	preparer interface {
		Prepare(ctx context.Context, src segment.Source) error
	}
	lister interface {
		Segments(ctx context.Context, src segment.Source, partition int32, from int64) iter.Seq2[segment.Info, error]
	}
)

// sameID never shows an ID, which may be a URL with a password.
func (c *sinkCheck) sameID() error {
	sink, ok := c.sink.(identifier)
	if !ok {
		return nil
	}
	var ids [racers + 1]string
	var errs [racers]error
	ask := func(i int) error {
		return c.call("ID", func(ctx context.Context) (err error) {
			ids[i], err = sink.ID(ctx)
			return err
		})
	}
	together(func(i int) { errs[i] = ask(i) })
	switch err := cmp.Or(cmp.Or(errs[:]...), c.onNewChain([]int{1}, func(*testChain) error { return ask(racers) })); {
	case err != nil:
		return err
	case len(slices.Compact(ids[:])) > 1:
		return errors.New("two calls gave different IDs")
	case ids[0] == "":
		return errors.New("it is empty")
	}
	return nil
}

func (c *sinkCheck) preparesAgain() error {
	if _, ok := c.sink.(preparer); !ok {
		return nil
	}
	ch := c.chainOf(newTopic(), 0)
	var errs [racers]error
	together(func(i int) { errs[i] = ch.prepare() })
	if err := cmp.Or(errs[:]...); err != nil { // The builder tries again, so losing a race is no fault.
		if err := ch.prepare(); err != nil {
			return err
		}
	}
	return inTurn(
		func() error { return ch.add(ch.next(2)) },
		ch.prepare,
		func() error { return during("after another Prepare", ch.verify()) },
	)
}

func (c *sinkCheck) listsSegments() error {
	sink, ok := c.sink.(lister)
	if !ok {
		return nil
	}
	lists := func(ch *testChain, from int64, want []draft) error {
		return c.call(fmt.Sprint("Segments from ", from), func(ctx context.Context) error {
			for info, err := range sink.Segments(ctx, ch.source, ch.partition, from) {
				if err != nil {
					return err
				}
				if len(want) == 0 {
					return fmt.Errorf("it gave %s, want no more", span(info))
				}
				if err := compareInfo("it", info, want[0].info); err != nil {
					return err
				}
				want = want[1:]
			}
			if len(want) > 0 {
				return fmt.Errorf("it ended before %s", span(want[0].info))
			}
			return nil
		})
	}
	// The starts are 0, 8, 10 and 110, which sort otherwise as text.
	return c.onNewChain([]int{3, 0, 49, 2}, func(ch *testChain) error {
		third := ch.want[2].info
		return cmp.Or(
			lists(ch, 0, ch.want),
			lists(ch, third.Start, ch.want[2:]),
			lists(ch, third.End-1, ch.want[2:]),
			lists(ch, ch.end(), nil),
			lists(c.chainOf(ch.source.Topic, ch.partition+1), 0, nil),
			c.call("Segments", func(ctx context.Context) error {
				return stopsAtOnce(sink.Segments(ctx, ch.source, ch.partition, 0))
			}),
		)
	})
}
