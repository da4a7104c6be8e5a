package segment_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
)

// produceDated appends records that are an hour old, and then some that are new.
func produceDated(topic *kt.Topic, old, recent int) {
	var records []*kgo.Record
	for i := range old + recent {
		records = append(records, &kgo.Record{})
		if i < old {
			records[i].Timestamp = time.Now().Add(-time.Hour)
		}
	}
	topic.Send(records...)
}

func TestANewOutputInheritsNoPosition(t *testing.T) {
	t.Parallel()
	// Each leaves a position of 100 behind, in the process or in the group.
	leftBehind := map[string]func(*site, *kt.Process, segment.Assignment){
		"a commit": func(s *site, p *kt.Process, a segment.Assignment) {
			s.mustRun(s.builder(p.Pool, segment.Config{}), a)
			p.ReapIdle()
		},
		"an idle consumer": func(s *site, p *kt.Process, a segment.Assignment) { s.mustRun(s.builder(p.Pool, segment.Config{}), a) },
		"the journal": func(s *site, p *kt.Process, a segment.Assignment) {
			if s.Key.Group != "" {
				s.SetCommit(0, 0) // With none, the Start would have to be committed first.
			}
			p.Wire.RefuseCommits()
			s.mustRun(s.builder(p.Pool, segment.Config{}), a)
			p.ReapIdle()
			p.Wire.Heal()
		},
		"a plain lease": func(s *site, p *kt.Process, a segment.Assignment) {
			var choice pool.Option
			if a.AllPartitions {
				choice = pool.AllPartitions()
			}
			l := p.Lease(s.Key, choice)
			kt.Read(s.t, l, 100)
			kt.Must(s.t, l.MarkAll())
			l.Release()
		},
	}
	for name, leave := range leftBehind {
		for _, way := range []string{"a group", "chosen partitions", "no group"} {
			t.Run(name+", "+way, func(t *testing.T) {
				t.Parallel()
				for start, want := range map[lease.Start]string{
					lease.Earliest():                       "0-120:120",
					lease.At(time.Now().Add(-time.Minute)): "0-120:90(skipped 0-30)",
				} {
					topic := kt.Start(t).NewTopic(1)
					if way == "no group" {
						topic.Key.Group = ""
					}
					produceDated(topic, 30, 70)
					p := kt.NewProcessWith(t, pool.Config{}, pool.ConsumerConfig{Start: start})
					a := segment.Assignment{StopAtEnd: true, AllPartitions: way != "a group"}
					if name == "a plain lease" && start != lease.Earliest() {
						produceDated(topic, 0, 30) // It begins at 30 too.
						want = "0-150:120(skipped 0-30)"
					}
					leave(newSite(t, topic), p, a)
					produceDated(topic, 0, 20)
					s := newSite(t, topic)
					result := s.mustRun(s.builder(p.Pool, segment.Config{}), a)
					kt.Equal(t, "the chain", s.chain(0), want)
					kt.Equal(t, "the consumer was reused", result.Reused, name == "an idle consumer" || name == "a plain lease")
					if topic.Key.Group != "" {
						kt.Equal(t, "the commit", topic.Committed(0), result.Next[0])
					}
				}
			})
		}
	}
}

func TestLatestAndStartAtCommitTakeTheGroupsCommit(t *testing.T) {
	t.Parallel()
	for _, chosen := range []bool{false, true} {
		for _, c := range []struct {
			start    lease.Start
			atCommit bool
			want     string
		}{
			{lease.Latest(), false, "0-100:70(skipped 0-30)|"},
			{lease.Latest(), true, "0-100:70(skipped 0-30)|"},
			{lease.Earliest(), true, "0-100:70(skipped 0-30)|0-100:100"},
		} {
			s := newSite(t, kt.Start(t).NewTopic(2))
			s.Produce(100, 0, 1)
			s.SetCommit(0, 30)
			var log kt.Log
			p := kt.NewProcessWith(t, pool.Config{Logger: log.Logger()}, pool.ConsumerConfig{Start: c.start})
			s.mustRun(s.builder(p.Pool, segment.Config{StartAtCommit: c.atCommit}), segment.Assignment{StopAtEnd: true, AllPartitions: chosen})
			kt.Equal(t, "the chains", s.chain(0)+"|"+s.chain(1), c.want)
			kt.Equal(t, "a warning in "+log.String(), strings.Contains(log.String(), "WARN"), false)
		}
	}
}

func TestStartAtCommitOnAnIdleConsumerTakesTheCommitAsItIsNow(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(100, 0)
	s.SetCommit(0, 30)
	p := kt.NewProcess(t)
	l := p.Lease(s.Key, pool.Partitions(0))
	kt.Claims(t, l, 1)
	l.Release()
	s.SetCommit(0, 60)
	s.mustRun(s.builder(p.Pool, segment.Config{StartAtCommit: true}), segment.Assignment{StopAtEnd: true, Partitions: []int32{0}})
	kt.Equal(t, "the chain", s.chain(0), "0-100:40(skipped 0-60)")
}

func TestStartAtCommitWithNoCommitInheritsNoMark(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"no group, idle", "no group, reaped", "group, journal"} {
		t.Run(way, func(t *testing.T) {
			topic := kt.Start(t).NewTopic(1)
			p := kt.NewProcess(t)
			if way == "group, journal" {
				p.Wire.RefuseCommits()
			} else {
				topic.Key.Group = ""
			}
			topic.Produce(100, 0)
			a := segment.Assignment{StopAtEnd: true, AllPartitions: true}
			first := newSite(t, topic)
			first.mustRun(first.builder(p.Pool, segment.Config{}), a)
			if way != "no group, idle" {
				p.ReapIdle()
			}
			p.Wire.Heal()
			topic.Produce(20, 0)
			s := newSite(t, topic)
			s.mustRun(s.builder(p.Pool, segment.Config{StartAtCommit: true}), a)
			kt.Equal(t, "the chain", s.chain(0), "0-120:120")
		})
	}
}

