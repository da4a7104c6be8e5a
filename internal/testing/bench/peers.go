package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/klease-io/klease/pool"
)

// smallFetch is about one batch.
const smallFetch = 128 << 10

// isRebalance reports a commit that met a rebalance, which is part of life for a recreated consumer.
func isRebalance(err error) bool {
	for _, known := range []error{kerr.RebalanceInProgress, kerr.IllegalGeneration, kerr.StaleMemberEpoch, kafkago.RebalanceInProgress, kafkago.IllegalGeneration} {
		if errors.Is(err, known) {
			return true
		}
	}
	return false
}

type saramaHandler struct {
	setup   func()
	consume func(sarama.ConsumerGroupSession, sarama.ConsumerGroupClaim)
}

func (h saramaHandler) Setup(sarama.ConsumerGroupSession) error { h.setup(); return nil }
func (saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }
func (h saramaHandler) ConsumeClaim(s sarama.ConsumerGroupSession, c sarama.ConsumerGroupClaim) error {
	h.consume(s, c)
	<-s.Context().Done()
	return nil
}

// saramaConsume is a member until ctx is done.
func (b *bench) saramaConsume(ctx context.Context, key pool.Key, handler saramaHandler) error {
	cfg := sarama.NewConfig()
	cfg.Version = sarama.V3_6_0_0
	cfg.Metadata.Full = false
	cfg.Consumer.IsolationLevel = sarama.ReadCommitted
	cfg.Consumer.Offsets.Initial, cfg.Consumer.Offsets.AutoCommit.Enable = sarama.OffsetOldest, false
	cfg.Consumer.Fetch.Default, cfg.Consumer.MaxWaitTime = smallFetch, heartbeat
	cfg.Consumer.MaxProcessingTime, cfg.Consumer.Retry.Backoff = heartbeat, heartbeat
	cfg.Consumer.Group.Heartbeat.Interval, cfg.Consumer.Group.Rebalance.Retry.Backoff = heartbeat, heartbeat
	cfg.Consumer.Group.Rebalance.Retry.Max = 100
	group, err := sarama.NewConsumerGroup(b.brokers, key.Group, cfg)
	if err != nil {
		return err
	}
	for err == nil && ctx.Err() == nil {
		err = group.Consume(ctx, []string{key.Topic}, handler)
	}
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, group.Close())
}

func (b *bench) saramaStayer(ctx context.Context, key pool.Key, joined func()) error {
	return b.saramaConsume(ctx, key, saramaHandler{joined, func(sarama.ConsumerGroupSession, sarama.ConsumerGroupClaim) {}})
}

func (b *bench) saramaTask(ctx context.Context, key pool.Key, watch *stopwatch) error {
	running, done := context.WithCancel(ctx)
	defer done()
	var taken atomic.Bool // by the first partition to have a record
	err := b.saramaConsume(running, key, saramaHandler{func() {}, func(s sarama.ConsumerGroupSession, c sarama.ConsumerGroupClaim) {
		read := 0
		for message := range c.Messages() {
			if read == 0 && !taken.CompareAndSwap(false, true) {
				return
			}
			watch.gotRecord()
			s.MarkMessage(message, "")
			if read++; read == taskRecords {
				s.Commit()
				break
			}
		}
		if read > 0 {
			watch.committed()
			done()
		}
	}})
	return errors.Join(err, ctx.Err())
}

func (b *bench) kafkaGoReader(key pool.Key) *kafkago.Reader {
	return kafkago.NewReader(kafkago.ReaderConfig{
		Brokers: b.brokers, Topic: key.Topic, GroupID: key.Group, IsolationLevel: kafkago.ReadCommitted,
		MaxBytes: smallFetch, MaxWait: heartbeat, ReadLagInterval: -1,
		HeartbeatInterval: heartbeat, JoinGroupBackoff: heartbeat, ReadBackoffMin: time.Millisecond, ReadBackoffMax: heartbeat,
	})
}

func (b *bench) kafkaGoStayer(ctx context.Context, key pool.Key, joined func()) error {
	reader := b.kafkaGoReader(key)
	_, err := reader.FetchMessage(ctx)
	if err == nil {
		joined()
		<-ctx.Done()
	}
	return errors.Join(err, reader.Close())
}

func (b *bench) kafkaGoTask(ctx context.Context, key pool.Key, watch *stopwatch) (err error) {
	reader := b.kafkaGoReader(key)
	defer func() { err = errors.Join(err, reader.Close()) }()
	messages := make([]kafkago.Message, taskRecords)
	for i := range messages {
		if messages[i], err = reader.FetchMessage(ctx); err != nil {
			return err
		}
		watch.gotRecord()
	}
	defer watch.committed()
	if err := reader.CommitMessages(ctx, messages...); !isRebalance(err) {
		return err
	}
	return nil
}
