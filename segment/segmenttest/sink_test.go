package segmenttest_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/internal/formattest"
	"github.com/klease-io/klease/segment/jsonl"
	"github.com/klease-io/klease/segment/parquet"
	"github.com/klease-io/klease/segment/segmenttest"
)

func ExampleCheckSinkRows() {
	sink := newMemorySink(sound)
	fmt.Println(segmenttest.CheckSinkRows(context.Background(), sink, segmenttest.Rows{
		Fill: func(r *kgo.Record, id string) { r.Value = []byte("order " + id) },
		Read: sink.values, // In a database: SELECT value FROM orders WHERE topic = $1 AND partition = $2
	}))
	// Output: <nil>
}

const (
	takesOverlap      flaw = "takes an overlap"
	takesGap          flaw = "takes a gap"
	takesSameStart    flaw = "takes the last segment's start"
	takesRepeat       flaw = "says nil to the last segment again"
	ownConflict       flaw = "has its own error for a conflict"
	looksOnlyFirst    flaw = "looks at the end only before the records"
	racyWhenEmpty     flaw = "has no lock for an empty chain"
	wantsZero         flaw = "begins only at 0"
	forgetsInfo       flaw = "stores rows and no Info"
	infoFirst         flaw = "stores the Info before the rows"
	infoAfterError    flaw = "stores the Info though the records failed"
	swallowsError     flaw = "takes an error for the records' end"
	skipsEmpty        flaw = "stores no Info without rows"
	stopsEarly        flaw = "reads only 1,000 records"
	rowsAfterError    flaw = "keeps rows though the records failed"
	uniqueLeftovers   flaw = "keeps rows though the records failed, under a unique key"
	rowsAfterConflict flaw = "keeps rows after a conflict"
	rowsAfterRace     flaw = "keeps the rows of a race's losers"
	rowsAfterCancel   flaw = "keeps rows when cancelled"
	rowsFirst         flaw = "shows rows early, and takes them back after a failure"
	losesRow          flaw = "loses a row"
	repeatsRow        flaw = "repeats a row"
	keepsRecord       flaw = "keeps the record"
	keepsValue        flaw = "keeps the value"
	keepsKey          flaw = "keeps part of the key"
	keepsHeaders      flaw = "keeps the headers"
	keepsBatch        flaw = "keeps values until it has 16"
	keepsPrevious     flaw = "keeps one value until it has the next"
	dropsEpoch        flaw = "drops LeaderEpoch"
	dropsSkipped      flaw = "drops SkippedBefore"
	roundsOffsets     flaw = "keeps offsets as float64"
	mixesPartitions   flaw = "mixes partitions"
	joinsNames        flaw = "joins topic and partition"
	keyedByID         flaw = "finds a chain by TopicID"
	emptyOnError      flaw = "says that a chain is empty when cancelled"
	nilOnCancel       flaw = "says nil when cancelled"
	changingID        flaw = "makes a new ID each time"
	prepareWipes      flaw = "empties the topic in Prepare"
	listsFromStart    flaw = "lists from the first start at or after an offset"

	// These are within the rules.
	readsTwice    flaw = "goes over the records twice"
	saysTryAgain  flaw = "answers a race with another error"
	neverCancels  flaw = "never looks at the context"
	storesAndErrs flaw = "stores when cancelled, and gives the error"
)

// A memorySink is correct but for its flaw. It has all the optional methods.
type memorySink struct {
	flaw flaw

	mu     sync.Mutex
	chains map[string][]segment.Info
	rows   map[string][]*kgo.Record
}

func newMemorySink(f flaw) *memorySink {
	return &memorySink{flaw: f, chains: map[string][]segment.Info{}, rows: map[string][]*kgo.Record{}}
}

func (s *memorySink) key(src segment.Source, partition int32) string {
	switch s.flaw {
	case mixesPartitions:
		return src.Topic
	case joinsNames:
		return fmt.Sprintf("%s%d", src.Topic, partition)
	case keyedByID:
		return fmt.Sprint(src, partition)
	}
	return fmt.Sprint(src.Topic, "/", partition)
}

func (s *memorySink) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *memorySink) Last(ctx context.Context, src segment.Source, partition int32) (segment.Info, bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	chain := s.chains[s.key(src, partition)]
	if len(chain) == 0 || s.flaw == emptyOnError && ctx.Err() != nil {
		return segment.Info{}, false, nil
	}
	last := chain[len(chain)-1]
	switch s.flaw {
	case dropsEpoch:
		last.LeaderEpoch = 0
	case dropsSkipped:
		last.SkippedBefore = nil
	case roundsOffsets:
		last.End = int64(float64(last.End))
	}
	return last, true, nil
}

