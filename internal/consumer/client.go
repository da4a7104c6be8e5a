package consumer

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/klease-io/klease/internal/env"
)

// clientOptions puts the user's options between the defaults, which they may change, and
// those that the promises rest on. With no topic yet, the client does not join the group.
func (c *Consumer) clientOptions(ctx context.Context, more ...kgo.Opt) []kgo.Opt {
	defaults := []kgo.Opt{
		kgo.ClientID("klease"),
		kgo.WithLogger(ClientLog(c.log)),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.DialTimeout(4 * time.Second), // Leaves time for a second and a third seed when opening.
		kgo.MetadataMaxAge(time.Minute),
	}
	fixed := []kgo.Opt{
		kgo.WithContext(ctx),
		kgo.SeedBrokers(strings.Split(c.cfg.Key.Cluster, ",")...),
		kgo.ConsumerGroup(c.cfg.Key.Group),
		kgo.ConsumeTopics(),
		kgo.DisableAutoCommit(),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.KeepControlRecords(), // Without them the position stops short of the end.
		kgo.OnOffsetsFetched(nil),
		kgo.OnPartitionsAssigned(nil),
		kgo.OnPartitionsRevoked(nil),
		kgo.OnPartitionsLost(nil),
		kgo.OnPartitionsCallbackBlocked(nil),
	}
	return slices.Concat(defaults, c.cfg.Options, fixed, more)
}

func (c *Consumer) newMember() (*kgo.Client, error) {
	client, err := kgo.NewClient(c.clientOptions(c.ctx,
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(c.onAssigned),
		kgo.AdjustFetchOffsetsFn(c.onCommitsFetched),
		kgo.OnPartitionsRevoked(c.onRevoked),
		kgo.OnPartitionsLost(c.onLost),
		kgo.WithHooks(hooks{c}),
	)...)
	if err != nil {
		return nil, err
	}
	regex, _ := client.OptValue(kgo.ConsumeRegex).(bool)
	transactional, _ := client.OptValues(kgo.TransactionalID)[1].(bool)
	if regex || transactional {
		client.Close()
		return nil, errors.New("ConsumeRegex and TransactionalID cannot be used with a leased consumer")
	}
	return client, nil
}

// newProbeClient connects as the member does, but without the user's hooks, which may not expect a second client.
func (c *Consumer) newProbeClient(ctx context.Context) (*kgo.Client, error) {
	dial, _ := c.client.OptValue(kgo.Dialer).(func(context.Context, string, string) (net.Conn, error)) // It includes TLS.
	mechanisms, _ := c.client.OptValue(kgo.SASL).([]sasl.Mechanism)
	id, _ := c.client.OptValue(kgo.ClientID).(string)
	versions, _ := c.client.OptValue(kgo.MaxVersions).(*kversion.Versions)
	decompressor, _ := c.client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	opts := []kgo.Opt{
		kgo.WithContext(ctx), kgo.SeedBrokers(strings.Split(c.cfg.Key.Cluster, ",")...), kgo.Dialer(dial), kgo.SASL(mechanisms...),
		kgo.ClientID(id), kgo.MaxVersions(versions), kgo.WithDecompressor(decompressor), kgo.WithLogger(ClientLog(c.log)), kgo.DisableClientMetrics(),
	}
	if c.readCommitted {
		opts = append(opts, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	return kgo.NewClient(opts...)
}

// serverSide reports whether the user asked for KIP-848. An older broker gives the classic protocol all the same.
func (c *Consumer) serverSide() bool {
	asked, _ := c.client.OptValue(kgo.ServerSideBalancer).(bool)
	return asked
}

// NewClient returns another client of the lease's cluster, with the user's options and then
// more. It never joins the group. The caller closes it; cancelling ctx first makes that quick.
func (l *Lease) NewClient(ctx context.Context, more ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(l.c.clientOptions(ctx, more...)...)
}

// hooks listens to the member's client.
type hooks struct{ c *Consumer }

func (h hooks) OnGroupManageError(err error) { h.c.onSessionError(err) }

func (h hooks) OnBrokerWrite(broker kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if key == kmsg.Fetch.Int16() && err == nil {
		h.c.inFlight.note(broker.NodeID, time.Now())
	}
}

func (h hooks) OnBrokerE2E(broker kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	if key != kmsg.Fetch.Int16() {
		return
	}
	h.c.inFlight.note(broker.NodeID, time.Time{})
	e := h.c.env
	switch err := e2e.Err(); {
	case err == nil:
		e.Add(env.Fetched, 1)
		e.Observe(env.FetchSize, float64(e2e.BytesRead))
		e.Observe(env.FetchWait, e2e.DurationE2E().Seconds())
	case !errors.Is(err, context.Canceled) && !errors.Is(err, kgo.ErrClientClosed):
		e.Add(env.FetchFailed, 1)
	}
}

// ClientLog sends franz-go's log to slog, a level lower than franz-go has it: the client
// narrates every rebalance at Info, and gets over most of what it calls an error.
func ClientLog(log *slog.Logger) kgo.Logger { return clientLog{log} }

type clientLog struct{ log *slog.Logger }

func (clientLog) slogLevel(level kgo.LogLevel) slog.Level {
	switch level {
	case kgo.LogLevelError, kgo.LogLevelWarn:
		return slog.LevelWarn
	case kgo.LogLevelInfo:
		return slog.LevelDebug
	default:
		return slog.LevelDebug - 4
	}
}

func (l clientLog) Level() kgo.LogLevel {
	level := kgo.LogLevelDebug
	for level > kgo.LogLevelNone && !l.log.Enabled(context.Background(), l.slogLevel(level)) {
		level--
	}
	return level
}

func (l clientLog) Log(level kgo.LogLevel, msg string, keyvals ...any) {
	for _, v := range keyvals {
		// We cancel requests on purpose, on every seek and close.
		if err, ok := v.(error); ok && (errors.Is(err, context.Canceled) || errors.Is(err, kgo.ErrClientClosed)) {
			level = max(level, kgo.LogLevelInfo)
		}
	}
	// In a group of their own, since some have the same names as ours.
	l.log.Log(context.Background(), l.slogLevel(level), msg, slog.Group("kgo", keyvals...))
}
