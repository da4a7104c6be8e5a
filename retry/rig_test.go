package retry_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/klease-io/klease/internal/seam"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/retry"
)

func TestMain(m *testing.M) {
	kt.WaitTogether()
	goleak.VerifyTestMain(m)
}

var errBroken = errors.New("broken")

type handler = func(context.Context, *kgo.Record) error

func succeed(context.Context, *kgo.Record) error { return nil }
func reject(context.Context, *kgo.Record) error  { return retry.Permanent(errBroken) }

// failing fails the records with one of the values, every time.
func failing(values ...string) handler {
	return func(_ context.Context, r *kgo.Record) error {
		if slices.Contains(values, string(r.Value)) {
			return errBroken
		}
		return nil
	}
}

// A source is a topic, with the topics that Run adds to it.
type source struct {
	*kt.Topic
	t *testing.T
}

func newSource(t *testing.T, partitions int, configs ...string) source {
	t.Helper()
	t.Parallel()
	return sourceOn(t, kt.Start(t), partitions, configs...)
}

func sourceOn(t *testing.T, c *kt.Cluster, partitions int, configs ...string) source {
	t.Helper()
	s := source{c.NewTopic(partitions, configs...), t}
	t.Cleanup(func() { // A shared broker would fill up.
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		topics, _ := c.Admin.ListTopics(ctx)
		added := slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, s.Key.Topic+"-") })
		_, _ = c.Admin.DeleteTopics(ctx, added...)
	})
	return s
}

func (s source) name(suffix string) string { return s.Key.Topic + "-" + s.Key.Group + "-" + suffix }

// create makes a topic before Run can.
func (s source) create(topic string, configs ...string) {
	s.t.Helper()
	settings := map[string]*string{}
	for pair := range slices.Chunk(configs, 2) {
		settings[pair[0]] = &pair[1]
	}
	_, err := s.Admin.CreateTopic(kt.Context(s.t), 1, -1, settings, topic)
	kt.Must(s.t, err)
	kt.Await(s.t, func() error { _, err := s.count(topic); return err })
}

func (s source) put(topic string, records ...*kgo.Record) {
	s.t.Helper()
	kt.Must(s.t, s.Client(kgo.DefaultProduceTopic(topic)).ProduceSync(kt.Context(s.t), records...).FirstErr())
}

// refuseCommits needs two ways, because kfake does not mind what the Wire does to a commit.
func (s source) refuseCommits(wire *kt.Wire) {
	if wire.RefuseCommits(); s.Fake != nil {
		s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.OffsetMetadataTooLarge, Count: -1})
	}
}

func (s source) count(topic string) (n int, err error) {
	ends, err := s.Admin.ListEndOffsets(kt.Context(s.t), topic)
	for _, end := range ends[topic] {
		n += int(end.Offset)
	}
	return n, errors.Join(err, ends.Error())
}

// read waits until topic has exactly n records, and returns them.
func (s source) read(topic string, n int) (records []*kgo.Record) {
	s.t.Helper()
	kt.Await(s.t, func() error {
		got, err := s.count(topic)
		return errors.Join(err, kt.Want("records in "+topic, got, n))
	})
	client, ctx := s.Client(kgo.ConsumeTopics(topic)), kt.Context(s.t)
	defer client.Close()
	for len(records) < n {
		records = append(records, client.PollFetches(ctx).Records()...)
		kt.Must(s.t, ctx.Err())
	}
	return records
}

// A call is what the handler was given, and when.
type call struct {
	kgo.Record
	at time.Time
}

// A member is a process that calls Run, and remembers its log and its handler's calls.
type member struct {
	*kt.Process
	t      *testing.T
	key    pool.Key
	cancel context.CancelFunc
	done   chan struct{}
	err    error

	mu    sync.Mutex
	log   strings.Builder
	calls []call
}

func newMember(t *testing.T, cfg pool.Config, consumer pool.ConsumerConfig) *member {
	t.Helper()
	m := &member{t: t}
	cfg.Logger = slog.New(slog.NewTextHandler(m, nil))
	m.Process = kt.NewProcessWith(t, cfg, consumer)
	return m
}

func (s source) run(cfg retry.Config, handle handler, opts ...kgo.Opt) *member {
	s.t.Helper()
	return newMember(s.t, pool.Config{}, pool.ConsumerConfig{Options: opts}).run(s.Key, cfg, handle)
}

