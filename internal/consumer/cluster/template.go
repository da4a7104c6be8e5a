package cluster

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/klease-io/klease/internal/consumer/fetcher"
	"github.com/klease-io/klease/internal/kafka"
)

// A template is a client with the user's options that never connects. It shows the settings that those options
// result in, and the working clients copy them. So hooks see only one client
// open and close, which matters because some hooks panic on a second.
type template struct {
	given  []kgo.Opt
	client *kgo.Client
	pacer  *pacer
}

// newTemplate puts the user's options between the defaults, which they may change, and the options that klease must control.
func newTemplate(seeds string, options []kgo.Opt, log *slog.Logger, p *pacer) (*template, error) {
	t := &template{pacer: p, given: slices.Concat([]kgo.Opt{
		kgo.ClientID("klease"),
		kgo.WithLogger(kafka.ClientLog(log)),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxPartitionBytes(fetcher.DefaultPartitionBytes),
		kgo.DialTimeout(kafka.DialTimeout),
		kgo.MetadataMaxAge(time.Minute),
	}, options, []kgo.Opt{kgo.SeedBrokers(strings.Split(seeds, ",")...), kgo.ConsumeTopics()})}

	// It is set up as a group member, so that it accepts group options, and so that the same options are refused with or without a group.
	never, cancel := context.WithCancel(context.Background())
	cancel()
	var err error
	if t.client, err = kgo.NewClient(append(slices.Clip(t.given), kgo.WithContext(never), kgo.ConsumerGroup("none"), kgo.DisableAutoCommit())...); err != nil {
		return nil, err
	}
	if transactional, _ := t.client.OptValues(kgo.TransactionalID)[1].(bool); transactional || setting[bool](t, kgo.ConsumeRegex) {
		t.client.Close()
		return nil, errors.New("ConsumeRegex and TransactionalID cannot be used with a leased consumer")
	}
	return t, nil
}

// setting returns the value of an option, which is named by its function.
func setting[T, O any](t *template, option O) T {
	value, _ := t.client.OptValue(option).(T)
	return value
}

func copied[T any](t *template, option func(T) kgo.Opt) kgo.Opt { return option(setting[T](t, option)) }

// options are for a client that connects as the template would. Consumer and group options are recognized
// by their type. The others have the same type as WithHooks, which must be left out, so their values are copied.
func (t *template) options(ctx context.Context) []kgo.Opt {
	software := t.client.OptValues(kgo.SoftwareNameAndVersion)
	opts := []kgo.Opt{
		kgo.WithContext(ctx),
		kgo.SeedBrokers(setting[[]string](t, kgo.SeedBrokers)...),
		kgo.Dialer(t.pacer.around(setting[dialer](t, kgo.Dialer))), // It includes TLS.
		kgo.SASL(t.logins()...),
		kgo.WithHooks(t.pacer, relay(setting[[]kgo.Hook](t, kgo.WithHooks))),
		kgo.SoftwareNameAndVersion(software[0].(string), software[1].(string)),
		copied(t, kgo.ClientID), copied(t, kgo.WithLogger), copied(t, kgo.OnRebootstrapRequired),
		copied[*kversion.Versions](t, kgo.MaxVersions), copied(t, kgo.MinVersions),
		copied(t, kgo.RequestTimeoutOverhead), copied(t, kgo.ConnIdleTimeout),
		copied(t, kgo.RetryBackoffFn), copied(t, kgo.RetryTimeoutFn), kgo.RequestRetries(int(setting[int64](t, kgo.RequestRetries))),
		copied(t, kgo.BrokerMaxWriteBytes), copied(t, kgo.BrokerMaxReadBytes),
		copied(t, kgo.MetadataMaxAge), copied(t, kgo.MetadataMinAge), copied(t, kgo.ConsiderMissingTopicDeletedAfter),
	}
	if setting[bool](t, kgo.AlwaysRetryEOF) {
		opts = append(opts, kgo.AlwaysRetryEOF())
	}
	for _, opt := range t.given {
		switch opt.(type) {
		case kgo.ConsumerOpt, kgo.GroupOpt:
			opts = append(opts, opt)
		}
	}
	return opts
}

// logins hides each mechanism's Close, which franz-go calls when any client closes. Only the template, which closes last, may call it.
func (t *template) logins() (mechanisms []sasl.Mechanism) {
	for _, m := range setting[[]sasl.Mechanism](t, kgo.SASL) {
		mechanisms = append(mechanisms, struct{ sasl.Mechanism }{m})
	}
	return mechanisms
}

// telemetry is for the one client that reports to a broker that asks for it (KIP-714).
func (t *template) telemetry() []kgo.Opt {
	if setting[bool](t, kgo.DisableClientMetrics) {
		return []kgo.Opt{kgo.DisableClientMetrics()}
	}
	return []kgo.Opt{copied[func() iter.Seq[kgo.Metric]](t, kgo.UserMetricsFn)}
}

// A relay tells the user's hooks of a client's connections, requests and group. The fetcher tells them of records.
type relay []kgo.Hook

func each[H kgo.Hook](hooks relay, tell func(H)) {
	for _, hook := range hooks {
		if h, ok := hook.(H); ok {
			tell(h)
		}
	}
}

func (r relay) OnBrokerConnect(broker kgo.BrokerMetadata, took time.Duration, conn net.Conn, err error) {
	each(r, func(h kgo.HookBrokerConnect) { h.OnBrokerConnect(broker, took, conn, err) })
}

func (r relay) OnBrokerDisconnect(broker kgo.BrokerMetadata, conn net.Conn) {
	each(r, func(h kgo.HookBrokerDisconnect) { h.OnBrokerDisconnect(broker, conn) })
}

func (r relay) OnBrokerWrite(broker kgo.BrokerMetadata, key int16, size int, waited, took time.Duration, err error) {
	each(r, func(h kgo.HookBrokerWrite) { h.OnBrokerWrite(broker, key, size, waited, took, err) })
}

func (r relay) OnBrokerRead(broker kgo.BrokerMetadata, key int16, size int, waited, took time.Duration, err error) {
	each(r, func(h kgo.HookBrokerRead) { h.OnBrokerRead(broker, key, size, waited, took, err) })
}

func (r relay) OnBrokerE2E(broker kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	each(r, func(h kgo.HookBrokerE2E) { h.OnBrokerE2E(broker, key, e2e) })
}

func (r relay) OnBrokerThrottle(broker kgo.BrokerMetadata, wait time.Duration, afterResponse bool) {
	each(r, func(h kgo.HookBrokerThrottle) { h.OnBrokerThrottle(broker, wait, afterResponse) })
}

func (r relay) OnGroupManageError(err error) {
	each(r, func(h kgo.HookGroupManageError) { h.OnGroupManageError(err) })
}
