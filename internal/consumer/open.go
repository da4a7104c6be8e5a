package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/consumer/member"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/perturb"
)

// Open reaches the cluster, checks the topic and starts to get partitions. It does not wait for
// them. ctx and the deadline bound only the opening. The deadline is ignored while a broker limits new connections.
func Open(ctx context.Context, deadline time.Time, cfg Config) (*Consumer, error) {
	c := &Consumer{cfg: cfg, log: cfg.Log.With("topic", cfg.Key.Topic, "group", cfg.Key.Group, "cluster", cfg.Key.Cluster)}
	c.topic.c, c.fetches.c, c.questions.c, c.commits.c, c.strays.c, c.ownership.c = c, c, c, c, c, c
	c.census.c = c
	c.census.leasedLocked(cfg.Output) // Nobody else has the consumer yet.
	c.strays.timer = cfg.Clock.NewTimer(c.strays.inBackground)
	c.commits.timer = cfg.Clock.NewTimer(c.commits.inBackground)
	c.leases = leases{keeper: cfg.Keeper, timeout: cfg.LeaseTimeout, handOver: c.unfenced(), forOutput: cfg.Output != nil, timer: cfg.Clock.NewTimer(c.ExpireLease)}

	timely, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if err := c.connect(timely); err != nil {
		return nil, err
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	topic, err := c.check(timely)
	for err != nil && !isPermanent(err) && ctx.Err() == nil && c.cluster.Paced() && mayBePacing(err) {
		_ = backoff.Sleep(ctx, questionBackoff.Delay(2))
		timely, cancel := context.WithTimeout(ctx, OpenTimeout)
		topic, err = c.check(timely)
		cancel()
	}
	if err == nil {
		cfg.Perturb.At(perturb.BeforeJoin)
		err = c.member.Join(topic.ID, len(topic.Leaders))
	}
	if err != nil {
		// Other keys may have joined and gone meanwhile, so the member has to leave even if ctx has ended.
		_ = c.member.Leave(c.ctx, true) // The cause of the failure says more.
		c.disconnect()
		return nil, err
	}
	c.topic.stop = c.cluster.Watch(cfg.Key.Topic, c.topic.hear)
	return c, nil
}

func mayBePacing(err error) bool {
	return kafka.TooManyConnects(err) || errors.Is(err, context.DeadlineExceeded)
}

// connect attaches the consumer to its cluster's clients, its member and the fetcher. It sends nothing.
func (c *Consumer) connect(ctx context.Context) (err error) {
	key := c.cfg.Key
	if c.cluster, err = c.cfg.Clusters.Open(ctx, key.Cluster, c.cfg.Common, c.cfg.Options); err != nil {
		return err
	}
	cfg := member.Config{Topic: key.Topic, Group: key.Group, Writer: c.census.writer, Listener: &c.ownership}
	if c.cfg.Choice != nil {
		c.member = c.cluster.Members.Chosen(cfg, c.cfg.Choice.IDs)
	} else if c.member, err = c.cluster.Members.InGroup(ctx, cfg); err != nil {
		c.cluster.Release()
		return err
	}
	if named := c.member.Writer(); named.Output == cfg.Writer.Output { // Other members see the time at which the shared member began, so use that.
		c.census.writer = named
	}
	c.census.clientID, c.topic.log, c.reader = c.cluster.ClientID(), c.cluster.Logs.Of(key.Topic), c.cluster.Fetcher.NewReader(key.Topic, &c.fetches)
	return nil
}

func (c *Consumer) disconnect() {
	c.cancel()
	c.background.Wait()
	c.cluster.Release()
}

// check reaches the topic, resolves where reading starts, and makes sure that no other output has the group.
func (c *Consumer) check(ctx context.Context) (topic kafka.Topic, _ error) {
	// A topic that was just created takes a moment to reach every broker.
	var earlier error
	err := openBackoff.Retry(ctx, func() (err error) {
		topic, err = c.topic.log.Reach(ctx)
		switch late := errors.Is(err, context.DeadlineExceeded); {
		case err != nil && ctx.Err() != nil && earlier != nil:
			return &backoff.Interrupted{Done: ctx.Err(), Last: earlier} // The earlier error says more than that of a try that was cut short.
		case earlier == nil || !late:
			earlier = err
		}
		return err
	}, func(err error, failures int) bool { return failures < 4 && !kafka.Refused(err) && ctx.Err() == nil })
	if err != nil {
		return topic, err
	}
	c.topic.opened(topic)
	if err := c.questions.resolveStarts(ctx, topic); err != nil {
		return topic, err
	}
	return topic, c.census.admit(ctx)
}

// NewClient returns another client of the lease's cluster, with the user's options and then
// more. It is in no group. The caller closes it; cancelling ctx first makes that quick.
func (l *Lease) NewClient(ctx context.Context, more ...kgo.Opt) (*kgo.Client, error) {
	return l.c.cluster.NewClient(ctx, more...)
}

// Close tries the pending commit, and gives its partitions up. The last consumer of a member also
// leaves the group, and the last of a cluster stops the clients. The lease must have ended.
// Cancelling ctx gives up on the broker and the disk, and makes the rest quick. A static member
// keeps its place unless vacate is set.
func (c *Consumer) Close(ctx context.Context, vacate bool) {
	defer context.AfterFunc(ctx, c.cancel)()
	c.topic.stop()
	c.mu.Lock()
	c.closed = true
	c.commits.timer.Stop()
	c.strays.timer.Stop()
	ids := c.parts.ids()
	c.unlock()
	c.ownership.surrender(ids, ErrEnded, true)
	c.mu.Lock()
	_ = c.awaitRelocking(context.Background(), func() bool { return c.commits.revokes == 0 }) // A revoke may be under way. Its commit has a short timeout.
	c.unlock()

	written := c.cfg.Journal.Sync(c.cfg.Key)
	disk, cancel := context.WithTimeout(ctx, journalTimeout)
	defer cancel()
	if err := c.member.Leave(c.ctx, vacate); err != nil {
		c.log.Warn("could not leave the group in time; its partitions may not move until the session times out", "error", err)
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
