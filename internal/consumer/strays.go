package consumer

import (
	"context"
	"time"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/kafka"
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
	s.mendRelocking(c.ctx, kafka.RequestTimeout)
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

// mendRelocking shows the group's commits to the partitions that a stray may have put back. If it fails, there is the next look.
func (s *strays) mendRelocking(ctx context.Context, timeout time.Duration) {
	c := s.c
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := c.lookRelocking(ctx, c.looksLocked((*owned).MayHaveStrayed)); err != nil {
		c.later = append(c.later, func() { c.log.Debug("cannot look for a commit that arrived late", "error", err) })
	}
}
