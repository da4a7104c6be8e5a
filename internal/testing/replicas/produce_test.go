package replicas

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

// feedEvery is the pace of a feed. It is low enough to leave three brokers some of a small machine.
const feedEvery = 100 * time.Millisecond

// send adds a record to each partition, and does not wait. The test fails if one gets an offset other than the next.
func (c *cluster) send(client *kgo.Client, topics []*topic) {
	for _, topic := range topics {
		for p := range topic.layout {
			record, want := topic.next(int32(p))
			client.Produce(context.Background(), record, func(r *kgo.Record, err error) {
				if (err != nil || r.Offset != want) && c.t.Context().Err() == nil {
					c.t.Errorf("producing offset %d of partition %d of %s gave offset %d and the error %v", want, p, topic.name, r.Offset, err)
				}
			})
		}
	}
}

// produce adds n records to each partition.
func (c *cluster) produce(topics []*topic, n int) {
	c.t.Helper()
	client := c.Client()
	defer client.Close()
	for range n {
		c.send(client, topics)
	}
	kt.Must(c.t, client.Flush(kt.Context(c.t)))
}

// feed produces to each partition until stop, which returns when the brokers have everything.
func (c *cluster) feed(topics []*topic) (stop func()) {
	client := c.Client(kgo.MetadataMinAge(250*time.Millisecond), kgo.MaxBufferedRecords(1<<20))
	ctx, cancel := context.WithCancel(c.t.Context())
	var feeding sync.WaitGroup
	feeding.Go(func() {
		for tick := time.Tick(feedEvery); ; {
			select {
			case <-tick:
				c.send(client, topics)
			case <-ctx.Done():
				return
			}
		}
	})
	c.t.Cleanup(feeding.Wait)
	return func() {
		c.t.Helper()
		cancel()
		feeding.Wait()
		kt.Must(c.t, client.Flush(kt.Context(c.t)))
	}
}
