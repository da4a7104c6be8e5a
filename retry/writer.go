package retry

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/lease"
)

const (
	// In real time.
	writeTimeout = 30 * time.Second
	writeGrace   = 2 * time.Second // for a write in flight when its context ends

	maxWriteBytes     = 100 << 20 // Kafka's default limit on a request
	shortMessageBytes = 100       // for a record that has no room for more
)

// A writer puts letters in topics.
type writer struct {
	client *kgo.Client
	cancel context.CancelFunc

	// A second client, made when it is first needed, takes what is too large with the first one's codec.
	newSqueezing func() (*kgo.Client, error)
	mu           sync.Mutex // guards squeezing
	squeezing    *kgo.Client

	// One write at a time to each partition keeps every record in a batch of its own, so that
	// one that is too large takes no other down with it.
	turns  turns
	widths sync.Map // topic to its int32 count of partitions, once it has been looked up
}

// newWriter connects with the options of l's consumer. The caller closes the writer.
func newWriter(l *lease.Lease) (*writer, error) {
	newClient := (*consumer.Lease)(l).NewClient
	ctx, cancel := context.WithCancel(context.Background())
	opts := []kgo.Opt{
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerLinger(0),
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(func(string) func(*kgo.Record, int) int {
			return func(r *kgo.Record, partitions int) int { return int(r.Partition) % partitions }
		})),
		// The broker alone judges a record's size, after compression.
		kgo.ProducerBatchMaxBytes(maxWriteBytes),
		kgo.BrokerMaxWriteBytes(maxWriteBytes),
		kgo.MaxBufferedBytes(0),
		kgo.MaxBufferedRecords(math.MaxInt32),
		// By default franz-go would try for ever, and nobody would hear why a partition waits.
		kgo.RecordRetries(3),
		kgo.UnknownTopicRetries(3),
		kgo.RecordDeliveryTimeout(writeTimeout),
		kgo.MetadataMinAge(250 * time.Millisecond),
	}
	client, err := newClient(ctx, opts...)
	if err != nil {
		cancel()
		return nil, fmt.Errorf("retry: options of the producer: %w", err)
	}
	w := &writer{client: client, cancel: cancel}
	w.newSqueezing = func() (*kgo.Client, error) {
		// franz-go holds a record to these limits before it is compressed.
		return newClient(ctx, append(opts, kgo.WithCompressor(squeezer{}), kgo.ProducerBatchMaxBytes(1<<30), kgo.BrokerMaxWriteBytes(1<<30))...)
	}
	manual, _ := client.OptValue(kgo.ManualFlushing).(bool)
	redirected, _ := client.OptValue(kgo.DefaultProduceTopicAlways).(bool)
	if manual || redirected { // No option undoes these.
		w.close()
		return nil, errors.New("retry: remove ManualFlushing and DefaultProduceTopicAlways from the consumer's options")
	}
	return w, nil
}

func (w *writer) close() {
	w.cancel()
	w.client.Close()
	if w.squeezing != nil {
		w.squeezing.Close()
	}
}

func (w *writer) squeezingClient() (_ *kgo.Client, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.squeezing == nil {
		w.squeezing, err = w.newSqueezing()
	}
	return w.squeezing, err
}

// write returns nil once the topic has acknowledged l.
func (w *writer) write(ctx context.Context, topic string, l letter) error {
	client := w.client
	err := w.produce(ctx, client, l.record(topic))
	if tooLarge(err) && l.compressed {
		if client, err = w.squeezingClient(); err == nil {
			err = w.produce(ctx, client, l.record(topic))
		}
	}
	if tooLarge(err) && len(l.message) > shortMessageBytes {
		l.message = cut(l.message, shortMessageBytes)
		err = w.produce(ctx, client, l.record(topic))
	}
	if err == nil {
		return nil
	}
	hint := ""
	if tooLarge(err) {
		hint = "; raise that topic's max.message.bytes"
	}
	return fmt.Errorf("retry: writing offset %d of partition %d of topic %q to topic %q: %w%s",
		l.offset, l.partition, l.owner.topic, topic, err, hint)
}

func tooLarge(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}

func (w *writer) produce(ctx context.Context, client *kgo.Client, r *kgo.Record) error {
	partitions, err := w.width(ctx, r.Topic)
	if err != nil {
		return err
	}
	r.Partition %= partitions
	done, err := w.turns.take(ctx, place{r.Topic, r.Partition})
	if err != nil {
		return err
	}
	defer done()

	topic := r.Topic
	outcome := make(chan error, 1)
	client.Produce(ctx, r, func(_ *kgo.Record, err error) { outcome <- err })
	select {
	case err = <-outcome:
	case <-ctx.Done():
		// A write in flight cannot be called back, and if its answer is missed the record is repeated.
		select {
		case err = <-outcome:
		case <-time.After(writeGrace):
			err = ctx.Err()
		}
	}
	if errors.Is(err, kerr.UnknownTopicID) { // The topic was recreated, and franz-go would hold on to its old ID.
		client.PurgeTopicsFromProducing(topic)
	}
	return err
}

// width returns how many partitions topic had when it was first written to.
func (w *writer) width(ctx context.Context, topic string) (int32, error) {
	known, _ := w.widths.Load(topic)
	if partitions, ok := known.(int32); ok {
		return partitions, nil
	}
	s, err := lookUp(ctx, w.client, topic)
	if err != nil {
		return 0, err
	}
	w.widths.Store(topic, s.partitions)
	return s.partitions, nil
}
