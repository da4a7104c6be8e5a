package retry_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/retry"
)

func Example() {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx := context.Background()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
	check(err)
	defer broker.Close()
	key := pool.Key{Topic: "orders", Group: "billing", Cluster: broker.ListenAddrs()[0]}
	producer, err := kgo.NewClient(kgo.SeedBrokers(key.Cluster), kgo.DefaultProduceTopic(key.Topic))
	check(err)
	defer producer.Close()
	check(producer.ProduceSync(ctx, kgo.StringRecord("12"), kgo.StringRecord("twelve"), kgo.StringRecord("30")).FirstErr())

	p, err := pool.New(pool.Config{Logger: slog.New(slog.DiscardHandler)})
	check(err)
	defer func() { check(p.Close(ctx)) }()

	running, stop := context.WithCancel(ctx)
	defer stop()
	cfg := retry.Config{Delays: []time.Duration{time.Minute, time.Hour}}
	check(retry.Run(running, p, key, cfg, func(_ context.Context, r *kgo.Record) error {
		amount, err := strconv.Atoi(string(r.Value))
		if err != nil {
			return retry.Permanent(err) // Any other error would be tried again.
		}
		fmt.Println("billed", amount)
		if r.Offset == 2 {
			stop()
		}
		return nil
	}))

	// Once the handler is mended, hand the dead letters back. The next Run gets them.
	result, err := retry.Replay(ctx, p, retry.ReplayConfig{Topic: "orders-billing-dlt", Cluster: key.Cluster})
	check(err)
	fmt.Println("replayed", result.Groups)
	// Output:
	// billed 12
	// billed 30
	// replayed map[billing:1]
}
