// Command retries handles single records, tries failed ones again, and ends those that cannot succeed in a dead-letter topic.
// A record of the topic "events" succeeds if its value is an integer.
//
//	go run ./examples/retries localhost:9092
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/retry"
)

func main() {
	p, err := pool.New(pool.Config{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err = bill(ctx, p, pool.Key{Cluster: os.Args[1], Topic: "events", Group: "billing"}, func(cents int) error {
		_, err := fmt.Println("charged", cents)
		return err
	})
	stop()
	if err := errors.Join(err, p.Close(context.Background())); err != nil {
		log.Fatal(err)
	}
}

// bill charges for each record until ctx is done.
func bill(ctx context.Context, p *pool.Pool, key pool.Key, charge func(cents int) error) error {
	cfg := retry.Config{Attempts: 1, Delays: []time.Duration{time.Minute, time.Hour}}
	return retry.Run(ctx, p, key, cfg, func(_ context.Context, r *kgo.Record) error {
		cents, err := strconv.Atoi(string(r.Value))
		if err != nil {
			return retry.Permanent(err)
		}
		return charge(cents)
	})
}
