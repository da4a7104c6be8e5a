package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/consumer/fetcher"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/perturb"
)

// Open reaches the cluster, checks the topic and starts to get partitions. It does not wait for
// them. ctx bounds the opening only.
func Open(ctx context.Context, cfg Config) (*Consumer, error) {
	c := &Consumer{cfg: cfg, log: cfg.Log.With("topic", cfg.Key.Topic, "group", cfg.Key.Group)}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.topic.c, c.fetches.c, c.questions.c, c.commits.c, c.strays.c, c.ownership.c = c, c, c, c, c, c
	c.census.c = c
	c.census.leasedLocked(cfg.Output) // Nobody else has the consumer yet.
	c.strays.timer = cfg.Clock.NewTimer(c.strays.inBackground)
	c.commits.timer = cfg.Clock.NewTimer(c.commits.inBackground)
	c.leases.timer = cfg.Clock.NewTimer(c.ExpireLease)
	if err := c.connect(); err != nil {
		c.cancel()
		return nil, fmt.Errorf("client options: %w", err)
	}
	c.topic.log = fetcher.Log{Client: c.member.Client(), Topic: cfg.Key.Topic}
	if cfg.Choice != nil {
		c.fetcher.Prepare(cfg.Choice.IDs) // Both clients then connect at once.
	}

	// A topic that was just created takes a moment to reach every broker.
	var topic fetcher.Topic
	var earlier error
	err := openBackoff.Retry(ctx, func() (err error) {
		if topic, err = c.topic.log.Reach(ctx); err != nil && ctx.Err() != nil && earlier != nil {
			return &backoff.Interrupted{Done: ctx.Err(), Last: earlier} // A try that was cut short says less.
		}
		earlier = err
		return err
	}, func(err error, failures int) bool { return failures < 4 && !kafka.Refused(err) && ctx.Err() == nil })
	if err == nil {
		c.topic.opened(topic, time.Now())
		err = c.questions.resolveStarts(ctx, topic)
	}
	if err == nil {
		err = c.census.admit(ctx)
	}
	if err == nil {
		cfg.Perturb.At(perturb.BeforeJoin)
		if cfg.Choice == nil || cfg.Choice.IDs == nil {
			c.fetcher.Prepare(topic.Partitions())
		}
		err = c.member.Join(topic.ID, len(topic.Leaders))
	}
	if err != nil {
		c.disconnect()
		return nil, err
	}
	return c, nil
}

// Close tries the pending commit, leaves the group and stops the clients. The lease must have ended.
// Cancelling ctx gives up on the broker and the disk, and makes the rest quick. A static member
// keeps its place unless vacate is set.
func (c *Consumer) Close(ctx context.Context, vacate bool) {
	defer context.AfterFunc(ctx, c.cancel)()
	c.mu.Lock()
	c.closed = true
	c.commits.timer.Stop()
	c.strays.timer.Stop()
	ids := c.parts.ids()
	c.unlock()
	c.ownership.surrender(ids, ErrEnded, true)

	written := c.cfg.Journal.Sync(c.cfg.Key)
	disk, cancel := context.WithTimeout(ctx, journalTimeout)
	defer cancel()
	if err := c.member.Leave(c.ctx, vacate); err != nil {
		c.log.Warn("could not leave the group; its partitions move when the session times out", "error", err)
	}
	if err := written.Wait(disk); err != nil {
		c.log.Error("cannot update the journal", "error", err)
	}
	c.disconnect()
}

// Uncommitted returns the marks that are pending, and those that closing has given up on.
func (c *Consumer) Uncommitted() []Uncommitted {
	c.mu.Lock()
	defer c.unlock()
	return append(c.commits.pendingLocked(), c.ownership.abandoned...)
}
