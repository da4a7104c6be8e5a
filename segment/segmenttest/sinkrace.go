package segmenttest

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klease-io/klease/segment"
)

const (
	raceRounds = 10

	// raceWait is how long a publisher waits for its rivals. They never come if it holds a lock that they need.
	raceWait = 100 * time.Millisecond
)

// raceToBegin has all rivals start at 0, as builders do: they list the offsets below their first record as skipped.
func (c *sinkCheck) raceToBegin() error {
	for range raceRounds {
		if err := c.onNewChain(nil, (*testChain).race); err != nil {
			return err
		}
	}
	return nil
}

func (c *sinkCheck) raceToExtend() error {
	return c.onNewChain([]int{2}, func(ch *testChain) error {
		return inTurn(slices.Repeat([]func() error{ch.race}, raceRounds)...)
	})
}

// race holds each publisher before its last record until all have come that far. A sink that looks at the
// chain's end before it reads the records has then told them all to go on, and any other gets them all at once.
func (ch *testChain) race() error {
	var (
		drafts  [racers]draft
		results [racers]error
		waiting atomic.Int32
		all     = make(chan struct{})
		release = sync.OnceFunc(func() { close(all) })
	)
	for i := range drafts {
		drafts[i] = ch.next(2 + i) // Rivals cut at different offsets.
	}
	together(func(i int) {
		results[i] = ch.publish(drafts[i], drafts[i].beforeLast(func() error {
			if waiting.Add(1) == racers {
				release()
			}
			select {
			case <-all:
			case <-time.After(raceWait):
				release()
			}
			return nil
		}))
	})
	if won := len(slices.DeleteFunc(slices.Clone(results[:]), func(err error) bool { return err != nil })); won > 1 {
		return fmt.Errorf("%d of %d publishers won", won, racers)
	}

	last, err := ch.last()
	if err != nil {
		return err
	}
	winner := slices.Index(results[:], nil)
	if winner < 0 { // A segment may be stored after an error, unless that is ErrConflict.
		winner = slices.IndexFunc(drafts[:], func(d draft) bool { return d.info.End == last.End })
	}
	if winner < 0 || errors.Is(results[winner], segment.ErrConflict) {
		return fmt.Errorf("none of %d publishers won, and Last gave %s: %w", racers, span(last), results[max(winner, 0)])
	}
	ch.want = append(ch.want, drafts[winner])
	for i, err := range results {
		if i != winner && !errors.Is(err, segment.ErrConflict) {
			// A sink may answer a race with "try again". Now that it is over, there is no excuse.
			if err := ch.refuses(drafts[i], drafts[i].all(), segment.ErrConflict); err != nil {
				return during("a loser's next try", err)
			}
		}
	}
	return during("after the race", ch.verify())
}

// together runs f for each racer, all at once.
func together(f func(racer int)) {
	var running sync.WaitGroup
	start := make(chan struct{})
	for i := range racers {
		running.Go(func() {
			<-start
			f(i)
		})
	}
	close(start)
	running.Wait()
}