func (m *member) run(key pool.Key, cfg retry.Config, handle handler) *member {
	ctx, cancel := context.WithCancel(kt.Context(m.t))
	done := make(chan struct{})
	m.key, m.cancel, m.done = key, cancel, done
	go func() {
		defer close(done)
		m.err = retry.Run(ctx, m.Pool, key, cfg, func(ctx context.Context, r *kgo.Record) error {
			c := call{*r, m.Clock.Now()}
			c.Value = slices.Clone(r.Value)
			m.mu.Lock()
			m.calls = append(m.calls, c)
			m.mu.Unlock()
			return handle(ctx, r)
		})
	}()
	m.t.Cleanup(func() {
		cancel()
		<-done
		if m.t.Failed() {
			m.t.Logf("Run gave %v, and logged:\n%.20000s", m.err, m.logged())
		}
	})
	return m
}

func (m *member) wait() error {
	<-m.done
	return m.err
}

func (m *member) stop() {
	m.t.Helper()
	m.cancel()
	kt.Must(m.t, m.wait())
}

func (m *member) Write(line []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.log.Write(line)
}

func (m *member) logged() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.log.String()
}

// awaitLog is how a test knows that it may move the clock: a wait is logged once its end is fixed.
func (m *member) awaitLog(words string, n int) {
	m.t.Helper()
	kt.Await(m.t, func() error { return kt.Want(words, strings.Count(m.logged(), words), n) })
}

// advance moves the clock, and runs the background commits that fall due.
func (m *member) advance(d time.Duration) {
	m.t.Helper()
	m.Clock.Advance(d)
	kt.Must(m.t, seam.Of(m.Pool).Clock.Flush(kt.Context(m.t)))
}

func (m *member) callsFor(prefix string) []call {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.calls), func(c call) bool { return !strings.HasPrefix(string(c.Value), prefix) })
}

// awaitCalls waits for exactly n calls whose value has the prefix.
func (m *member) awaitCalls(prefix string, n int) (calls []call) {
	m.t.Helper()
	kt.Await(m.t, func() error {
		calls = m.callsFor(prefix)
		return kt.Want("calls for "+prefix, len(calls), n)
	})
	return calls
}

func (m *member) values(prefix string) string {
	var values []string
	for _, c := range m.callsFor(prefix) {
		values = append(values, string(c.Value))
	}
	return strings.Join(values, " ")
}

func (m *member) partitions(topic string) []pool.PartitionStats {
	for _, c := range m.Stats().Consumers {
		if c.Key.Topic == topic {
			return c.Partitions
		}
	}
	return nil
}

func (m *member) awaitPartition(topic, what string, is func(pool.PartitionStats) bool) {
	m.t.Helper()
	kt.Await(m.t, func() error {
		if all := m.partitions(topic); !slices.ContainsFunc(all, is) {
			return fmt.Errorf("no partition of %s is %s: %+v", topic, what, all)
		}
		return nil
	})
}

func (m *member) awaitMark(topic string, partition int32, mark int64) {
	m.t.Helper()
	m.awaitPartition(topic, fmt.Sprint("marked at ", mark), func(p pool.PartitionStats) bool { return p.Partition == partition && p.Marked == mark })
}

func (m *member) awaitDelivery(topic string, position int64) {
	m.t.Helper()
	m.awaitPartition(topic, fmt.Sprint("read to ", position), func(p pool.PartitionStats) bool { return p.Position == position })
}

// header returns the value of a header that r must have exactly once.
func header(t *testing.T, r *kgo.Record, key string) string {
	t.Helper()
	found := slices.DeleteFunc(slices.Clone(r.Headers), func(h kgo.RecordHeader) bool { return h.Key != key })
	kt.Equal(t, "headers named "+key, len(found), 1)
	return string(found[0].Value)
}

func int32Bytes(n int32) string { return string(binary.BigEndian.AppendUint32(nil, uint32(n))) }
func int64Bytes(n int64) string { return string(binary.BigEndian.AppendUint64(nil, uint64(n))) }

func record(value string, headers ...string) *kgo.Record {
	r := &kgo.Record{Value: []byte(value)}
	for pair := range slices.Chunk(headers, 2) {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
	}
	return r
}
