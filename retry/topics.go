package retry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	adminTimeout = 15 * time.Second // for each topic, in real time

	// A topic that Run creates takes records this much larger than the source does, and keeps
	// them at least this long after they are due.
	headroomBytes = 8 << 10
	minRetention  = 7 * 24 * time.Hour

	forever = -1 // as retention.ms has it
)

// A shape is how a topic is laid out.
type shape struct {
	partitions int32
	replicas   int16
}

// lookUp asks the broker itself, since kadm may answer from a cache. It never creates the topic.
func lookUp(ctx context.Context, client *kgo.Client, topic string) (shape, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return shape{}, err
	}
	for _, t := range resp.Topics {
		if err := kerr.ErrorForCode(t.ErrorCode); err != nil {
			return shape{}, err
		}
		if len(t.Partitions) > 0 {
			return shape{int32(len(t.Partitions)), int16(len(t.Partitions[0].Replicas))}, nil
		}
	}
	return shape{}, kerr.UnknownTopicOrPartition
}

// settings are a topic's configs, as far as they are known. keyCodec is there only if it is the topic's own.
type settings map[string]string

const keyCodec = "compression.type"

func (s settings) number(name string, otherwise int64) int64 {
	n, err := strconv.ParseInt(s[name], 10, 64)
	if err != nil {
		return otherwise
	}
	return n
}

// A need is a topic that Run writes or reads, apart from the source.
type need struct {
	topic       string
	delay       time.Duration
	deadLetters bool
}

// A provider creates missing topics after the model of the source, and checks the others.
type provider struct {
	client *kgo.Client
	log    *slog.Logger

	shape  shape
	source settings
}

// provide makes sure of every topic. Its error names each one that is missing or unfit.
func provide(ctx context.Context, client *kgo.Client, log *slog.Logger, source string, needs []need) error {
	p := provider{client: client, log: log}
	var err error
	if p.shape, err = lookUp(ctx, client, source); err != nil {
		return fmt.Errorf("retry: looking up topic %q: %w", source, err)
	}
	if p.source, err = p.describe(ctx, source); err != nil {
		return err
	}
	errs := make([]error, len(needs))
	for i, n := range needs {
		switch _, err := lookUp(ctx, client, n.topic); {
		case err == nil:
			errs[i] = p.check(ctx, n)
		case errors.Is(err, kerr.UnknownTopicOrPartition):
			errs[i] = p.create(ctx, n)
		default:
			errs[i] = fmt.Errorf("retry: looking up topic %q: %w", n.topic, err)
		}
	}
	return errors.Join(errs...)
}

// describe gives no settings, and no error, if the cluster will not show them.
func (p provider) describe(ctx context.Context, topic string) (settings, error) {
	s := settings{}
	err := untilKnown(ctx, func(ctx context.Context) error {
		all, err := kadm.NewClient(p.client).DescribeTopicConfigs(ctx, topic)
		for _, resource := range all {
			err = errors.Join(err, resource.Err)
			for _, c := range resource.Configs {
				if c.Key != keyCodec || c.Source == kmsg.ConfigSourceDynamicTopicConfig {
					s[c.Key] = c.MaybeValue()
				}
			}
		}
		return err
	})
	// Services that are only like Kafka refuse with other codes, or lack the request. franz-go has no type for that.
	answer, _ := errors.AsType[*kerr.Error](err)
	if answer != nil && !answer.Retriable || strings.Contains(fmt.Sprint(err), "broker is too old") {
		p.log.Warn("cannot see a topic's retention, compaction and size limit", "of", topic, "error", err)
	} else if err != nil {
		return nil, fmt.Errorf("retry: reading the settings of topic %q: %w", topic, err)
	}
	return s, nil
}

func (p provider) check(ctx context.Context, n need) error {
	s, err := p.describe(ctx, n.topic)
	if err != nil {
		return err
	}
	if strings.Contains(s["cleanup.policy"], "compact") {
		return fmt.Errorf("retry: topic %q is compacted, which would lose records that share a key; set its cleanup.policy to delete", n.topic)
	}
	if kept := s.number("retention.ms", forever); kept >= 0 && kept <= n.delay.Milliseconds() {
		return fmt.Errorf("retry: topic %q would delete records before their delay of %v is over; raise its retention.ms from %d", n.topic, n.delay, kept)
	}
	return nil
}

func (p provider) create(ctx context.Context, n need) error {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	resp, err := kadm.NewClient(p.client).CreateTopic(ctx, p.shape.partitions, p.shape.replicas, p.configs(n), n.topic)
	switch {
	case err == nil:
		p.log.Info("created a topic", "name", n.topic, "partitions", p.shape.partitions)
	case errors.Is(err, kerr.TopicAlreadyExists): // Another member was first.
	case resp.ErrMessage != "":
		return fmt.Errorf("retry: topic %q is missing, and must be created by hand: %w (%s)", n.topic, err, resp.ErrMessage)
	default:
		return fmt.Errorf("retry: topic %q is missing, and must be created by hand: %w", n.topic, err)
	}
	err = untilKnown(ctx, func(ctx context.Context) error {
		_, err := lookUp(ctx, p.client, n.topic)
		return err
	})
	if err != nil {
		return fmt.Errorf("retry: waiting for the new topic %q: %w", n.topic, err)
	}
	return nil
}

// configs leaves nothing that could lose a record to the broker's defaults.
func (p provider) configs(n need) map[string]*string {
	retention := int64(forever)
	if kept := p.source.number("retention.ms", 0); kept >= 0 && !n.deadLetters {
		retention = max(kept, minRetention.Milliseconds()) + n.delay.Milliseconds()
		retention = max(retention, forever) // The sum overflows for a source that says "never" with the largest number.
	}
	size := min(p.source.number("max.message.bytes", 1<<20), maxWriteBytes) + headroomBytes
	configs := map[string]*string{
		"cleanup.policy":    new("delete"),
		"retention.bytes":   new("-1"),
		"retention.ms":      new(strconv.FormatInt(retention, 10)),
		"max.message.bytes": new(strconv.FormatInt(size, 10)),
	}
	if inSync := p.source["min.insync.replicas"]; inSync != "" {
		configs["min.insync.replicas"] = &inSync
	}
	// The broker's codec might make a record larger than it was in the source.
	if p.source[keyCodec] != "" {
		configs[keyCodec] = new("producer")
	}
	return configs
}

// untilKnown repeats ask while the broker has not heard of the topic, as happens just after its creation.
func untilKnown(ctx context.Context, ask func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	return quickly.Retry(ctx, func() error { return ask(ctx) }, func(err error, _ int) bool { return kerr.IsRetriable(err) })
}
