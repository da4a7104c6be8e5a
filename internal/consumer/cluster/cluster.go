// Package cluster has what the consumers of one cluster share: the connections, the fetcher, one member
// for each group, and their topics' metadata. A consumer with options of its own gets all that to itself.
//
// A [Cluster] has three franz-go clients, and one more for each group that it is a member of:
//
//	control   metadata, offsets of the log, and the commits of chosen partitions
//	waiting   fetches that wait for records
//	prompt    fetches that do not
//	member    one group's protocol and commits
//
// They are separate because a broker answers each connection in order, and because franz-go waits out a fetch
// quota in a queue that all of a client's requests to that broker share.
package cluster

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/consumer/fetcher"
	"github.com/klease-io/klease/internal/consumer/member"
	"github.com/klease-io/klease/internal/kafka"
)

// A Cluster is safe for concurrent use. Each caller of [Set.Open] calls Release once.
type Cluster struct {
	Logs    *kafka.Logs
	Fetcher *fetcher.Fetcher
	Members *member.Set

	set      *Set
	template *template
	log      *slog.Logger
	clients  []*kgo.Client // control, waiting and prompt
	cancel   context.CancelFunc
	watch    watch
	watching sync.WaitGroup
	shared   *shared // nil if it is one consumer's own
}

func (s *Set) connect(seeds string, options []kgo.Opt) (*Cluster, error) {
	c := &Cluster{set: s, log: s.cfg.Log.With("cluster", seeds)}
	var err error
	if c.template, err = newTemplate(seeds, options, c.log, s.pacerOf(seeds)); err != nil {
		return nil, err
	}
	var ctx context.Context
	ctx, c.cancel = context.WithCancel(s.cfg.Context)

	// franz-go would retry a commit without checking that nobody has committed further meanwhile.
	// So on chosen partitions the consumer does the retrying.
	retryFor := setting[func(int16) time.Duration](c.template, kgo.RetryTimeoutFn)
	control := append(c.template.telemetry(), kgo.RetryTimeoutFn(func(key int16) time.Duration {
		if kmsg.Key(key) == kmsg.OffsetCommit {
			return time.Nanosecond
		}
		return retryFor(key)
	}))
	// A lane needs metadata only for a broker's address, and each refresh would cost it a connection.
	lane := []kgo.Opt{kgo.DisableClientMetrics(), kgo.MetadataMaxAge(time.Hour)}
	for _, more := range [][]kgo.Opt{control, lane, lane} {
		client, err := kgo.NewClient(append(kafka.WithoutGroup(c.template.options(ctx)), more...)...)
		if err != nil {
			c.disconnect()
			return nil, err
		}
		c.clients = append(c.clients, client)
	}

	c.Logs = kafka.NewLogs(c.clients[0])
	c.watch.init(c.Logs, c.log)
	c.Fetcher = fetcher.New(ctx, fetcher.Config{
		Waiting: c.clients[1], Prompt: c.clients[2], Settings: fetcher.SettingsOf(c.template.client),
		Budget: s.cfg.Budget, Events: s.cfg.Events.Cluster(seeds), Perturb: s.cfg.Perturb(), LookUp: c.watch.hurry,
	})
	c.Members = member.NewSet(ctx, member.SetConfig{
		Control: c.clients[0], Settings: c.template.client, Log: c.log, LookUp: c.watch.hurry,
		Options: func(ctx context.Context) []kgo.Opt {
			return append(c.template.options(ctx), kgo.DisableClientMetrics())
		},
	})
	c.watching.Go(func() { c.watch.run(ctx) })
	return c, nil
}

func (c *Cluster) disconnect() {
	c.cancel() // Without this, closing waits for a broker that does not answer.
	c.watching.Wait()
	if c.Fetcher != nil {
		c.Fetcher.Wait()
	}
	for _, client := range c.clients {
		client.Close()
	}
	c.template.client.Close() // This comes last, because it is the only close that the user's hooks see.
}

// Client returns the control client, for metadata and offsets. It never fetches.
func (c *Cluster) Client() *kgo.Client { return c.clients[0] }

// ClientID returns the client ID in the user's options.
func (c *Cluster) ClientID() string { return setting[string](c.template, kgo.ClientID) }

// NewClient returns another client, with the user's options and then more. It is in no group.
// The caller closes it; cancelling ctx first makes that quick.
func (c *Cluster) NewClient(ctx context.Context, more ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(append(kafka.WithoutGroup(c.template.given), kgo.WithContext(ctx)), more...)...)
}
