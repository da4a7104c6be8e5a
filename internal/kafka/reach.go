package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
)

// Reach describes the topic, after checking for faults that franz-go would only retry in silence: a cluster that
// does not answer, refuses us, or advertises addresses that cannot be used. While the cluster answers, that is done once.
func (l *Log) Reach(ctx context.Context) (Topic, error) {
	ls := l.logs
	if !ls.reached.Load() {
		if _, err := ls.reaching.Ask(ctx, struct{}{}); err != nil {
			return Topic{}, ls.explain(ctx, err)
		}
	}
	m, err := ls.Describe(ctx, l.topic)
	if err != nil {
		ls.reached.Store(false)
		return Topic{}, fmt.Errorf("looking up topic %q: %w", l.topic, err)
	}
	return l.In(m)
}

func (ls *Logs) sendPing(ctx context.Context, _ []struct{}) (none struct{}, err error) {
	if ls.reached.Load() {
		return none, nil
	}
	var m Metadata
	if err = ls.client.Ping(ctx); err == nil {
		m, err = ls.Describe(ctx)
	}
	if err == nil {
		err = ls.reachAdvertised(ctx, m.brokers)
	}
	ls.reached.Store(err == nil)
	return none, err
}

var errAdvertised = errors.New("the cluster answers, but no broker can be reached at the address that it advertises; check advertised.listeners")

// explain names the likely cause of a failure to reach any broker.
func (ls *Logs) explain(ctx context.Context, err error) error {
	mechanisms, _ := ls.client.OptValue(kgo.SASL).([]sasl.Mechanism)
	_, firstRead := errors.AsType[*kgo.ErrFirstReadEOF](err)
	switch {
	case errors.Is(err, errAdvertised):
		return err
	case Refused(err):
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
func (ls *Logs) reachAdvertised(ctx context.Context, brokers map[int32]kgo.BrokerMetadata) error {
	const patience = 250 * time.Millisecond
	seeds, _ := ls.client.OptValue(kgo.SeedBrokers).([]string)
	var advertised []string
	for _, b := range brokers {
		advertised = append(advertised, Address(b))
	}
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
				_, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, ls.client.Broker(int(id)))
				if err != nil {
					err = fmt.Errorf("broker %d at %s: %w", id, Address(brokers[id]), err)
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
	return fmt.Errorf("%w: %w", errAdvertised, first)
}