func (s *memorySink) fits(chain []segment.Info, info segment.Info) bool {
	if len(chain) == 0 {
		return s.flaw != wantsZero || info.Start == 0
	}
	last := chain[len(chain)-1]
	return info.Start == last.End ||
		s.flaw == takesOverlap && info.Start < last.End && info.Start > last.Start ||
		s.flaw == takesGap && info.Start > last.End ||
		s.flaw == takesSameStart && info.Start == last.Start
}

func (s *memorySink) collect(key string, all records) (rows []*kgo.Record, _ error) {
	copied := 0
	copyValues := func(upTo int) {
		for ; copied < upTo; copied++ {
			rows[copied].Value = bytes.Clone(rows[copied].Value)
		}
	}
	for r, err := range all {
		if err != nil {
			return rows, err
		}
		row := &kgo.Record{Offset: r.Offset, Value: r.Value}
		switch s.flaw {
		case keepsRecord:
			row = r
		case keepsKey:
			row.Key = r.Key[3:]
		case keepsHeaders:
			row.Headers = r.Headers
		}
		rows = append(rows, row)
		switch {
		case s.flaw == keepsPrevious:
			copyValues(len(rows) - 1)
		case s.flaw != keepsValue && (s.flaw != keepsBatch || len(rows)%16 == 0):
			copyValues(len(rows))
		}
		if s.flaw == rowsFirst {
			s.locked(func() { s.rows[key] = append(s.rows[key], row) })
			defer s.locked(func() { s.rows[key] = slices.DeleteFunc(s.rows[key], func(r *kgo.Record) bool { return r == row }) })
		}
		if s.flaw == stopsEarly && len(rows) == 1_000 {
			break
		}
	}
	copyValues(len(rows))
	return rows, nil
}

func (s *memorySink) Publish(ctx context.Context, info segment.Info, all records) error {
	key := s.key(info.Source(), info.Partition)
	var before []segment.Info
	s.locked(func() {
		if before = s.chains[key]; s.flaw == infoFirst && s.fits(before, info) {
			s.chains[key] = append(before, info)
		}
	})
	if s.flaw == readsTwice {
		_, _ = s.collect(key, all)
	}
	rows, err := s.collect(key, all)
	if s.flaw == swallowsError {
		err = nil
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	chain := s.chains[key]
	if s.flaw == looksOnlyFirst || s.flaw == infoFirst || s.flaw == racyWhenEmpty && len(before) == 0 {
		chain = before
	}
	keepRowsIf := func(flaws ...flaw) {
		if slices.Contains(flaws, s.flaw) {
			s.rows[key] = append(s.rows[key], rows...)
		}
	}
	raced := len(chain) != len(before)
	switch fits := s.fits(chain, info); {
	case err != nil:
		keepRowsIf(rowsAfterError, uniqueLeftovers)
		if s.flaw == infoAfterError {
			s.chains[key] = append(chain, info)
		}
		return err
	case ctx.Err() != nil && s.flaw == nilOnCancel:
		return nil
	case ctx.Err() != nil && s.flaw != neverCancels && s.flaw != storesAndErrs:
		keepRowsIf(rowsAfterCancel)
		return ctx.Err()
	case !fits && s.flaw == takesRepeat && info.End == chain[len(chain)-1].End:
		return nil
	case !fits && (s.flaw == ownConflict || s.flaw == saysTryAgain && raced):
		return errors.New("could not serialize access\nTry again.")
	case !fits:
		keepRowsIf(rowsAfterConflict)
		if raced {
			keepRowsIf(rowsAfterRace)
		}
		return fmt.Errorf("memory: %w", segment.ErrConflict)
	case s.flaw == uniqueLeftovers && len(s.rows[key]) > 0 && s.rows[key][len(s.rows[key])-1].Offset >= info.Start:
		return errors.New("duplicate key")
	case s.flaw == skipsEmpty && len(rows) == 0:
		return nil
	case s.flaw == losesRow && len(rows) > 1_000:
		rows = slices.Delete(rows, 1_000, 1_001)
	case s.flaw == repeatsRow && len(rows) > 1_000:
		rows = append(rows, rows[1_000])
	}
	s.rows[key] = append(s.rows[key], rows...)
	if s.flaw != forgetsInfo {
		s.chains[key] = append(chain, info)
	}
	if s.flaw == storesAndErrs {
		return ctx.Err()
	}
	return nil
}

func (s *memorySink) ID(context.Context) (string, error) {
	if s.flaw == changingID {
		return rand.Text(), nil
	}
	return "memory", nil
}

func (s *memorySink) Prepare(_ context.Context, src segment.Source) error {
	if s.flaw == prepareWipes {
		s.locked(func() { delete(s.chains, s.key(src, 0)) })
	}
	return nil
}

func (s *memorySink) Segments(_ context.Context, src segment.Source, partition int32, from int64) iter.Seq2[segment.Info, error] {
	s.mu.Lock()
	defer s.mu.Unlock()
	chain := s.chains[s.key(src, partition)]
	return func(yield func(segment.Info, error) bool) {
		for _, info := range chain {
			if info.End > from && (s.flaw != listsFromStart || info.Start >= from) && !yield(info, nil) {
				return
			}
		}
	}
}

func (s *memorySink) values(_ context.Context, src segment.Source, partition int32) (values []string, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.rows[s.key(src, partition)] {
		values = append(values, string(r.Value))
	}
	return values, nil
}

// checkMemorySink runs on synctest's clock, where a race's rivals always arrive before the wait for them is over.
func checkMemorySink(t *testing.T, f flaw, withRows bool) (err error) {
	synctest.Test(t, func(t *testing.T) {
		if sink := newMemorySink(f); withRows {
			err = segmenttest.CheckSinkRows(t.Context(), sink, segmenttest.Rows{Read: sink.values})
		} else {
			err = segmenttest.CheckSink(t.Context(), sink)
		}
	})
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			if !strings.HasPrefix(line, "segmenttest: broken rule") {
				t.Errorf("this line names no rule: %s", line)
			}
		}
		t.Log(err)
	}
	return err
}

