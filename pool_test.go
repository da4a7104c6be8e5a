package klease_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/pool/pooltest"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

// TestTasksShareOneConsumer is klease's story: tasks come and go, the broker refuses commits for a
// while, and still the group does not rebalance and no finished record is read again.
func TestTasksShareOneConsumer(t *testing.T) {
	ctx := t.Context()
	rig := pooltest.New(t, pooltest.Config{Pool: pool.Config{IdleTimeout: time.Minute}})
	rig.Produce(0, "a", "b", "c", "d", "e", "f")

	// The first task opens a consumer, which joins the group. It finishes two records and commits.
	first := rig.Acquire()
	read(t, first, "a", "b")
	must(t, first.MarkAll())
	must(t, first.Commit(ctx))
	first.Release()
	expect(t, "the commit", rig.Committed(0), 2)
	rebalances := rig.Rebalances()

	// The second task gets the same consumer. It finishes two records and starts on a third,
	// and its commit fails.
	rig.Advance(30 * time.Second)
	rig.FailCommits()
	second := rig.Acquire()
	expect(t, "reused", second.Reused(), true)
	read(t, second, "c", "d")
	must(t, second.MarkAll())
	read(t, second, "e")
	expect(t, "the commit is pending", errors.Is(second.Commit(ctx), lease.ErrCommitPending), true)
	second.Release()
	expect(t, "the commit", rig.Committed(0), 2)

	// A released lease is harmless.
	expect(t, "the lease has ended", errors.Is(second.MarkAll(), lease.ErrEnded), true)

	// The third task does not see "c" and "d" again, though the broker's commit is still before them.
	// It does get "e", which nobody finished.
	third := rig.Acquire()
	read(t, third, "e")
	must(t, third.MarkAll())
	third.Release()

	// The broker recovers, and the pool commits while the consumer is idle.
	rig.RestoreCommits()
	rig.Advance(time.Second)
	expect(t, "the commit", rig.Committed(0), 5)
	expect(t, "rebalances", rig.Rebalances(), rebalances)

	// With no more tasks, the consumer leaves its group a minute after the last release. Exactly.
	rig.Advance(59*time.Second - time.Nanosecond)
	expect(t, "members", rig.Members(), 1)
	rig.Advance(time.Nanosecond)
	expect(t, "members", rig.Members(), 0)

	// A later task opens a new one, and goes on from the commit.
	fourth := rig.Acquire()
	defer fourth.Release()
	expect(t, "reused", fourth.Reused(), false)
	read(t, fourth, "f")
}

// TestSegmentsHoldEveryRecordOnce is the story's second half. Leases deliver at least once. The
// builder on top of them stores exactly once, even when a commit is lost for good.
func TestSegmentsHoldEveryRecordOnce(t *testing.T) {
	ctx := t.Context()
	rig := pooltest.New(t, pooltest.Config{})
	rig.Produce(0, "a", "b", "c", "d", "e")
	store, err := segment.OpenDir(t.TempDir())
	must(t, err)
	config := segment.Config{Store: store, Format: parquet.Format{}}

	// A builder publishes three records, and the broker never hears of it.
	rig.FailCommits()
	builder, err := segment.NewBuilder(rig.Pool, config)
	must(t, err)
	first, err := builder.Run(ctx, segment.Assignment{Key: rig.Key, MaxRecords: 3})
	must(t, err)
	expect(t, "the commit is pending", first.CommitPending, true)
	expect(t, "the commit", rig.Committed(0), -1)

	// Its process dies, and another starts with nothing but the folder.
	expect(t, "marks are left", errors.Is(rig.Pool.Close(ctx), lease.ErrCommitPending), true)
	rig.RestoreCommits()
	restarted, err := pool.New(pool.Config{Clock: rig.Clock})
	must(t, err)
	defer func() { must(t, restarted.Close(ctx)) }()
	builder, err = segment.NewBuilder(restarted, config)
	must(t, err)

	// It begins where the files end, not where the commit says.
	second, err := builder.Run(ctx, segment.Assignment{Key: rig.Key, StopAtEnd: true})
	must(t, err)
	expect(t, "the commit", rig.Committed(0), 5)

	var stored string
	for _, info := range slices.Concat(first.Segments, second.Segments) {
		file, err := store.Open(ctx, info.Name)
		must(t, err)
		_, records, err := config.Format.Read(ctx, file)
		must(t, err)
		for record, err := range records {
			must(t, err)
			stored += string(record.Value)
		}
		must(t, file.Close())
	}
	expect(t, "stored", stored, "abcde")
}

// read polls as many records as it wants, and compares their values.
func read(t *testing.T, l *lease.Lease, want ...string) {
	t.Helper()
	var got []string
	for len(got) < len(want) {
		batch, err := l.Poll(t.Context(), len(want)-len(got))
		must(t, err)
		for _, record := range batch.Records {
			got = append(got, string(record.Value))
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("read %q, want %q", got, want)
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }
