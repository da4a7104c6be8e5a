package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/metrics"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/pool/pooltest"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/jsonl"
)

func TestMain(m *testing.M) {
	kafkatest.WaitTogether()
	goleak.VerifyTestMain(m)
}

func register(t *testing.T, pools ...*pool.Pool) *prometheus.Registry {
	t.Helper()
	reg := prometheus.NewPedanticRegistry()
	for _, p := range pools {
		kafkatest.Must(t, metrics.Register(reg, p))
	}
	return reg
}

// series holds values by name and label values, as in "lag_records{tasks,events}".
// A histogram gives a _count and a _sum. Each cluster's series is under a name like
// "lag_records{tasks,events}@127.0.0.1:9092", and the name without that ending has their sum.
type series map[string]float64

func scrape(t *testing.T, reg *prometheus.Registry) series {
	t.Helper()
	families, err := reg.Gather()
	kafkatest.Must(t, err)
	got := series{}
	for _, f := range families {
		name := strings.TrimPrefix(f.GetName(), "klease_")
		for _, m := range f.GetMetric() {
			var labels string
			endings := []string{""}
			for _, l := range m.GetLabel() {
				if l.GetName() == "cluster" {
					endings = append(endings, "@"+l.GetValue())
				} else {
					labels += "," + l.GetValue()
				}
			}
			if labels != "" {
				labels = "{" + labels[1:] + "}"
			}
			for _, ending := range endings {
				if h := m.GetHistogram(); h != nil {
					got[name+"_count"+labels+ending] += float64(h.GetSampleCount())
					got[name+"_sum"+labels+ending] += h.GetSampleSum()
				} else {
					got[name+labels+ending] += m.GetCounter().GetValue() + m.GetGauge().GetValue()
				}
			}
		}
	}
	return got
}

// expect scrapes until it sees want, since a busy machine may take longer to learn the ends than one scrape waits.
func expect(t *testing.T, reg *prometheus.Registry, want series) {
	t.Helper()
	kafkatest.Await(t, func() (err error) {
		got := scrape(t, reg)
		for name, value := range want {
			_, exists := got[name]
			err = errors.Join(err, kafkatest.Want(name+" exists", exists, true), kafkatest.Want(name, got[name], value))
		}
		return err
	})
}

func seconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

func TestMetricsPassPromlint(t *testing.T) {
	t.Parallel()
	rig := pooltest.New(t, pooltest.Config{})
	rig.Acquire().Release()
	problems, err := testutil.GatherAndLint(register(t, rig.Pool))
	kafkatest.Must(t, err)
	for _, p := range problems {
		t.Errorf("%s: %s", p.Metric, p.Text)
	}
}

func TestReopeningKeysCountsRightAndAddsNoSeries(t *testing.T) {
	t.Parallel()
	rig := pooltest.New(t, pooltest.Config{})
	reg := register(t, rig.Pool)
	count := func() int {
		n, err := testutil.GatherAndCount(reg)
		kafkatest.Must(t, err)
		return n
	}
	rig.Acquire().Release() // The cluster's series begin with its first consumer.
	rig.Advance(time.Minute)
	before := count()
	for range 50 {
		for _, group := range []string{"a", "b", "a"} {
			l, err := rig.Pool.Acquire(t.Context(), pool.Key{Topic: rig.Key.Topic, Group: group, Cluster: rig.Key.Cluster})
			kafkatest.Must(t, err)
			kafkatest.Claims(t, l, 1)
			l.Release()
		}
		kafkatest.Equal(t, "series with two consumers", count(), before+4)
		rig.Advance(time.Minute)
		kafkatest.Equal(t, "series with none", count(), before)
	}
	expect(t, reg, series{
		"acquires_total{new}": 101, "acquires_total{reused}": 50, "acquire_wait_seconds_count": 151,
		"consumers_closed_total{reaped}": 101, "rebalances_total": 101, "consumers{idle}": 0,
	})
}

func TestPoolsOnOneRegistryAreAddedUpOnce(t *testing.T) {
	t.Parallel()
	a, b := pooltest.New(t, pooltest.Config{}), pooltest.New(t, pooltest.Config{})
	shared, own := register(t, a.Pool, b.Pool, a.Pool), register(t, a.Pool, a.Pool)
	a.Produce(0, "1")
	b.Produce(0, "1", "2")
	a.Acquire().Release()
	b.Acquire().Release()

	expect(t, shared, series{"acquires_total{new}": 2, "acquire_wait_seconds_count": 2, "consumers{idle}": 2, "lag_records{tasks,events}": 3})
	expect(t, own, series{"acquires_total{new}": 1, "acquire_wait_seconds_count": 1, "consumers{idle}": 1, "lag_records{tasks,events}": 1})
}

func TestALabelTellsPoolsApart(t *testing.T) {
	t.Parallel()
	a, b := pooltest.New(t, pooltest.Config{}), pooltest.New(t, pooltest.Config{})
	reg := register(t)
	for _, name := range []string{"a", "b", "a"} {
		p := map[string]*pool.Pool{"a": a.Pool, "b": b.Pool}[name]
		kafkatest.Must(t, metrics.Register(prometheus.WrapRegistererWith(prometheus.Labels{"pool": name}, reg), p))
	}
	a.Acquire().Release()
	expect(t, reg, series{"acquire_wait_seconds_count{a}": 1, "acquire_wait_seconds_count{b}": 0, "consumers{a,idle}": 1, "consumers{b,idle}": 0})
}

func TestAFailedRegistrationLeavesThePoolUnmeasured(t *testing.T) {
	t.Parallel()
	rig, reg := pooltest.New(t, pooltest.Config{}), register(t)
	reg.MustRegister(prometheus.NewGauge(prometheus.GaugeOpts{Name: "klease_consumers"}))
	kafkatest.Says(t, metrics.Register(reg, rig.Pool), "klease_consumers")
	kafkatest.Says(t, metrics.Register(nil, rig.Pool), "needs a registry")
	kafkatest.Says(t, metrics.Register(reg, nil), "a pool")
	kafkatest.Equal(t, "measures are taken", seam.Of(rig.Pool).Events.Observed(), false)
}

func TestAcquiresAndClosesAreCountedByCause(t *testing.T) {
	t.Parallel()
	rig := pooltest.New(t, pooltest.Config{Pool: pool.Config{MaxConsumers: 1, LeaseTimeout: time.Second}})
	reg, ctx := register(t, rig.Pool), kafkatest.Context(t)
	rig.Acquire()
	for range 2 {
		_, err := rig.Pool.TryAcquire(ctx, rig.Key)
		kafkatest.Is(t, err, pool.ErrInUse)
	}
	for range 3 {
		_, err := rig.Pool.Acquire(ctx, pool.Key{})
		kafkatest.Says(t, err, "topic")
	}
	waiting, cancel := context.WithCancel(ctx)
	var waiter sync.WaitGroup
	waiter.Go(func() { _, _ = rig.Pool.Acquire(waiting, rig.Key) })
	expect(t, reg, series{"acquires_waiting": 1, "consumers{held}": 1, "oldest_lease_timestamp_seconds": seconds(rig.Clock.Now())})
	cancel()
	waiter.Wait()
	expect(t, reg, series{"acquires_waiting": 0, "acquires_total{busy}": 2, "acquires_total{failed}": 3, "acquires_total{cancelled}": 1})

	rig.Advance(time.Second)
	expect(t, reg, series{"lease_timeouts_total": 1, "consumers{held}": 0, "consumers{idle}": 1, "oldest_lease_timestamp_seconds": 0})
	other := rig.Key
	other.Group = "other"
	_, err := rig.Pool.Acquire(ctx, other)
	kafkatest.Must(t, err)
	expect(t, reg, series{"consumers_closed_total{displaced}": 1, "consumers_closed_total{evicted}": 0})
	kafkatest.Must(t, rig.Pool.Evict(ctx, other))
	expect(t, reg, series{"consumers_closed_total{evicted}": 1, "consumers_closed_total{shutdown}": 0})
	rig.Acquire()
	kafkatest.Must(t, rig.Pool.Close(ctx))
	expect(t, reg, series{"consumers_closed_total{shutdown}": 1, "consumers_closed_total{broken}": 0})
}

func TestAPendingCommitShowsUntilItSucceeds(t *testing.T) {
	t.Parallel()
	rig := pooltest.New(t, pooltest.Config{})
	reg := register(t, rig.Pool)
	rig.Produce(0, "a")
	rig.FailCommits()
	l := rig.Acquire()
	kafkatest.Read(t, l, 1)
	kafkatest.Must(t, l.MarkAll())
	marked := seconds(rig.Clock.Now())
	kafkatest.Is(t, l.Commit(t.Context()), lease.ErrCommitPending)
	l.Release()
	rig.Advance(time.Second)
	expect(t, reg, series{"commits_total{failed}": 2, "commits_total{ok}": 0, "oldest_pending_commit_timestamp_seconds": marked})

	rig.RestoreCommits()
	rig.Advance(15 * time.Second)
	expect(t, reg, series{"commits_total{failed}": 2, "commits_total{ok}": 1, "oldest_pending_commit_timestamp_seconds": 0})
}

func TestLagStaysTrueWhileAConsumerIsStuckOrIdle(t *testing.T) {
	t.Parallel()
	rig := pooltest.New(t, pooltest.Config{Partitions: 2})
	reg := register(t, rig.Pool)
	rig.Produce(0, "a", "b")
	l := rig.Acquire()
	kafkatest.Read(t, l, 2)
	expect(t, reg, series{"lag_records{tasks,events}": 2})
	kafkatest.Must(t, l.MarkAll())
	expect(t, reg, series{"lag_records{tasks,events}": 0})

	rig.Produce(1, "c", "d", "e")
	expect(t, reg, series{"lag_records{tasks,events}": 3})
	l.Release()
	rig.Produce(0, "f")
	expect(t, reg, series{"lag_records{tasks,events}": 4})
}

func TestScrapesAnswerWhileKafkaIsAwayAndShareTheirRequests(t *testing.T) {
	t.Parallel()
	topic, p := kafkatest.StartFake(t).NewTopic(1), kafkatest.NewProcess(t)
	reg := register(t, p.Pool)
	topic.Produce(3, 0)
	kafkatest.Claims(t, p.Lease(topic.Key), 1)
	lag := fmt.Sprintf("lag_records{%s,%s}", topic.Key.Group, topic.Key.Topic)
	expect(t, reg, series{lag: 3})

	p.Wire.Silence()
	before := p.Wire.Count(kmsg.ListOffsets)
	var scrapes sync.WaitGroup
	for range 20 {
		scrapes.Go(func() { _, _ = reg.Gather() })
	}
	kafkatest.Equal(t, "the last lag known", scrape(t, reg)[lag], 3)
	scrapes.Wait()
	if asked := p.Wire.Count(kmsg.ListOffsets) - before; asked > 3 {
		t.Errorf("21 scrapes at once made %d requests", asked)
	}
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	_ = p.Close(gone) // Do not wait for the broker.
}

func TestDelayIsMeasuredOncePerBatchOnItsOldestRecord(t *testing.T) {
	t.Parallel()
	rig := pooltest.New(t, pooltest.Config{})
	rig.Clock.Advance(rig.Clock.Now().Truncate(time.Second).Add(time.Second).Sub(rig.Clock.Now())) // Timestamps are in milliseconds.
	reg := register(t, rig.Pool)
	aged := func(d time.Duration) *kgo.Record { return &kgo.Record{Timestamp: rig.Clock.Now().Add(-d)} }
	rig.ProduceRecords(aged(time.Hour), aged(time.Minute), aged(time.Second), aged(0))
	l := rig.Acquire()
	defer l.Release()
	kafkatest.Equal(t, "batches", len(kafkatest.Read(t, l, 4)), 1)
	rig.ProduceRecords(aged(2 * time.Second))
	kafkatest.Read(t, l, 1)

	expect(t, reg, series{
		"receive_delay_seconds_count{catching_up}": 1, "receive_delay_seconds_sum{catching_up}": 3600,
		"receive_delay_seconds_count{running}": 1, "receive_delay_seconds_sum{running}": 2, "fetch_errors_total": 0,
	})
	got := scrape(t, reg)
	for _, name := range []string{"fetches_total", "fetch_size_bytes_count", "fetch_size_bytes_sum", "fetch_wait_seconds_count"} {
		if got[name] < 2 {
			t.Errorf("%s is %v after two fetches", name, got[name])
		}
	}
}

func TestAGapShowsAsAStallOrAsSkippedOffsets(t *testing.T) {
	t.Parallel()
	topic := kafkatest.Start(t).NewTopic(1)
	topic.Produce(100, 0)
	topic.SetCommit(0, 20)
	topic.DeleteBelow(0, 60)
	stalled := fmt.Sprintf("stalled_partitions{%s,%s}", topic.Key.Group, topic.Key.Topic)

	strict := kafkatest.NewProcess(t)
	_, err := strict.Lease(topic.Key).Poll(kafkatest.Context(t), 0)
	kafkatest.Says(t, err, "out of range")
	reg := register(t, strict.Pool)
	expect(t, reg, series{stalled: 1, "skipped_offsets_total": 0})
	kafkatest.Equal(t, "the fetch error is counted", scrape(t, reg)["fetch_errors_total"] > 0, true)
	kafkatest.Must(t, strict.Close(t.Context()))

	lenient := kafkatest.NewProcessWith(t, pool.Config{}, pool.ConsumerConfig{SkipGaps: true})
	kafkatest.NextOffset(t, lenient.Lease(topic.Key))
	expect(t, register(t, lenient.Pool), series{stalled: 0, "skipped_offsets_total": 40})
}