// captureLog returns what is logged until the test ends.
func captureLog(t *testing.T) *strings.Builder {
	logged, before := new(strings.Builder), slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(logged, nil)))
	t.Cleanup(func() { slog.SetDefault(before) })
	return logged
}

const (
	ruleStored    = "a published segment is stored with its Info"
	ruleConflict  = "gives ErrConflict and stores nothing"
	ruleTogether  = "rows and their Info appear together"
	ruleFailed    = "records that end in an error store nothing"
	ruleCancelled = "a cancelled call stores all or nothing"
	ruleBorrows   = "no record is kept past its turn"
)

func TestFlawedSinkFailsWithNoWayToReadItsRows(t *testing.T) {
	captureLog(t)
	for flaw, rule := range map[flaw]string{
		takesOverlap:    ruleConflict + `": an overlap`,
		takesGap:        ruleConflict + `": a gap`,
		takesSameStart:  ruleConflict + `": a longer segment`,
		takesRepeat:     ruleConflict + `": the last segment again`,
		ownConflict:     ruleConflict,
		looksOnlyFirst:  "race for a chain's end, one wins",
		racyWhenEmpty:   "race to begin a chain, one wins",
		wantsZero:       "an empty chain takes any Start",
		forgetsInfo:     ruleStored,
		stopsEarly:      ruleStored,
		infoFirst:       ruleTogether,
		infoAfterError:  ruleFailed,
		swallowsError:   ruleFailed,
		uniqueLeftovers: ruleFailed,
		skipsEmpty:      "a segment may have no rows",
		keepsRecord:     ruleBorrows,
		keepsValue:      ruleBorrows,
		keepsKey:        ruleBorrows,
		keepsHeaders:    ruleBorrows,
		keepsBatch:      ruleBorrows,
		dropsEpoch:      "whose LeaderEpoch is",
		dropsSkipped:    "whose SkippedBefore is",
		roundsOffsets:   "an Info comes back whole",
		mixesPartitions: "kept apart",
		joinsNames:      "kept apart",
		keyedByID:       "found by its topic's name",
		emptyOnError:    ruleCancelled,
		nilOnCancel:     ruleCancelled,
		changingID:      "ID is always the same",
		prepareWipes:    "Prepare can be repeated",
		listsFromStart:  "Segments yields the chain",
	} {
		t.Run(string(flaw), func(t *testing.T) { mustBreak(t, checkMemorySink(t, flaw, false), rule) })
	}
}

func TestAFlawThatOnlyRowsShowFailsWithThemAndIsWarnedOfWithout(t *testing.T) {
	for flaw, rule := range map[flaw]string{
		rowsAfterError:    ruleFailed,
		rowsAfterConflict: ruleConflict,
		rowsAfterRace:     "one wins",
		rowsAfterCancel:   ruleCancelled,
		rowsFirst:         ruleTogether,
		losesRow:          "has 0 rows, want 1",
		repeatsRow:        "has 2 rows, want 1",
		keepsPrevious:     ruleBorrows,
	} {
		t.Run(string(flaw), func(t *testing.T) {
			logged := captureLog(t)
			mustBreak(t, checkMemorySink(t, flaw, true), rule)
			kafkatest.Equal(t, "the log", logged.String(), "")
			mustBreak(t, checkMemorySink(t, flaw, false), "")
			kafkatest.Equal(t, "warned", strings.Contains(logged.String(), "use CheckSinkRows"), true)
		})
	}
}

