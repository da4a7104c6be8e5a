package fetcher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/klease-io/klease/internal/kafka"
)

// Reach describes the topic, after finding out what a poll would keep quiet about: a cluster that
// does not answer, refuses us, or advertises addresses that cannot be used.
func (l Log) Reach(ctx context.Context) (Topic, error) {
	if err := l.Client.Ping(ctx); err != nil {
		return Topic{}, l.explain(ctx, err)
	}
	topic, err := l.Describe(ctx)
	if err != nil {
		return Topic{}, err
	}
	return topic, l.reachAdvertised(ctx, topic.Brokers)
}

// explain names the likely cause of a failure to reach any broker.
func (l Log) explain(ctx context.Context, err error) error {
	mechanisms, _ := l.Client.OptValue(kgo.SASL).([]sasl.Mechanism)
	_, firstRead := errors.AsType[*kgo.ErrFirstReadEOF](err)
	switch {
	case kafka.Refused(err):
		return fmt.Errorf("the broker refused authentication: %w", err)
	case ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("no broker answered in time: %w", err)
	case len(mechanisms) > 0 && (firstRead || errors.Is(err, io.EOF)):
		return fmt.Errorf("the broker hung up during SASL authentication; check the user, the password and the protocol: %w", err)
	}
	return fmt.Errorf("cannot reach a broker: %w", err)
}

// reachAdvertised returns when one broker has answered at its own address. It turns to the next
// when one fails or is slow, so that a healthy cluster gets one connection and not one to each broker.
func (l Log) reachAdvertised(ctx context.Context, brokers map[int32]string) error {
	const patience = 250 * time.Millisecond
	seeds, _ := l.Client.OptValue(kgo.SeedBrokers).([]string)
	advertised := slices.Collect(maps.Values(brokers))
	if len(brokers) == 0 || !slices.ContainsFunc(seeds, func(seed string) bool { return !slices.Contains(advertised, seed) }) {
		return nil // Whichever seed answered, it was at such an address.
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()

	ids, results := slices.Sorted(maps.Keys(brokers)), make(chan error, len(brokers))
	var first error
	for asked, failed := 0, 0; failed < len(ids); {
		var slow <-chan time.Time
		if asked < len(ids) {
			id := ids[asked]
			asked, slow = asked+1, time.After(patience)
			asking.Go(func() {
				_, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, l.Client.Broker(int(id)))
				if err != nil {
					err = fmt.Errorf("broker %d at %s: %w", id, brokers[id], err)
				}
				results <- err
			})
		}
		select {
		case <-slow:
		case err := <-results:
			if err == nil {
				return nil
			}
			if failed++; first == nil {
				first = err
			}
		}
	}
	return fmt.Errorf("the cluster answers, but no broker can be reached at the address that it advertises; check advertised.listeners: %w", first)
}

func address(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }
