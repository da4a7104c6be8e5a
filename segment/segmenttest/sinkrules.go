package segmenttest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/segment"
)

// This file has the rules that one publisher can check.

// manyRows is more than most sinks send in one batch.
const manyRows = 2_503

func (c *sinkCheck) stores() error {
	return c.onNewChain(nil, func(ch *testChain) error {
		return inTurn(
			func() error { return during("in a new topic", ch.verify()) },
			func() error { return ch.add(ch.next(3)) },
			func() error { return ch.add(ch.next(1)) },
			func() error { return ch.add(ch.next(manyRows)) },
		)
	})
}

func (c *sinkCheck) wholeInfo() error {
	return c.onNewChain(nil, func(ch *testChain) error {
		// The first has as many skipped ranges as a builder gives, at offsets that a float64 cannot hold.
		const far = 1<<62 + 1
		first := ch.draftAt(far+2*chain.MaxSkipped, 2)
		first.info.Start, first.info.LeaderEpoch = 0, 7
		for i := range int64(chain.MaxSkipped) {
			first.info.Skipped = append(first.info.Skipped, segment.Range{Start: far + 2*i, End: far + 2*i + 1})
		}
		second := ch.draftAt(first.info.End, 2)
		second.info.SkippedBefore, second.info.LeaderEpoch = chain.SkippedUpTo(first.info), -1
		return inTurn(func() error { return ch.add(first) }, func() error { return ch.add(second) })
	})
}

func (c *sinkCheck) noRows() error {
	return c.onNewChain([]int{0, 2, 0, 0, 2}, (*testChain).verify)
}

func (c *sinkCheck) anyStart() error {
	return c.onNewChain(nil, func(ch *testChain) error {
		return inTurn(func() error { return ch.add(ch.draftAt(1_000, 2)) }, func() error { return ch.add(ch.next(2)) })
	})
}

func (c *sinkCheck) keptApart() error {
	// One name begins with the other, and two of the chains spell the same if topic and partition are just joined.
	topic := newTopic()
	chains := []*testChain{c.chainOf(topic, 11), c.chainOf(topic, 1), c.chainOf(topic, 0), c.chainOf(topic+"1", 1)}
	for range 2 {
		for i, ch := range chains {
			err := inTurn(ch.prepare, ch.verify, func() error { return ch.add(ch.next(i + 1)) })
			if err != nil {
				return fmt.Errorf("partition %d of topic %s: %w; the check uses new topics of its own, so the sink must keep a chain for each topic and partition",
					ch.partition, ch.source.Topic, err)
			}
		}
	}
	return nil
}

// foundByName accepts an error too. Only an empty chain would have the builder go on, and mix two topics' rows.
func (c *sinkCheck) foundByName() error {
	return c.onNewChain([]int{2}, func(ch *testChain) error {
		recreated, elsewhere := ch.source, ch.source
		recreated.TopicID, elsewhere.ClusterID = "AAAAAAAAQACAAAAAAAAAAg", "segmenttest-other"
		return c.call("asked with another TopicID or ClusterID", func(ctx context.Context) error {
			for _, source := range []segment.Source{recreated, elsewhere} {
				if last, err := ch.lastIn(ctx, source); err == nil {
					if err := ch.endsWith(last); err != nil {
						return err
					}
				}
			}
			return nil
		})
	})
}

func (c *sinkCheck) conflicts() error {
	return c.onNewChain([]int{3, 3}, func(ch *testChain) error {
		last := ch.want[1]
		for _, misfit := range []struct {
			what string
			draft
		}{
			{"an overlap", ch.draftAt(ch.end()-1, 3)},
			{"a gap", ch.draftAt(ch.end()+1, 3)},
			{"a gap with no rows", ch.draftAt(ch.end()+1, 0)},
			{"a longer segment with the last one's start", ch.draftAt(last.info.Start, manyRows)},
			{"a shorter segment with the last one's start", ch.draftAt(last.info.Start, 1)},
			{"the last segment again", last},
			{"the first segment again", ch.want[0]},
		} {
			if err := ch.refuses(misfit.draft, misfit.all(), segment.ErrConflict); err != nil {
				return during(misfit.what, err)
			}
		}
		return during("after the conflicts", ch.add(ch.next(3)))
	})
}

// refuses checks that Publish fails with target, and changes nothing.
func (ch *testChain) refuses(d draft, records recordSeq, target error) error {
	if err := expect("the sink", ch.publish(d, records), target); err != nil {
		return err
	}
	return during("Publish failed, but", ch.verify())
}

// appearTogether looks at the chain while Publish waits for its last record. What shows then is what a crash would leave.
func (c *sinkCheck) appearTogether() error {
	return c.onNewChain([]int{2}, func(ch *testChain) error {
		before, d := *ch, ch.next(manyRows)
		var looking sync.WaitGroup
		early := make(chan error, 1)
		look := sync.OnceFunc(func() {
			seen := make(chan error, 1)
			looking.Go(func() { seen <- before.verify() })
			select {
			case err := <-seen:
				early <- err
			case <-time.After(time.Second): // A sink may make readers wait for Publish.
			}
		})
		err := ch.addFrom(d, d.beforeLast(func() error {
			look()
			return nil
		}))
		looking.Wait()
		select {
		case earlyErr := <-early:
			return errors.Join(during("before Publish had its last record", earlyErr), err)
		default:
			return err
		}
	})
}

func (c *sinkCheck) failedRecords() error {
	return c.onNewChain(nil, func(ch *testChain) error {
		for _, rows := range []int{3, 1, manyRows} {
			d := ch.next(rows)
			if err := ch.refuses(d, d.beforeLast(func() error { return errPlanted }), errPlanted); err != nil {
				return during(fmt.Sprintf("an error after %d records", rows-1), err)
			}
			// Rows that were left behind show here even with no Rows.Read, if the sink has a unique key.
			if err := ch.add(d); err != nil {
				return during("the next try", err)
			}
		}
		return nil
	})
}

// cancelled lets a sink ignore its context. If it heeds it, it must say so with an error.
func (c *sinkCheck) cancelled() error {
	return c.onNewChain([]int{2}, func(ch *testChain) error {
		return inTurn(
			func() error { return during("cancelled at once", ch.cancelPublish(true)) },
			func() error { return during("cancelled before the last record", ch.cancelPublish(false)) },
			func() error {
				return c.call("cancelled at once", func(ctx context.Context) error {
					ctx, cancel := context.WithCancel(ctx)
					cancel()
					if last, err := ch.lastIn(ctx, ch.source); err == nil {
						return ch.endsWith(last)
					}
					return nil
				})
			},
		)
	})
}

func (ch *testChain) cancelPublish(atOnce bool) error {
	d := ch.next(100)
	err := ch.check.call("Publish", func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if atOnce {
			cancel()
		}
		return ch.publishIn(ctx, d, d.beforeLast(func() error {
			cancel()
			return nil
		}))
	})
	if errors.Is(err, segment.ErrConflict) || errors.Is(err, errUnread) {
		return err
	}
	if err != nil { // It may or may not be stored. Either way it must be there once after another try.
		if err := ch.publish(d, d.all()); err != nil && !errors.Is(err, segment.ErrConflict) {
			return during("the next try", err)
		}
	}
	ch.want = append(ch.want, d)
	return ch.verify()
}