func TestDamagedJournalFilesAreReported(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	rig := pooltest.New(t, pooltest.Config{Pool: pool.Config{JournalDir: dir}})
	rig.Produce(0, "a")
	rig.FailCommits()
	l := rig.Acquire()
	kafkatest.Read(t, l, 1)
	kafkatest.Must(t, l.MarkAll())
	kafkatest.Is(t, rig.Pool.Close(t.Context()), lease.ErrCommitPending)
	files, err := filepath.Glob(filepath.Join(dir, "*", "0"))
	kafkatest.Must(t, errors.Join(err, kafkatest.Want("entries", len(files), 1)))
	kafkatest.Must(t, os.Truncate(files[0], 0))

	next := pooltest.New(t, pooltest.Config{Pool: pool.Config{JournalDir: dir}})
	expect(t, register(t, next.Pool), series{
		"journal_damaged_files{truncated}": 1, "journal_damaged_files{corrupt}": 0, "journal_damaged_files{newer}": 0,
	})
}

func TestRecordsShowAsUnpublishedUntilTheirSegmentIsStored(t *testing.T) {
	t.Parallel()
	rig := pooltest.New(t, pooltest.Config{})
	reg := register(t, rig.Pool)
	store, err := segment.OpenDir(t.TempDir())
	kafkatest.Must(t, err)
	builder, err := segment.NewBuilder(rig.Pool, segment.Config{Store: store, Format: jsonl.Format{}, MaxRows: 2})
	kafkatest.Must(t, err)
	rig.Produce(0, "a", "b", "c", "d", "e")
	stop, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		_, err := builder.Run(t.Context(), segment.Assignment{Key: rig.Key, Stop: stop})
		ended <- err
	}()
	expect(t, reg, series{
		"rows_read_total": 5, "rows_published_total": 4, "segments_published_total": 2,
		"oldest_unpublished_record_timestamp_seconds": seconds(rig.Clock.Now()),
	})

	close(stop)
	kafkatest.Must(t, <-ended)
	expect(t, reg, series{
		"rows_published_total": 5, "segments_published_total": 3, "publish_duration_seconds_count": 3,
		"oldest_unpublished_record_timestamp_seconds": 0, "publish_conflicts_total": 0, "store_errors_total": 0,
	})
}

func TestEventsThatOtherPackagesCountKeepTheirNames(t *testing.T) {
	t.Parallel()
	rig := pooltest.New(t, pooltest.Config{})
	for i, event := range []events.Event{events.PublishConflict, events.StoreFailed, events.Retried, events.DeadLettered, events.ClosedBroken} {
		seam.Of(rig.Pool).Events.Add(event, int64(i+1))
	}
	expect(t, register(t, rig.Pool), series{
		"publish_conflicts_total": 1, "store_errors_total": 2, "retries_total": 3, "dead_letters_total": 4, "consumers_closed_total{broken}": 5,
	})
}

func TestPoolAndLeaseLinkNoPrometheusParquetAWSOrKfake(t *testing.T) {
	t.Parallel()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../pool", "../lease").Output()
	kafkatest.Must(t, err)
	kafkatest.Equal(t, "franz-go is listed", strings.Contains(string(out), "franz-go/pkg/kgo\n"), true)
	for dep := range strings.FieldsSeq(string(out)) {
		for _, heavy := range []string{"prometheus", "parquet", "/aws/", "kfake"} {
			if strings.Contains(dep, heavy) {
				t.Errorf("pool or lease links %s", dep)
			}
		}
	}
}

func TestOneKeysConsumersAreToldApartAndStillAddUp(t *testing.T) {
	t.Parallel()
	rig := pooltest.New(t, pooltest.Config{Partitions: 5})
	rig.Produce(0, "a", "b")
	rig.Produce(3, "a", "b", "c")
	for _, ids := range [][]int32{{4, 0, 1, 2}, {3}} {
		l, err := rig.Pool.Acquire(t.Context(), rig.Key, pool.Partitions(ids...))
		kafkatest.Must(t, err)
		kafkatest.Claims(t, l, len(ids))
		l.Release()
	}
	expect(t, register(t, rig.Pool), series{
		"lag_records{tasks,events}": 5, "chosen_lag_records{tasks,0-2,4,events}": 2, "chosen_lag_records{tasks,3,events}": 3,
		"chosen_stalled_partitions{tasks,3,events}": 0,
	})
}
