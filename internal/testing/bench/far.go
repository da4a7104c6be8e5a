package main

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/pool"
)

// farConn holds each request back for a round trip. It has no limit on bandwidth.
type farConn struct{ net.Conn }

func (c farConn) Write(request []byte) (int, error) {
	time.Sleep(20 * time.Millisecond)
	return c.Conn.Write(request)
}

func dialFar(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return farConn{conn}, nil
}

// far reads one partition's backlog. Connecting and joining the group are part of the time.
func (b *bench) far(ctx context.Context) error {
	const title = "One partition from a broker 20 ms away"
	f, err := b.family(ctx, 1, int(3_000_000*b.scale), events(50_021, 200), kgo.ProducerBatchMaxBytes(128<<10))
	if err != nil {
		return err
	}
	t := &topic{name: f.names[0], size: 200, records: f.records}
	r, err := b.race(ctx, title,
		contender{"klease", func(ctx context.Context) (figures, error) {
			return withPool([]kgo.Opt{kgo.Dialer(dialFar)}, func(p *pool.Pool) (figures, error) { return drainOnce(ctx, p, b.key(t), t) })
		}},
		contender{"franz-go", func(ctx context.Context) (figures, error) {
			m := startMeter()
			client, err := b.member(b.key(t), kgo.Dialer(dialFar))
			if err != nil {
				return nil, err
			}
			defer client.Close()
			var read tally
			for read.records < t.records && err == nil {
				fetches := client.PollFetches(ctx)
				fetches.EachPartition(func(p kgo.FetchTopicPartition) { read.add(p.Records) })
				err = fetches.Err()
			}
			err = errors.Join(err, client.CommitUncommittedOffsets(ctx))
			return m.per(t.records), errors.Join(err, read.check(t))
		}})
	b.report.add(title+": rate of franz-go with its defaults", r.median("klease", rate), r.median("franz-go", rate), 3)
	return err
}

func drainOnce(ctx context.Context, p *pool.Pool, key pool.Key, t *topic) (figures, error) {
	m := startMeter()
	var read tally
	err := oneLease(ctx, p, key, &read, t.records, 0)
	return m.per(t.records), errors.Join(err, read.check(t))
}
