package segment_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/internal/storage/layout"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/s3test"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/s3"
)

func TestBuildersThatTakeTurnsAtAChosenPartitionGoOnFromTheChainsEnd(t *testing.T) {
	t.Parallel()
	for _, grouped := range []bool{true, false} {
		s := newSite(t, kt.Start(t).NewTopic(1))
		if !grouped {
			s.Key.Group = ""
		}
		s.Produce(1000, 0)
		first := kt.NewProcess(t).Pool
		a, b := s.builder(first, segment.Config{}), s.builder(kt.NewProcess(t).Pool, segment.Config{})
		task := segment.Assignment{Partitions: []int32{0}, MaxRecords: 100}
		for i, builder := range []*segment.Builder{a, b, b, b, a} {
			kt.Equal(t, "the result", spans(s.mustRun(builder, task)), fmt.Sprintf("%d-%d 100 rows, next map[0:%[2]d]", 100*i, 100*i+100))
		}
		kt.Equal(t, "rows that the first has read", rowsRead(first), 200)

		// A From that agrees with what b remembers is believed until there is something to write.
		task.From = offsets{0: 400}
		kt.Equal(t, "the result", spans(s.mustRun(b, task)), "400-500 500-600 200 rows, next map[0:600]")
		if grouped {
			kt.Equal(t, "the commit", s.Committed(0), 600)
		}
	}
}

func TestABuildersLateCommitDoesNotMoveARivalsBack(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(400, 0)
	p := kt.NewProcess(t)
	p.Wire.RefuseCommits()
	s.mustRun(s.builder(p.Pool, segment.Config{}), rangeOf(0, 100))
	// A try in the background may have looked at the commit already, and nothing guards the time between a look and its commit.
	kt.Must(t, seam.Of(p.Pool).Clock.Flush(kt.Context(t)))
	s.mustRun(s.builder(kt.NewProcess(t).Pool, segment.Config{}), rangeOf(100, 400))
	p.Wire.Heal()
	p.Clock.Advance(20 * time.Second)
	kt.Must(t, errors.Join(seam.Of(p.Pool).Clock.Flush(kt.Context(t)), p.Close(kt.Context(t))))
	kt.Equal(t, "the commit", s.Committed(0), 400)
}

type deleter interface {
	Delete(ctx context.Context, name string) error
}

// A sleeper stops once as it creates the segment at an offset: before the builder has written it, or after.
type sleeper struct {
	segment.Store
	at      int64
	written bool
	sleep   func()
}

// Location makes it pass for one of klease's stores, which are asked about the chain from within Create.
func (sleeper) Location() (host, path string) { return "", "asleep" }

func (s sleeper) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	if place, ok := layout.Parse(name); !ok || place.Start != s.at {
		return s.Store.Create(ctx, name, write)
	}
	if !s.written {
		s.sleep()
	}
	var file bytes.Buffer
	if err := write(&file); err != nil {
		return err
	}
	s.sleep()
	return s.Store.Create(context.WithoutCancel(ctx), name, func(w io.Writer) error {
		_, err := file.WriteTo(w)
		return err
	})
}

type deletingSleeper struct {
	sleeper
	deleter
}

// overtake has a rival store 300 records, and prunes all but its last segment.
func (s *site) overtake() {
	rival := s.inAnotherGroup()
	rival.mustRun(rival.builder(kt.NewProcess(s.t).Pool, segment.Config{MaxRows: 100}), segment.Assignment{Partitions: []int32{0}, Until: offsets{0: 300}})
	var names []string
	for name, err := range s.store.List(kt.Context(s.t), layout.ChainPrefix(s.Key.Topic, 0), "") {
		kt.Must(s.t, err)
		names = append(names, name)
	}
	for _, name := range names[:len(names)-1] {
		kt.Must(s.t, s.store.(deleter).Delete(kt.Context(s.t), name))
	}
}

func TestAWriterThatSleptThroughAPruneLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"folder", "S3"} {
		for name, a := range map[string]segment.Assignment{"a group": {StopAtEnd: true}, "a range": rangeOf(0, 340)} {
			for at, want := range map[int64]string{0: "200-300:100 300-340:40", 40: "240-300:60 300-340:40"} {
				for _, written := range []bool{false, true} {
					t.Run(fmt.Sprintf("%s, %s, at %d, written %v", kind, name, at, written), func(t *testing.T) {
						t.Parallel()
						s := newSite(t, kt.Start(t).NewTopic(1))
						if kind == "S3" {
							var err error
							s.store, err = s3.New(t.Context(), s3test.Client(t), "s3://"+s3test.Bucket(t))
							kt.Must(t, err)
						}
						s.Produce(340, 0)
						asleep, wake := make(chan struct{}), make(chan struct{})
						slow := sleeper{s.store, at, written, sync.OnceFunc(func() { close(asleep); <-wake })}
						var store segment.Store = slow // It needs no right to delete, if it wakes in time.
						if written {
							store = deletingSleeper{slow, s.store.(deleter)}
						}
						wait := s.start(s.builder(kt.NewProcess(t).Pool, segment.Config{Store: store, MaxRows: 40}), a)
						<-asleep
						s.overtake()
						close(wake)
						result := wait()
						kt.Must(t, result.err)
						kt.Equal(t, "the chain", s.chain(0), want)
						kt.Equal(t, "where it ends, and the commit", [2]int64{result.Next[0], s.Committed(0)}, [2]int64{340, 340})
					})
				}
			}
		}
	}
}

func TestASleepersSegmentIsTakenBackEvenIfItsAssignmentIsCancelledOrElseItIsNamed(t *testing.T) {
	t.Parallel()
	for _, mayDelete := range []bool{true, false} {
		s := newSite(t, kt.Start(t).NewTopic(1))
		s.Produce(340, 0)
		ctx, cancel := context.WithCancel(kt.Context(t))
		defer cancel()
		slow := sleeper{s.store, 0, true, s.overtake}
		var store segment.Store = slow
		if mayDelete {
			slow.sleep = func() { s.overtake(); cancel() }
			store = deletingSleeper{slow, s.store.(deleter)}
		}
		_, err := s.builder(kt.NewProcess(t).Pool, segment.Config{Store: store}).Run(ctx, segment.Assignment{Key: s.Key, MaxRecords: 40})
		if mayDelete {
			kt.Is(t, err, context.Canceled)
		} else {
			kt.Says(t, err, "+00000000000000000000.parquet", "delete")
			kt.Must(t, os.Remove(s.path(0)))
		}
		kt.Equal(t, "the chain", s.chain(0), "200-300:100")
	}
}

// An unanswered store creates its files, but the answer about the first segment is lost.
type unanswered struct {
	deletingSleeper
	lost func()
}

func (u unanswered) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	err := u.deletingSleeper.Create(ctx, name, write)
	if place, ok := layout.Parse(name); ok && place.Start == 0 && err == nil {
		u.lost()
		return errors.New("the connection broke")
	}
	return err
}

func TestASleepersSegmentIsTakenBackThoughTheStoresAnswerWasLost(t *testing.T) {
	t.Parallel()
	for _, cancelled := range []bool{false, true} {
		s := newSite(t, kt.Start(t).NewTopic(1))
		s.Produce(340, 0)
		ctx, cancel := context.WithCancel(kt.Context(t))
		defer cancel()
		store, want := unanswered{deletingSleeper{sleeper{s.store, 0, true, s.overtake}, s.store.(deleter)}, func() {}}, "200-300:100 300-340:40"
		if cancelled {
			store.lost, want = cancel, "200-300:100"
		}
		_, err := s.builder(kt.NewProcess(t).Pool, segment.Config{Store: store}).Run(ctx, segment.Assignment{Key: s.Key, MaxRecords: 40})
		kt.Equal(t, "it failed", err != nil, cancelled)
		kt.Equal(t, "the chain", s.chain(0), want)
	}
}

