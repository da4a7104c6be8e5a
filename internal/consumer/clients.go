package consumer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/consumer/fetcher"
	"github.com/klease-io/klease/internal/consumer/member"
	"github.com/klease-io/klease/internal/kafka"
)

// clientOptions puts the user's options between the defaults, which they may change, and those that the promises rest on.
func (c *Consumer) clientOptions(ctx context.Context) []kgo.Opt {
	defaults := []kgo.Opt{
		kgo.ClientID("klease"),
		kgo.WithLogger(kafka.ClientLog(c.log)),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.DialTimeout(4 * time.Second), // Leaves time for a second and a third seed when opening.
		kgo.MetadataMaxAge(time.Minute),
	}
	fixed := []kgo.Opt{kgo.WithContext(ctx), kgo.SeedBrokers(strings.Split(c.cfg.Key.Cluster, ",")...), kgo.ConsumeTopics()}
	return slices.Concat(defaults, c.cfg.Options, fixed)
}

// connect makes the two clients: the fetcher's, and the member's.
func (c *Consumer) connect() (err error) {
	key, opts := c.cfg.Key, c.clientOptions(c.ctx)
	// As a group's options, whatever the kind, so that both kinds refuse the same ones.
	if err := kgo.ValidateOpts(append(slices.Clip(opts), kgo.ConsumerGroup(cmp.Or(key.Group, "none")), kgo.DisableAutoCommit())...); err != nil {
		return err
	}
	c.fetcher, err = fetcher.New(fetcher.Config{Topic: key.Topic, Options: kafka.WithoutGroup(opts), Events: c.cfg.Events, Log: c.log, Perturb: c.cfg.Perturb, Budget: c.cfg.Budget})
	if err != nil {
		return err
	}
	regex, _ := c.fetcher.Client().OptValue(kgo.ConsumeRegex).(bool)
	transactional, _ := c.fetcher.Client().OptValues(kgo.TransactionalID)[1].(bool)
	cfg := member.Config{Topic: key.Topic, Group: key.Group, Options: kafka.AsSecondClient(opts), Listener: &c.ownership}
	switch {
	case regex || transactional:
		err = errors.New("ConsumeRegex and TransactionalID cannot be used with a leased consumer")
	case c.cfg.Choice == nil:
		// The fetcher keeps the user's client ID, so that a quota on fetches still applies.
		c.census.clientID, _ = c.fetcher.Client().OptValue(kgo.ClientID).(string)
		if c.cfg.Output != nil {
			cfg.Options = append(cfg.Options, kgo.ClientID(c.census.writer.ClientID(c.census.clientID)))
		}
		c.member, err = member.NewGroup(cfg)
	default:
		// franz-go would send a commit again with no look between, so the committer does the retrying.
		retryFor, _ := c.fetcher.Client().OptValue(kgo.RetryTimeoutFn).(func(int16) time.Duration)
		cfg.Options = append(cfg.Options, kgo.RetryTimeoutFn(func(key int16) time.Duration {
			if kmsg.Key(key) == kmsg.OffsetCommit {
				return time.Nanosecond
			}
			return retryFor(key)
		}))
		c.member, err = member.NewChosen(cfg, c.cfg.Choice.IDs)
	}
	if err != nil {
		c.fetcher.Close()
		return err
	}
	c.fetcher.Pair(c.member.Client())
	return nil
}

func (c *Consumer) disconnect() {
	c.cancel() // Without this, closing waits out a broker that does not answer.
	c.member.Client().CloseAllowingRebalance()
	c.background.Wait()
	c.fetcher.Close() // Last, since it is the one whose closing the user's hooks hear of.
}

// NewClient returns another client of the lease's cluster, with the user's options and then
// more. It is in no group. The caller closes it; cancelling ctx first makes that quick.
func (l *Lease) NewClient(ctx context.Context, more ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(kafka.WithoutGroup(l.c.clientOptions(ctx)), more...)...)
}