func TestSoundSinkPasses(t *testing.T) {
	for _, quirk := range []flaw{sound, readsTwice, saysTryAgain, neverCancels, storesAndErrs} {
		t.Run(string(quirk), func(t *testing.T) { mustBreak(t, checkMemorySink(t, quirk, true), "") })
	}
}

// A lockingSink does one thing at a time, and has no optional method.
type lockingSink struct {
	sink segment.Sink
	turn chan struct{}
}

func (s lockingSink) Last(ctx context.Context, src segment.Source, partition int32) (segment.Info, bool, error) {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	return s.sink.Last(ctx, src, partition)
}

func (s lockingSink) Publish(ctx context.Context, info segment.Info, all records) error {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	return s.sink.Publish(ctx, info, all)
}

func TestSinkThatHoldsALockWhileItReadsPassesAgainAndAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := newMemorySink(looksOnlyFirst) // That is no flaw under a lock.
		sink := lockingSink{memory, make(chan struct{}, 1)}
		for range 2 {
			mustBreak(t, segmenttest.CheckSinkRows(t.Context(), sink, segmenttest.Rows{Read: memory.values}), "")
		}
	})
}

func TestFilesInAFolderPass(t *testing.T) {
	for _, format := range []segment.Format{parquet.Format{}, jsonl.Format{}} {
		t.Run(format.Extension(), func(t *testing.T) {
			store, err := segment.OpenDir(t.TempDir())
			kafkatest.Must(t, err)
			read := func(ctx context.Context, src segment.Source, partition int32) (values []string, _ error) {
				for name, err := range store.List(ctx, fmt.Sprintf("%s/partition=%d/", src.Topic, partition), "") {
					if err != nil {
						return nil, err
					}
					f, err := store.Open(ctx, name)
					if err != nil {
						return nil, err
					}
					_, rows, err := formattest.ReadAll(ctx, format, f)
					if err := cmp.Or(err, f.Close()); err != nil {
						return nil, err
					}
					for _, r := range rows {
						values = append(values, string(r.Value))
					}
				}
				return values, nil
			}
			mustBreak(t, segmenttest.CheckSinkRows(t.Context(), files.NewSink(store, format, slog.Default()), segmenttest.Rows{Read: read}), "")
		})
	}
}

func TestRowsThatCannotBeCheckedAreAnError(t *testing.T) {
	sink := newMemorySink(sound)
	none := func(context.Context, segment.Source, int32) ([]string, error) { return nil, nil }
	for want, rows := range map[string]segmenttest.Rows{
		"needs Rows.Read":    {},
		"there are no rows":  {Read: none},
		"has no record's id": {Read: sink.values, Fill: func(r *kgo.Record, _ string) { r.Value = []byte("{}") }},
	} {
		mustBreak(t, segmenttest.CheckSinkRows(t.Context(), sink, rows), want)
	}
}

// A crashingSink calls crash where it would give ErrConflict.
type crashingSink struct {
	segment.Sink
	crash func()
}

func (s crashingSink) Publish(ctx context.Context, info segment.Info, all records) error {
	err := s.Sink.Publish(ctx, info, all)
	if errors.Is(err, segment.ErrConflict) {
		s.crash()
	}
	return err
}

func TestSinkThatPanicsOrHangsGivesAnError(t *testing.T) {
	captureLog(t)
	synctest.Test(t, func(t *testing.T) {
		hang := func() { <-t.Context().Done() }
		check := func(ctx context.Context, crash func()) error {
			return segmenttest.CheckSink(ctx, crashingSink{newMemorySink(sound), crash})
		}
		kafkatest.Says(t, check(t.Context(), func() { panic("oops") }), ruleConflict, "Publish panicked at", "sink_test.go", "oops")
		kafkatest.Says(t, check(t.Context(), runtime.Goexit), ruleConflict, "Publish ended its goroutine")

		began := time.Now()
		kafkatest.Says(t, check(t.Context(), hang), ruleConflict, "Publish has not returned after 30s", "the later rules were not checked")
		kafkatest.Equal(t, "the wait", time.Since(began), 30*time.Second)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		kafkatest.Says(t, check(ctx, hang), "stopped at the rule", "Publish has not returned: context deadline exceeded")
		kafkatest.Is(t, check(ctx, hang), context.DeadlineExceeded)
	})
}
