package iceberg

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/warehouse"
	"github.com/klease-io/klease/internal/storage/tally"
	"github.com/klease-io/klease/internal/testing/icetest"
	"github.com/klease-io/klease/segment"
)

func TestS3KeepsTheRulesOfASink(t *testing.T) { checkRules(t, inBucket(t)) }

func TestACatalogKeepsTheRulesOfASink(t *testing.T) {
	t.Parallel()
	checkRules(t, inNamespace(icetest.NewNamespace(t)))
}

func wantConflict(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, segment.ErrConflict) {
		t.Errorf("got %v, want ErrConflict", err)
	}
}

func TestALostCommitIsNotReplayedWhateverTheTableSaysOfRetries(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, cfg Config) {
		rival := must(New(cfg))
		setProperties(t, rival, map[string]string{"commit.retry.num-retries": "10"})
		loser := atFirstCommit(cfg, func(do func() error) error {
			mustPublish(t, rival, 0, 0, 3)
			return do()
		})
		wantConflict(t, publishRecords(t.Context(), loser, numbered(0, 0, 5)))
		wantOffsets(t, rival, 3)
		if files := pathsIn(t, load(t, rival, orders.Topic), "data/"); len(files) != 1 {
			t.Errorf("the loser has left its file among %q", files)
		}
	})
}

func TestALoserWhosePartitionHasNotMovedTriesAgain(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, cfg Config) {
		rival := must(New(cfg))
		mustPublish(t, rival, 1, 0, 1)
		mustPublish(t, atFirstCommit(cfg, func(do func() error) error {
			mustPublish(t, rival, 1, 1, 3)
			return do()
		}), 0, 0, 5)
		wantOffsets(t, rival, 5, 3)
	})
}

func TestASegmentWithNoRowsFencesAndIsFenced(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, cfg Config) {
		rival := must(New(cfg))
		mustPublish(t, rival, 0, 0, 2)
		empty := atFirstCommit(cfg, func(do func() error) error {
			mustPublish(t, rival, 0, 2, 4)
			return do()
		})
		wantConflict(t, empty.Publish(t.Context(), infoOf(0, 2, 9, nil), all(nil)))

		full := atFirstCommit(cfg, func(do func() error) error {
			return errors.Join(rival.Publish(t.Context(), infoOf(0, 4, 9, nil), all(nil)), do())
		})
		wantConflict(t, publishRecords(t.Context(), full, numbered(0, 4, 6)))
		if last, _, err := rival.Last(t.Context(), orders, 0); last.End != 9 {
			t.Errorf("the chain ends at %d (%v), want 9", last.End, err)
		}
	})
}

func TestACommitThatLandedAndWasSentAgainIsNoConflict(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, cfg Config) {
		rival := must(New(cfg))
		mustPublish(t, rival, 0, 0, 2)
		mustPublish(t, atFirstCommit(cfg, func(do func() error) error {
			if err := do(); err != nil {
				return err
			}
			mustPublish(t, rival, 0, 5, 6)
			return do()
		}), 0, 2, 5)
		wantOffsets(t, rival, 6)
	})
}

func TestFilesOfACommitThatLandedUnseenAndHasExpiredAreNotDeleted(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, cfg Config) {
		rival := must(New(cfg))
		setProperties(t, rival, forgetful)
		s := atFirstCommit(cfg, func(do func() error) error {
			if err := do(); err != nil {
				return err
			}
			for start := range int64(6) {
				mustPublish(t, rival, 0, 2+start, 3+start)
			}
			return errLost
		})
		if err := publishRecords(t.Context(), s, numbered(0, 0, 2)); errors.Is(err, segment.ErrConflict) {
			t.Errorf("got %v, which says that the segment is not stored", err)
		}
		wantOffsets(t, rival, 8)
	})
}

