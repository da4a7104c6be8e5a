package consumer

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/consumer/fetcher"
	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/timers"
)

// strays are commits that were sent and had no answer. Kafka keeps whichever commit comes last, so
// one that was held up on its way can put the group's offset back, and on a quiet partition no later
// mark would set that right.
type strays struct {
	c      *Consumer
	timer  *timers.Timer
	expiry time.Time // of the latest; zero if there are none
}

func (p *owned) inDoubt() bool {
	_, ok := p.Doubt()
	return ok
}

func (s *strays) addLocked(marks snapshot) {
	c, now := s.c, s.c.cfg.Clock.Now()
	for _, commit := range marks {
		c.answerLocked(partition.CommitStrayed{Ticket: commit.Ticket, Offset: commit.Mark.Offset})
	}
	if s.expiry.IsZero() && !c.closed {
		s.timer.Set(now.Add(strayLookEvery))
	}
	s.expiry = now.Add(strayLifetime)
}

func (s *strays) inBackground() {
	c, began := s.c, s.c.cfg.Clock.Now()
	c.mu.Lock()
	defer c.unlock()
	s.lookRelocking(c.ctx, fetcher.RequestTimeout)
	switch {
	case c.closed:
	case began.Before(s.expiry):
		s.timer.Set(began.Add(strayLookEvery))
	default:
		s.expiry = time.Time{}
		for p := range c.parts.all() {
			c.stepLocked(p, partition.StraysExpired{Ticket: p.Period()})
		}
	}
}

// lookRelocking shows the group's offsets to the partitions that doubt them. If it fails, there is the next look.
func (s *strays) lookRelocking(ctx context.Context, timeout time.Duration) {
	c, doubts := s.c, map[int32]partition.Doubt{}
	for p := range c.parts.all() {
		if doubt, ok := p.Doubt(); ok {
			doubts[p.ID()] = doubt
		}
	}
	if len(doubts) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	c.unlock()
	commits, err := c.member.Commits(ctx, slices.Collect(maps.Keys(doubts)))
	if err != nil {
		c.log.Debug("cannot look for a commit that arrived late", "error", err)
	}
	c.mu.Lock()
	for id, commit := range commits {
		c.answerLocked(partition.CommitSeen{Doubt: doubts[id], Offset: commit.Offset})
	}
}
