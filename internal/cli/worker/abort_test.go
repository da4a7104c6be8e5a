package worker

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment"
)

func TestAbortKeepsWhatIsPublishedAndLeavesTheRestToTheNextAssignment(t *testing.T) {
	s := newSessionWith(t, 1, func(cfg *segment.Config) { cfg.MaxRows = 3 })
	s.Produce(0, "a", "b", "c", "d", "e")
	s.send(`{"id":"a1",$KEY,"partitions":[0]}`, `{"id":"queued",$KEY,"partitions":[0]}`, `{"id":"a2",$KEY,"partitions":[0],"stop_at_end":true}`)
	s.awaitStatus("a1", `"state":"running","partitions":{"0":{"stored":3,"read":5,"end":5}}`)

	s.send(`{"abort":"queued"}`)
	s.expect("queued", 0, "abort")
	s.send(`{"abort":"a1","ack":true}`)
	kt.Equal(t, "next", s.expect("a1", 3, "abort").Next[0], 3)
	s.hear(`{"abort":"a1","ack":true,"ok":true}`)
	next := s.expect("a2", 2, "stop_at_end")
	kt.Equal(t, "it goes on from 3 with the same consumer", next.Segments[0].Start == 3 && next.Reused, true)
}

func TestAPausedAssignmentCanBeAborted(t *testing.T) {
	s := newSession(t)
	s.Produce(0, "a")
	s.send(`{"id":"a1",$KEY}`)
	s.AwaitRead()
	s.send(`{"pause":"a1"}`)
	s.hear(`{"pause":"a1","at":{"0":1}}`)
	s.send(`{"abort":"a1"}`, `{"stop":"a1"}`)
	s.expect("a1", 0, "abort")
}

// A stuckStore never finishes writing a segment.
type stuckStore struct {
	segment.Store
	writing chan struct{}
}

func (s stuckStore) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	if !strings.HasSuffix(name, ".parquet") {
		return s.Store.Create(ctx, name, write)
	}
	close(s.writing)
	<-ctx.Done()
	return ctx.Err()
}

func TestAbortCutsShortAStopThatWaitsForTheStore(t *testing.T) {
	writing := make(chan struct{})
	s := newSessionWith(t, 1, func(cfg *segment.Config) { cfg.Store = stuckStore{cfg.Store, writing} })
	s.Produce(0, "a")
	s.send(`{"id":"a1",$KEY}`)
	s.AwaitRead()
	s.send(`{"stop":"a1","ack":true}`)
	<-writing
	s.send(`{"abort":"a1","ack":true}`)
	s.expect("a1", 0, "abort")
	s.hear(`{"stop":"a1","ack":true,"ok":true}`, `{"abort":"a1","ack":true,"ok":true}`)
}

func TestALateOrWrongAbortEndsNothing(t *testing.T) {
	s := newSession(t)
	defer s.signal() // After a failure "busy" would never end.
	s.send(`{"id":"done",$KEY,"stop_at_end":true}`, `{"id":"busy",$KEY}`)
	s.expect("done", 0, "stop_at_end")
	s.send(`{"abort":"done"}`, `{"abort":"done","ack":true}`, `{"abort":"a9"}`)
	s.hear(`{"abort":"done","ack":true,"ok":true}`, `{"abort":"a9","line":5,"error":"there is no assignment \"a9\" to abort"}`)
	for line, want := range map[string]string{
		`{"abort":true}`:                   `"abort" must be a string`,
		`{"abort":""}`:                     `no assignment ""`,
		`{"Abort":"busy"}`:                 `unknown field "Abort"`,
		`{"abort":"busy","stop":"busy"}`:   "only one",
		`{"abort":"busy","until":{"0":1}}`: "only one",
	} {
		s.send(line)
		kt.Says(t, errors.New(s.next().Error), want)
	}
	s.send(`{"stop":"busy"}`)
	s.expect("busy", 0, "stop")
}