func TestWritersOfOneTableAllGetThrough(t *testing.T) {
	t.Parallel()
	everywhere(t, func(t *testing.T, cfg Config) {
		var writers sync.WaitGroup
		for partition := range int32(4) {
			writers.Go(func() {
				s := must(New(cfg))
				for start := range int64(6) {
					if err := publishRecords(t.Context(), s, numbered(partition, start, start+1)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		writers.Wait()
		wantOffsets(t, must(New(cfg)), 6, 6, 6, 6)
	})
}

func TestAWriterThatSleptUntilItsVersionWasDeletedHasNotCommitted(t *testing.T) {
	t.Parallel()
	cfg := inMemory(t)
	rival := must(New(cfg))
	setProperties(t, rival, forgetful)
	mustPublish(t, atFirstCommit(cfg, func(do func() error) error {
		for start := range int64(5) {
			mustPublish(t, rival, 1, start, start+1)
		}
		if err := do(); err != nil {
			t.Errorf("the version's name was not free, so this tests nothing: %v", err)
		}
		return nil
	}), 0, 0, 3)
	wantOffsets(t, rival, 3, 5)
}

// wantHint checks that the version hint names the table's newest version. It mends nothing.
func wantHint(tb testing.TB, cfg Config) {
	tb.Helper()
	t := must((&warehouse.Catalog{Store: cfg.Store.(warehouse.Store), ReadOnly: true}).Load(tb.Context(), orders.Topic))
	hint, err := t.Files.Read(tb.Context(), t.Location+"/metadata/version-hint.text")
	if newest := path.Base(t.File); "v"+string(hint)+".metadata.json" != newest {
		tb.Errorf("the hint is %q (%v), and the table is %s", hint, err, newest)
	}
}

func TestAHintThatAKilledWriterLeftBehindIsMendedWithNothingToWrite(t *testing.T) {
	t.Parallel()
	cfg, killed := inMemory(t), false
	mustPublish(t, must(New(cfg)), 0, 0, 2)
	_ = publishRecords(t.Context(), intercepted(cfg, func(call, _ string, do func() error) error {
		if killed = killed || call == "replace"; killed {
			return errLost
		}
		return do()
	}), numbered(0, 2, 4))
	if last, _, err := must(New(cfg)).Last(t.Context(), orders, 0); last.End != 4 {
		t.Fatalf("the chain ends at %d (%v), want 4", last.End, err)
	}
	wantHint(t, cfg)
}

func TestAHintThatIsWrittenLateIsMendedByItsWriter(t *testing.T) {
	t.Parallel()
	cfg, slept := inMemory(t), false
	rival := must(New(cfg))
	mustPublish(t, rival, 1, 0, 1)
	mustPublish(t, intercepted(cfg, func(call, _ string, do func() error) error {
		if call == "replace" && !slept {
			slept = true
			mustPublish(t, rival, 1, 1, 2)
		}
		return do()
	}), 0, 0, 2)
	wantHint(t, cfg)
}

func TestACommitReturnsBesideARivalThatIsAlwaysAheadOfItsHint(t *testing.T) {
	t.Parallel()
	cfg, end := inMemory(t), int64(1)
	rival := must(New(cfg))
	mustPublish(t, rival, 1, 0, end)
	mustPublish(t, intercepted(cfg, func(call, _ string, do func() error) error {
		if call == "replace" && end < 20 {
			mustPublish(t, rival, 1, end, end+1)
			end++
		}
		return do()
	}), 0, 0, 1)
	if end > 5 {
		t.Errorf("it wrote the hint %d times", end-1)
	}
}

func TestAWriterThatSleptWhileTheFolderWasRemovedDoesNotBuryTheNewTable(t *testing.T) {
	t.Parallel()
	cfg, dir := inFolder(t)
	publishEach(t, must(New(cfg)), 0, 4)
	sleeper := atFirstCommit(cfg, func(do func() error) error {
		if err := os.RemoveAll(filepath.Join(dir, orders.Topic)); err != nil {
			return err
		}
		mustPublish(t, must(New(cfg)), 0, 0, 3)
		return do()
	})
	wantRefusal(t, publishRecords(t.Context(), sleeper, numbered(0, 4, 5)), "dropped or replaced")
	wantOffsets(t, must(New(cfg)), 3)
}

func TestACatalogThatIsAwayAtACommitIsWaitedForAndNoFileIsWrittenAgain(t *testing.T) {
	t.Parallel()
	cfg, failures, reported := inNewNamespace(t), 0, 0
	s := intercepted(cfg, func(call, _ string, do func() error) error {
		if call != "commit" {
			return do()
		}
		if failures++; failures%4 == 3 { // This one lands, and its answer is lost.
			_ = do()
		} else if failures%4 == 0 {
			return do()
		}
		return meta.ErrAway
	})
	queue := tally.QueueOf(t.Context())
	queue.Away = func(error) { reported++ }
	if err := publishRecords(tally.WithQueue(t.Context(), queue), s, numbered(0, 0, 2)); err != nil || reported != 3 {
		t.Fatalf("got %v, after %d reports", err, reported)
	}
	mustPublish(t, s, 0, 2, 4)
	if done := must(s.Compact(t.Context(), orders.Topic)); done.Merged != 2 {
		t.Errorf("compaction did %+v", done)
	}
	wantOffsets(t, s, 4)
	if paths := unreached(t, load(t, s, orders.Topic)); len(paths) > 0 {
		t.Errorf("it has left %q", paths)
	}
}

func TestAStoreThatLetsAFileBeCreatedTwiceIsRefused(t *testing.T) {
	t.Parallel()
	cfg := inMemory(t)
	err := intercepted(cfg, func(call, name string, do func() error) error {
		if call == "create" {
			_ = cfg.Store.(warehouse.Store).Delete(t.Context(), name)
		}
		return do()
	}).Prepare(t.Context(), orders)
	if err == nil || !strings.Contains(err.Error(), "cannot keep rival writers apart") {
		t.Errorf("got %v", err)
	}
}
