package pool_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

const (
	modelTopic      = "events"
	modelPartitions = 2
	modelRecords    = 40 // in each partition
	modelIdle       = time.Minute
)

// Random sequences of calls, each checked against a reference and against the broker's view.
// A failure prints its seed and its shortest sequence; -rapid.checks sets how many are run.
func TestPoolAgreesWithASimpleReference(t *testing.T) {
	// Pipes, since a long run would use up the ports.
	network := &kfake.VirtualNetwork{}
	broker, err := kfake.NewCluster(kfake.Ports(9092), kfake.ListenFn(network.Listen), kfake.SeedTopics(modelPartitions, modelTopic))
	kafkatest.Must(t, err)
	defer broker.Close()
	dialer := kgo.Dialer(network.DialContext)
	producer, err := kgo.NewClient(dialer, kgo.SeedBrokers(broker.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	kafkatest.Must(t, err)
	var records []*kgo.Record
	for p := range int32(modelPartitions) {
		for n := range modelRecords {
			records = append(records, &kgo.Record{Topic: modelTopic, Partition: p, Value: []byte(kafkatest.Value(p, n))})
		}
	}
	err = producer.ProduceSync(t.Context(), records...).FirstErr()
	producer.Close()
	kafkatest.Must(t, err)

	sequence := 0
	rapid.Check(t, func(t *rapid.T) {
		sequence++
		m := modelStart(t, broker, dialer, sequence)
		t.Repeat(map[string]func(*rapid.T){
			"": m.check, "acquire": m.acquire, "release": m.release, "evict": m.evict,
			"advance": m.advance, "reap": m.reap, "fail": m.fail, "restart": m.restart,
			"poll": m.poll, "mark": m.mark, "mark all": m.markAll, "rewind": m.rewind, "commit": m.commit,
			// So many steps end a lease that the others need more weight.
			"acquire again": m.acquire, "poll again": m.poll, "mark again": m.mark,
		})
		m.close(t)
		m.check(t)
	})
}

type modelLease struct {
	*lease.Lease
	of      *modelKey
	lastUse time.Time
	rewinds int
}

type modelBatch struct {
	lease.Batch
	from    *modelLease
	rewinds int // the lease's, when it was polled
}

// model drives a pool and keeps the reference in step.
type model struct {
	ctx    context.Context
	broker *kfake.Cluster
	clock  *clockwork.FakeClock
	cfg    pool.Config
	pool   *pool.Pool

	keys    []*modelKey
	idle    []*modelKey   // longest idle first
	leases  []*modelLease // newest first, ended ones too
	batches []modelBatch  // newest first
	refused []int32       // partitions whose commits fail
	fault   *kfake.FaultHandle
}

func modelStart(t *rapid.T, broker *kfake.Cluster, dialer kgo.Opt, sequence int) *model {
	ctx, cancel := context.WithTimeout(context.Background(), kafkatest.Patience)
	t.Cleanup(cancel)
	m := &model{ctx: ctx, broker: broker, clock: clockwork.NewFakeClock()}
	m.cfg = pool.Config{
		IdleTimeout: modelIdle, Clock: m.clock, Logger: slog.New(slog.DiscardHandler),
		MaxConsumers: rapid.IntRange(0, 2).Draw(t, "MaxConsumers"),
		Consumer: func(context.Context, pool.Key) (pool.ConsumerConfig, error) {
			// The telemetry that kfake asks for would be most of a short-lived client's work.
			return pool.ConsumerConfig{Options: []kgo.Opt{dialer, kgo.DisableClientMetrics()}}, nil
		},
	}
	// Two leases that time out together go idle in either order, which would decide who makes room.
	if m.cfg.MaxConsumers != 2 && rapid.Bool().Draw(t, "LeaseTimeout") {
		m.cfg.LeaseTimeout = modelIdle / 2
	}
	if rapid.IntRange(0, 9).Draw(t, "a journal on disk if 5") == 5 { // Seldom, since it syncs.
		dir, err := os.MkdirTemp("", "klease-model-")
		modelExpect(t, "making a folder", err, nil)
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		m.cfg.JournalDir = dir
	}
	for n := range max(1, m.cfg.MaxConsumers) + 1 {
		k := &modelKey{key: pool.Key{Topic: modelTopic, Group: fmt.Sprintf("g%d-%d", sequence, n), Cluster: broker.ListenAddrs()[0]}}
		for i := range k.partitions {
			k.partitions[i].committed = -1
		}
		m.keys = append(m.keys, k)
	}
	m.open(t)
	t.Cleanup(func() {
		_ = m.pool.Close(ctx) // For a sequence that failed.
		m.refuse(nil)
	})
	return m
}

func modelExpect(t *rapid.T, doing string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got the error %v, want %v", doing, got, want)
	}
}

func modelEqual[T comparable](t *rapid.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// modelIf returns err, or nil unless it is due.
func modelIf(due bool, err error) error {
	if due {
		return err
	}
	return nil
}

// modelPick favours the first of the choices.
func modelPick[T any](t *rapid.T, what string, choices []T) T {
	if len(choices) == 0 {
		t.Skip("no", what, "yet")
	}
	return choices[rapid.IntRange(0, len(choices)-1).Draw(t, what)]
}

func (m *model) group(k *modelKey) kfake.GroupInfo {
	if info := m.broker.GroupInfo(k.key.Group); info != nil {
		return *info
	}
	return kfake.GroupInfo{}
}

func modelCommit(group kfake.GroupInfo, partition int) int64 {
	if commit, ok := group.Commits[modelTopic][int32(partition)]; ok {
		return commit.Offset
	}
	return -1
}

// check runs after every step.
func (m *model) check(t *rapid.T) {
	states := map[string]pool.State{}
	for _, c := range m.pool.Stats().Consumers {
		states[c.Key.Group] = c.State
	}
	for _, k := range m.keys {
		group := m.group(k)
		var members []string
		for _, member := range group.Members {
			members = append(members, member.MemberID)
		}
		modelEqual(t, "the members of "+k.key.Group, strings.Join(members, " "), k.member)
		for i, p := range k.partitions {
			modelEqual(t, fmt.Sprint("the commit of ", k.key.Group, " on partition ", i), modelCommit(group, i), p.committed)
		}
		var state pool.State
		if k.holder != nil {
			state = pool.Held
		} else if k.member != "" {
			state = pool.Idle
		}
		modelEqual(t, "the state of "+k.key.Group, states[k.key.Group], state)
	}
}

func (m *model) acquire(t *rapid.T) {
	k := modelPick(t, "key", m.keys)
	open := len(slices.DeleteFunc(slices.Clone(m.keys), func(k *modelKey) bool { return k.member == "" }))
	needsRoom := k.member == "" && m.cfg.MaxConsumers > 0 && open == m.cfg.MaxConsumers
	if k.holder != nil || needsRoom && len(m.idle) == 0 {
		_, err := m.pool.TryAcquire(m.ctx, k.key)
		modelEqual(t, "TryAcquire gives ErrInUse", errors.Is(err, pool.ErrInUse), !needsRoom)
		modelEqual(t, "TryAcquire gives ErrFull", errors.Is(err, pool.ErrFull), needsRoom)
		return
	}
	if needsRoom {
		m.closed(m.idle[0])
	}
	l, err := m.pool.Acquire(m.ctx, k.key)
	modelExpect(t, "Acquire", err, nil)
	modelEqual(t, "Reused", l.Reused(), k.member != "")
	k.holder = &modelLease{Lease: l, of: k, lastUse: m.clock.Now()}
	m.leases = slices.Insert(m.leases, 0, k.holder)
	m.unidle(k)
	if k.member != "" {
		return
	}
	claims, err := l.Claims(m.ctx)
	modelExpect(t, "Claims", err, nil)
	modelEqual(t, "claims", len(claims), modelPartitions)
	for i, claim := range claims {
		modelEqual(t, "a new consumer's start", claim.Start(), k.partitions[i].marked)
	}
	k.member = m.group(k).Members[0].MemberID
	m.marked(k)
}

// lease picks a lease that is held three times out of four, if there is one, and otherwise any.
func (m *model) lease(t *rapid.T) *modelLease {
	held := slices.DeleteFunc(slices.Clone(m.leases), func(l *modelLease) bool { return l.of.holder != l })
	if rapid.Bool().Draw(t, "held") || rapid.Bool().Draw(t, "held after all") {
		return modelPick(t, "held lease", held)
	}
	return modelPick(t, "lease", m.leases)
}

func (m *model) release(t *rapid.T) {
	l := m.lease(t)
	if l.Release(); m.use(l) == nil {
		m.released(l.of)
	}
}

func (m *model) evict(t *rapid.T) {
	k := modelPick(t, "key", m.keys)
	wasOpen := k.member != ""
	m.closed(k)
	modelExpect(t, "Evict", m.pool.Evict(m.ctx, k.key), modelIf(wasOpen && k.pending(), lease.ErrCommitPending))
}

func (m *model) advance(t *rapid.T) {
	const tick = time.Nanosecond
	m.clock.Advance(modelPick(t, "time", []time.Duration{
		time.Second, time.Second - tick, tick, modelIdle / 2, modelIdle/2 - tick, modelIdle - tick, modelIdle, 15 * time.Second,
	}))
	modelExpect(t, "waiting for the timers", seam.Of(m.pool).Clock.Flush(m.ctx), nil)
	for _, c := range m.pool.Stats().Consumers {
		if c.State == pool.Idle && !m.clock.Now().Before(c.ReapAt) {
			t.Fatalf("the timer did not reap %s", c.Key.Group)
		}
	}
	m.reap(t)
}

// reap also brings the reference up to the clock.
func (m *model) reap(t *rapid.T) {
	modelExpect(t, "Reap", m.pool.Reap(m.ctx), nil)
	now := m.clock.Now()
	for _, k := range m.keys {
		m.background(k)
		switch {
		case k.holder == nil && k.member != "" && !now.Before(k.reapAt):
			m.closed(k)
		case k.holder != nil && m.cfg.LeaseTimeout > 0 && now.Sub(k.holder.lastUse) >= m.cfg.LeaseTimeout:
			m.released(k)
		}
	}
}

func (m *model) fail(t *rapid.T) {
	m.refuse(modelPick(t, "refused partitions", [][]int32{nil, {0, 1}, {0}, {1}}))
}

func (m *model) refuse(partitions []int32) {
	if len(m.refused) > 0 {
		m.fault.Remove()
	}
	if m.refused = partitions; len(partitions) > 0 {
		m.fault = m.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Partitions: partitions, Count: -1})
	}
}