func TestStopAtEndDoesNotTakeAnOldCommitForAnotherMembersStart(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(2))
	s.Produce(10, 0, 1)
	s.SetCommit(0, 10)
	s.SetCommit(1, 10)
	idle := kt.NewProcess(t)
	l := idle.Lease(s.Key)
	kt.Claims(t, l, 2)
	l.Release()

	var log kt.Log
	p := kt.NewProcessWith(t, pool.Config{Logger: log.Logger()}, pool.ConsumerConfig{})
	wait := s.start(s.builder(p.Pool, segment.Config{}), segment.Assignment{StopAtEnd: true})
	log.Await(t, "waiting for other members")
	idle.ReapIdle()
	kt.Must(t, wait().err)
	s.storedOnce(10, 0, 1)
}

func TestAnotherProgramsCommitStaysUntilASegmentIsStored(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(100, 0)
	s.SetCommit(0, 70)
	var log kt.Log
	p := kt.NewProcessWith(t, pool.Config{Logger: log.Logger()}, pool.ConsumerConfig{})
	stop := make(chan struct{})
	task := s.startTask(s.builder(p.Pool, segment.Config{}), segment.Assignment{Paused: true, Stop: stop})
	at, err := task.Pause(kt.Context(t))
	close(stop)
	_, waitErr := task.Wait()
	kt.Must(t, errors.Join(err, waitErr))
	kt.Equal(t, "the position and the commit", fmt.Sprint(at[0], s.Committed(0)), "0 70")
	log.Await(t, "--start committed")
	s.mustRun(s.builder(p.Pool, segment.Config{StartAtCommit: true}), segment.Assignment{StopAtEnd: true})
	kt.Equal(t, "the chain", s.chain(0), "0-100:30(skipped 0-70)")
}

func TestARangeThatTheChainSkipsIsAnError(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	produceDated(s.Topic, 20, 80)
	b := s.builder(kt.NewProcess(t).Pool, segment.Config{})
	s.mustRun(b, rangeOf(50, 100))
	fresh := func(consumer pool.ConsumerConfig) *segment.Builder {
		return s.builder(kt.NewProcessWith(t, pool.Config{}, consumer).Pool, segment.Config{})
	}
	refused := func(b *segment.Builder, a segment.Assignment, offsets string) {
		t.Helper()
		result, err := s.run(b, a)
		kt.Says(t, err, offsets, "skipped", "another output")
		kt.Equal(t, "rows", result.Rows, 0)
	}
	until := func(end int64) segment.Assignment {
		return segment.Assignment{Partitions: []int32{0}, Until: offsets{0: end}}
	}
	refused(b, until(50), "0 to 50")
	for _, b := range []*segment.Builder{b, fresh(pool.ConsumerConfig{}), fresh(pool.ConsumerConfig{SkipGaps: true})} {
		refused(b, rangeOf(0, 50), "0 to 50")
		refused(b, rangeOf(40, 70), "0 to 50")
		refused(b, segment.Assignment{Partitions: []int32{0}, From: offsets{0: 0}, StopAtEnd: true}, "0 to 50")
		kt.Equal(t, "the range that was stored", s.mustRun(b, rangeOf(50, 100)).Rows, 50)
		kt.Equal(t, "with no From", s.mustRun(b, until(100)).Next[0], 100)
	}
	for _, a := range []segment.Assignment{until(100), {StopAtEnd: true}, {StopAtEnd: true, AllPartitions: true}} {
		p := kt.NewProcessWith(t, pool.Config{}, pool.ConsumerConfig{Start: lease.At(time.Now().Add(-time.Minute))})
		refused(s.builder(p.Pool, segment.Config{}), a, "0 to 50")
		p.ReapIdle()
	}

	// Under SkipGaps, what retention has taken need not be stored, so such a range can be sent twice.
	s.DeleteBelow(0, 50)
	kt.Equal(t, "rows", s.mustRun(fresh(pool.ConsumerConfig{SkipGaps: true}), rangeOf(0, 100)).Rows, 50)
	refused(b, rangeOf(0, 100), "0 to 50")
}

func TestARangeIsAnErrorIfARivalsSegmentWithTheSameEndSkipsPartOfIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(100, 0)
	store, arrived, open := gated(s.store)
	wait := s.start(s.builder(kt.NewProcess(t).Pool, segment.Config{Store: store}), rangeOf(0, 100))
	<-arrived
	s.mustRun(s.builder(kt.NewProcess(t).Pool, segment.Config{}), rangeOf(50, 100))
	open()
	kt.Says(t, wait().err, "0 to 50", "another output")
}

func TestARangeWhoseSegmentsWereAllDeletedIsAnError(t *testing.T) {
	t.Parallel()
	s := newSite(t, kt.Start(t).NewTopic(1))
	s.Produce(100, 0)
	b := s.builder(kt.NewProcess(t).Pool, segment.Config{MaxRows: 25})
	s.mustRun(b, rangeOf(50, 100))
	kt.Must(t, os.Remove(s.path(0)))
	for _, a := range []segment.Assignment{rangeOf(0, 50), {Partitions: []int32{0}, Until: offsets{0: 50}}} {
		_, err := s.run(b, a)
		kt.Says(t, err, "deleted", "another output")
	}
	kt.Equal(t, "a range of which some is left", spans(s.mustRun(b, rangeOf(50, 100))), "75-100 25 rows, next map[0:100]")
}
