package replicas

import (
	"context"
	"log/slog"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
)

// A process is a pool on the real clock, so that it commits in the background. Its keys share one member of one group.
type process struct {
	*pool.Pool
	c            *cluster
	addrs, group string
	terms        []pool.Option // of each lease
}

// protocols are the options for each kind of group.
var protocols = map[string]kgo.Opt{
	"classic": kgo.Balancers(kgo.CooperativeStickyBalancer()),
	"kip848":  kgo.ServerSideBalancer(),
}

// newProcess returns a process that is closed with the test. Its log is shown if the test fails.
func (c *cluster) newProcess(group string, opts ...kgo.Opt) *process {
	c.t.Helper()
	var log kt.Log
	p, err := pool.New(pool.Config{
		Cluster: func(context.Context, string) ([]kgo.Opt, error) { return opts, nil },
		Logger:  slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	kt.Must(c.t, err)
	c.t.Cleanup(func() {
		if err := p.Close(context.Background()); err != nil {
			c.t.Errorf("closing the pool of %s: %v", group, err)
		}
		if c.t.Failed() {
			c.t.Logf("the log of %s:\n%s", group, &log)
		}
	})
	return &process{Pool: p, c: c, addrs: c.Addrs, group: group}
}

func (p *process) key(topic *topic) pool.Key {
	return pool.Key{Cluster: p.addrs, Topic: topic.name, Group: p.group}
}

// read leases the topics, and polls each until the test ends.
func (p *process) read(topics []*topic) (readers []*reader) {
	p.c.t.Helper()
	for _, topic := range topics {
		r := p.newReader(topic)
		r.start()
		readers = append(readers, r)
	}
	return readers
}

// hasOneMember checks that the keys do share, by the coordinator's account.
func (p *process) hasOneMember(t *testing.T) {
	t.Helper()
	witness := kt.Topic{Cluster: p.c.Cluster, Key: pool.Key{Group: p.group}}
	await(t, func(context.Context) error { return kt.Want("members of "+p.group, len(witness.Members()), 1) })
}
