package consumer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/klease-io/klease/internal/backoff"
)

// Open reaches the cluster, checks the topic and starts to join the group. It does not wait for
// partitions. ctx bounds the opening only.
func Open(ctx context.Context, cfg Config) (*Consumer, error) {
	c := &Consumer{
		cfg:        cfg,
		env:        cfg.Env,
		log:        cfg.Env.Log.With("topic", cfg.Key.Topic, "group", cfg.Key.Group),
		fetchSlot:  newSlot(),
		commitSlot: newSlot(),
		awaited:    map[int32]bool{},
		paused:     map[int32]bool{},
	}
	c.commitTimer = c.env.NewTimer(c.commitInBackground)
	c.leaseTimer = c.env.NewTimer(c.ExpireLease)
	c.ctx, c.cancel = context.WithCancel(context.Background())

	var err error
	if c.client, err = c.newMember(); err != nil {
		c.cancel()
		return nil, fmt.Errorf("client options: %w", err)
	}
	c.readCommitted = isolation(c.client) == readCommitted
	if err := c.inspect(ctx); err != nil {
		c.cancel()
		c.client.Close()
		return nil, err
	}
	c.watching.refreshAt = time.Now().Add(silenceAfter)
	c.client.AddConsumeTopics(cfg.Key.Topic)
	return c, nil
}

// inspect asks what franz-go would keep quiet about. It tries for a moment, since a topic that
// was just created takes that long to reach every broker.
func (c *Consumer) inspect(ctx context.Context) error {
	const tries, pause = 4, 250 * time.Millisecond
	for try := 1; ; try++ {
		err := c.inspectOnce(ctx)
		if err == nil || try == tries || Refused(err) || backoff.Sleep(ctx, pause) != nil {
			return err
		}
	}
}

func (c *Consumer) inspectOnce(ctx context.Context) (err error) {
	if err := c.client.Ping(ctx); err != nil {
		return c.explain(ctx, err)
	}
	if c.topic, err = c.describeTopic(ctx); err != nil {
		return err
	}
	if c.cfg.Start.set {
		c.starts, err = c.resolveStart(ctx)
	}
	return err
}

// explain names the likely cause of a failure to reach any broker.
func (c *Consumer) explain(ctx context.Context, err error) error {
	mechanisms, _ := c.client.OptValue(kgo.SASL).([]sasl.Mechanism)
	_, firstRead := errors.AsType[*kgo.ErrFirstReadEOF](err)
	switch {
	case Refused(err):
		return fmt.Errorf("the broker refused authentication: %w", err)
	case ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("no broker answered in time: %w", err)
	case len(mechanisms) > 0 && (firstRead || errors.Is(err, io.EOF)):
		return fmt.Errorf("the broker hung up during SASL authentication; check the user, the password and the protocol: %w", err)
	}
	return fmt.Errorf("cannot reach a broker: %w", err)
}

func (c *Consumer) resolveStart(ctx context.Context) (map[int32]int64, error) {
	// The ends come first, so that a record that arrives between the two requests is not passed over.
	starts, err := c.listOffsets(ctx, c.topic.partitions(), latest)
	if err != nil || c.cfg.Start.timestamp == latest {
		return starts, err
	}
	found, err := c.listOffsets(ctx, c.topic.partitions(), c.cfg.Start.timestamp)
	for id, offset := range found {
		if offset >= 0 {
			starts[id] = offset
		}
	}
	return starts, err
}
