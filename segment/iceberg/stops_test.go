package iceberg

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/internal/storage/disk/disktest"
	"github.com/klease-io/klease/internal/testing/icetest"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

var (
	stopSeed = flag.Uint64("stop-seed", 0, "the seed of what the rival does while a call is stopped; 0 for a random one")

	errLost = errors.New("the answer was lost")
)

// A stop is what becomes of one call.
type stop string

const (
	killed    stop = "killed"     // neither it nor any later call is made
	lost      stop = "lost"       // it is made, the rival works, and the answer is an error
	late      stop = "late"       // the answer is an error, and it is made some calls later, after the rival's work
	frozen    stop = "frozen"     // the rival works, and then it is made
	sentTwice stop = "sent twice" // it is made, the rival works, and it is made again
)

// A stopper stops one call of a sink.
type stopper struct {
	how   stop
	at    int
	rival func()
	delay int // the calls that a late one waits for

	mu      sync.Mutex
	calls   int
	stopped string // the call, once it has come
	pending func() error
}

func (s *stopper) intercept(call, name string, do func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A read that is lost or frozen stands for the other ways to stop one, since reading changes nothing.
	reads := slices.Contains([]string{"open", "stat", "list", "load"}, call)
	if reads && s.stopped == "" && s.how != lost && s.how != frozen {
		return do()
	}
	if s.calls++; s.calls == s.at+s.delay+1 {
		s.deliver()
	}
	switch {
	case s.calls > s.at && s.how == killed:
		return errLost
	case s.calls != s.at:
		return do()
	}
	s.stopped = call + " " + name
	if s.how == lost || s.how == sentTwice {
		_ = do()
	}
	s.rival()
	switch s.how {
	case frozen, sentTwice:
		return do()
	case late:
		s.pending = do
		return fmt.Errorf("%w: %w", errLost, fs.ErrPermission) // A client's second request may be denied while its first is on its way.
	default:
	}
	return errLost
}

func (s *stopper) deliver() {
	if s.pending != nil {
		_, s.pending = s.pending(), nil
	}
}

// advance adds some records to a partition as a builder would, unless a rival comes first. It returns the end that the sink has vouched for.
func advance(ctx context.Context, s *Sink, partition int32, records int64) (vouched int64, _ error) {
	last, _, err := s.Last(ctx, orders, partition)
	if err == nil {
		err = publishRecords(ctx, s, numbered(partition, last.End, last.End+records))
	}
	if err != nil {
		return last.End, err
	}
	return last.End + records, nil
}

// stopEachCall does work on a table that has so many segments, once for each call that it makes and each way to stop that.
func stopEachCall(t *testing.T, place func(testing.TB) Config, segments int64, work func(*Sink) (vouched int64, err error)) {
	seed := *stopSeed
	if seed == 0 {
		seed = rand.Uint64()
	}
	cases, stride := 0, kt.Sized(12, 1) // A quick run takes a sample, which the seed chooses.
	for kind, how := range []stop{killed, lost, late, frozen, sentTwice} {
		for at, reached := 1+int((seed+uint64(kind))%uint64(stride)), true; reached && !t.Failed(); at, cases = at+stride, cases+1 {
			random := rand.New(rand.NewPCG(seed, uint64(at<<8+kind)))
			reached = false // It stays so if -run leaves this case out.
			t.Run(fmt.Sprint(how, " at ", at), func(t *testing.T) {
				s := &stopper{how: how, at: at, delay: random.IntN(40)}
				defer func() {
					if reached = s.stopped != ""; t.Failed() {
						t.Logf("the call was %q; repeat it with -stop-seed %d", s.stopped, seed)
					}
				}()
				stopOnce(t, place(t), s, random, segments, work)
			})
		}
	}
	t.Logf("%d cases", cases)
}