func TestASegmentThatARivalHasBuiltOnIsNeverTakenBack(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(100, 0)
	followed := sync.OnceFunc(func() {
		s.mustRun(s.builder(kt.NewProcess(t).Pool, segment.Config{MaxRows: 30}), rangeOf(40, 100))
	})
	hooked := &hookedStore{Store: s.store, around: func(_ context.Context, _ string, create func() error) error {
		defer followed()
		return create()
	}}
	// A listing that runs while files are added can show a later one and miss an earlier.
	store := struct {
		segment.Store
		deleter
	}{omitting{hooked, layout.Place{Topic: s.Key.Topic, Start: 40, Extension: ".parquet"}.Name()}, s.store.(deleter)}
	s.mustRun(s.builder(kt.NewProcess(t).Pool, segment.Config{Store: store}), rangeOf(0, 40))
	s.storedOnce(100, 0)
}

func TestAWriterGoesOnIfItsLastSegmentIsMovedAwayButLeavesNoHole(t *testing.T) {
	t.Parallel()
	for gone, want := range map[string]struct {
		starts []int64
		chain  string
	}{"all": {[]int64{0, 10}, "20-30:10"}, "the newest": {[]int64{10}, "0-10:10 10-20:10 20-30:10"}} {
		s := newSite(t, kt.Start(t).NewTopic(1))
		s.Produce(20, 0)
		wait := s.start(s.builder(kt.NewProcess(t).Pool, segment.Config{MaxRows: 10}), rangeOf(0, 30))
		kt.Await(t, func() error { return kt.Want("the commit", s.Committed(0), 20) })
		for _, start := range want.starts {
			kt.Must(t, os.Remove(s.path(start)))
		}
		s.Produce(10, 0)
		kt.Must(t, wait().err)
		kt.Equal(t, "the chain with "+gone+" gone", s.chain(0), want.chain)
	}
}

// omitting leaves one name out of its listings.
type omitting struct {
	segment.Store
	name string
}

func (o omitting) List(ctx context.Context, prefix, after string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for name, err := range o.Store.List(ctx, prefix, after) {
			if name != o.name && !yield(name, err) {
				return
			}
		}
	}
}

func TestAFileThatOneSleeperLeftDoesNotVouchForAnother(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(340, 0)
	asleep, wake := make(chan struct{}), make(chan struct{})
	slow := sleeper{s.store, 30, false, sync.OnceFunc(func() { close(asleep); <-wake })}
	wait := s.start(s.builder(kt.NewProcess(t).Pool, segment.Config{Store: deletingSleeper{slow, s.store.(deleter)}, MaxRows: 30}), segment.Assignment{StopAtEnd: true})
	<-asleep
	s.overtake()
	// Another sleeper's first segment, 0-17, lands, and its writer is killed before the second check.
	other := newSite(t, s.Topic).inAnotherGroup()
	other.mustRun(other.builder(kt.NewProcess(t).Pool, segment.Config{}), rangeOf(0, 17))
	file, err := os.ReadFile(other.path(0))
	kt.Must(t, errors.Join(err, os.WriteFile(s.path(0), file, 0o600)))
	close(wake)
	kt.Must(t, wait().err)
	var starts []int64
	for name := range s.store.List(t.Context(), layout.ChainPrefix(s.Key.Topic, 0), "") {
		place, _ := layout.Parse(name)
		starts = append(starts, place.Start)
	}
	kt.Equal(t, "the starts", fmt.Sprint(starts), "[0 230 300 330]")
}

// A serial store cannot be asked anything from within Create.
type serial struct {
	segment.Store
	t        *testing.T
	creating atomic.Bool
}

func (s *serial) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	s.creating.Store(true)
	defer s.creating.Store(false)
	return s.Store.Create(ctx, name, write)
}

func (s *serial) Open(ctx context.Context, name string) (segment.File, error) {
	if s.creating.Load() {
		s.t.Errorf("%s was opened within Create", name)
	}
	return s.Store.Open(ctx, name)
}

func TestAUsersStoreIsNotCalledFromWithinItsCreate(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(20, 0)
	s.mustDrain(segment.Config{Store: &serial{Store: s.store, t: t}, MaxRows: 10})
	s.storedOnce(20, 0)
}