func (m *model) poll(t *rapid.T) {
	l := m.lease(t)
	for _, limit := range rapid.SliceOfN(rapid.IntRange(1, 3), 1, 5).Draw(t, "limits") {
		if l.of.partitions[0].delivered+l.of.partitions[1].delivered < modelPartitions*modelRecords {
			m.pollOnce(t, l, limit)
		}
	}
}

func (m *model) pollOnce(t *rapid.T, l *modelLease, limit int) {
	b, err := l.Poll(m.ctx, limit)
	if modelExpect(t, "Poll", err, m.use(l)); err != nil {
		return
	}
	p := &l.of.partitions[b.Claim.Partition()]
	modelEqual(t, "the batch's start", b.Start, p.delivered)
	modelEqual(t, "the batch's size is within the limit", len(b.Records) > 0 && len(b.Records) <= limit, true)
	for _, r := range b.Records {
		modelEqual(t, "the record", string(r.Value), kafkatest.Value(b.Claim.Partition(), int(p.delivered)))
		p.delivered++
	}
	modelEqual(t, "the batch's end", b.Next, p.delivered)
	m.batches = slices.Insert(m.batches, 0, modelBatch{b, l, l.rewinds})
}

func (m *model) mark(t *rapid.T) {
	b := modelPick(t, "batch", m.batches)
	want := m.use(b.from)
	if want == nil && b.rewinds != b.from.rewinds {
		want = lease.ErrClaimEnded
	}
	if modelExpect(t, "Mark", b.Mark(), want); want != nil {
		return
	}
	p := &b.from.of.partitions[b.Claim.Partition()]
	for offset := b.Start; offset < b.Next; offset++ {
		p.done[offset] = true
	}
	for p.done[p.marked] {
		p.marked++
	}
	m.marked(b.from.of)
}