func stopOnce(t *testing.T, cfg Config, s *stopper, random *rand.Rand, segments int64, work func(*Sink) (int64, error)) {
	ctx, rival := t.Context(), must(New(cfg))
	if segments > 0 {
		setProperties(t, rival, forgetful)
	}
	for start := range segments {
		mustPublish(t, rival, 0, start, start+1)
	}
	vouched := []int64{segments, 0}
	s.rival = func() {
		for range []int{0, 1, 1, 2, 5}[random.IntN(5)] {
			var err error
			if partition := random.IntN(3); partition < len(vouched) {
				vouched[partition], err = advance(ctx, rival, int32(partition), 1+random.Int64N(3))
			} else if segments > 0 {
				_, err = rival.Compact(ctx, orders.Topic)
			}
			if err != nil {
				t.Errorf("the rival: %v", err)
			}
		}
	}

	victim := intercepted(cfg, s.intercept)
	for try := range 2 { // A builder tries again.
		end, err := work(victim)
		if vouched[0] = max(vouched[0], end); err == nil {
			break
		} else if try == 1 && s.how != killed && s.how != late {
			t.Errorf("the second try, in which nothing was stopped: %v", err)
		}
	}
	s.deliver()

	var ends []int64
	for partition, least := range vouched {
		end, err := advance(ctx, must(New(cfg)), int32(partition), 1)
		if ends = append(ends, end); err != nil || end <= least {
			t.Fatalf("the next writer took partition %d to %d (%v), and it had been stored up to %d", partition, end, err, least)
		}
	}
	if cfg.Store != nil {
		wantHint(t, cfg)
	}
	wantOffsets(t, rival, ends...)
	wantWholeHistory(t, rival)
}

// wantWholeHistory checks that every snapshot which has not expired can still be read.
func wantWholeHistory(t *testing.T, s *Sink) {
	stored := load(t, s, orders.Topic)
	for _, snapshot := range stored.Snapshots {
		then, m := *stored, *stored.Metadata
		then.Metadata, m.CurrentID = &m, &snapshot.ID
		for entry, err := range table.Live(t.Context(), &then) {
			if err == nil {
				_, _, err = stored.Files.Stat(t.Context(), entry.DataFile().FilePath())
			}
			if err != nil {
				t.Fatalf("snapshot %d: %v", snapshot.Sequence, err)
			}
		}
	}
}

func inNewNamespace(tb testing.TB) Config { return inNamespace(icetest.NewNamespace(tb)) }

func TestACommitCanBeStoppedAtEachCall(t *testing.T) {
	t.Parallel()
	commit := func(s *Sink) (int64, error) { return advance(t.Context(), s, 0, 2) }
	t.Run("the first, in a folder", func(t *testing.T) { stopEachCall(t, inMemory, 0, commit) })
	t.Run("one that merges and expires, in a folder", func(t *testing.T) { stopEachCall(t, inMemory, 10, commit) })
	t.Run("in a catalog", func(t *testing.T) { inNewNamespace(t); stopEachCall(t, inNewNamespace, 1, commit) })
}

func TestACompactionCanBeStoppedAtEachCall(t *testing.T) {
	t.Parallel()
	compact := func(s *Sink) (int64, error) {
		_, err := s.Compact(t.Context(), orders.Topic)
		return 0, err
	}
	t.Run("in a folder", func(t *testing.T) { stopEachCall(t, inMemory, 3, compact) })
	t.Run("in a catalog", func(t *testing.T) { inNewNamespace(t); stopEachCall(t, inNewNamespace, 2, compact) })
}

// A powerCutStory publishes to a folder whose disk loses what was not synced.
type powerCutStory struct {
	t       *testing.T
	vouched int64
}

func (p *powerCutStory) Work(fsys *disktest.FS) {
	if cfg, err := onDisk(fsys); err == nil {
		p.vouched, _ = advance(p.t.Context(), must(New(cfg)), 0, 1)
	}
}

func (*powerCutStory) Recover(*disktest.FS) {}

func (p *powerCutStory) Check(fsys *disktest.FS) error {
	s := must(New(must(onDisk(fsys))))
	last, exists, err := s.Last(p.t.Context(), orders, 0)
	var rows []storedRow
	if exists {
		rows, err = rowsOf(p.t.Context(), load(p.t, s, orders.Topic))
	}
	if err == nil && (last.End < p.vouched || int64(len(rows)) != last.End) {
		return fmt.Errorf("the table has %d rows and ends at %d, and was stored up to %d", len(rows), last.End, p.vouched)
	}
	return err
}

func TestATableInAFolderSurvivesAPowerCutAtEachStep(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	coverage, err := disktest.Exploration{Story: func() disktest.Story { return &powerCutStory{t: t} }, Fault: disktest.Crash}.Run()
	if err != nil {
		t.Fatal(err)
	}
	t.Log(coverage)
}