func (m *model) markAll(t *rapid.T) {
	l := m.lease(t)
	err := l.MarkAll()
	if modelExpect(t, "MarkAll", err, m.use(l)); err == nil {
		for i, p := range l.of.partitions {
			l.of.partitions[i].marked = p.delivered
		}
		m.marked(l.of)
	}
}

func (m *model) rewind(t *rapid.T) {
	l := m.lease(t)
	err := l.Rewind()
	if modelExpect(t, "Rewind", err, m.use(l)); err == nil {
		l.of.rewind()
		l.rewinds++
	}
}

func (m *model) commit(t *rapid.T) {
	l := m.lease(t)
	want := m.use(l)
	if want == nil {
		m.sent(l.of)
		want = modelIf(l.of.pending(), lease.ErrCommitPending)
	}
	modelExpect(t, "Commit", l.Commit(m.ctx), want)
}

func (m *model) open(t *rapid.T) {
	var err error
	m.pool, err = pool.New(m.cfg)
	modelExpect(t, "New", err, nil)
}

func (m *model) close(t *rapid.T) {
	var want []string
	for _, k := range m.keys {
		m.closed(k)
		var marks []string
		for i, p := range k.partitions {
			if p.pending() {
				marks = append(marks, fmt.Sprintf("partition %d at %d", i, p.marked))
			}
		}
		if len(marks) > 0 {
			want = append(want, fmt.Sprintf("%v for topic %q, group %q: %s (on %s)", lease.ErrCommitPending, modelTopic, k.key.Group, strings.Join(marks, ", "), k.key.Cluster))
		}
	}
	err := m.pool.Close(m.ctx)
	if modelExpect(t, "Close", err, modelIf(len(want) > 0, lease.ErrCommitPending)); err != nil {
		modelEqual(t, "Close's error", err.Error(), strings.Join(want, "\n"))
	}
	_, err = m.pool.Acquire(m.ctx, m.keys[0].key)
	modelExpect(t, "Acquire after Close", err, pool.ErrClosed)
}

// restart closes the pool and makes another, as a new process would.
func (m *model) restart(t *rapid.T) {
	if rapid.Bool().Draw(t, "not yet") {
		return
	}
	m.close(t)
	m.open(t)
	for _, k := range m.keys {
		for i, p := range k.partitions {
			if m.cfg.JournalDir == "" {
				k.partitions[i].marked = max(p.committed, 0)
			}
		}
		k.rewind()
	}
}
