package worker

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool/pooltest"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

type answer struct {
	result
	Line int `json:"line"`
	text string
}

// A session is a controller's end of a worker.
type session struct {
	*pooltest.Rig
	t       *testing.T
	in      *io.PipeWriter
	answers chan answer
	signal  func()
	served  chan error
}

func newSession(t *testing.T) *session { return newSessionOn(t, 1) }

func newSessionOn(t *testing.T, partitions int) *session {
	return newSessionWith(t, partitions, func(*segment.Config) {})
}

func newSessionWith(t *testing.T, partitions int, change func(*segment.Config)) *session {
	s := &session{Rig: pooltest.New(t, pooltest.Config{Partitions: partitions}), t: t, answers: make(chan answer, 100), served: make(chan error, 1)}
	store, err := segment.OpenDir(t.TempDir())
	kt.Must(t, err)
	cfg := segment.Config{Store: store, Format: parquet.Format{}}
	change(&cfg)
	builder, err := segment.NewBuilder(s.Pool, cfg)
	kt.Must(t, err)

	var in io.Reader
	in, s.in = io.Pipe()
	results, out := io.Pipe()
	var stopping context.Context
	stopping, s.signal = context.WithCancel(context.Background())
	go func() {
		s.served <- errors.Join(Serve(stopping, Config{Pool: s.Pool, Builder: builder, Cluster: s.Key.Cluster}, in, out), out.Close())
	}()
	go func() {
		defer close(s.answers)
		for lines := bufio.NewScanner(results); lines.Scan(); {
			a := answer{text: lines.Text()}
			if err := json.Unmarshal(lines.Bytes(), &a); err != nil {
				t.Errorf("%s: %v", lines.Bytes(), err)
			}
			s.answers <- a
		}
	}()
	t.Cleanup(func() {
		kt.Must(t, s.in.Close())
		for extra := range s.answers {
			t.Errorf("an answer too many: %+v", extra)
		}
		kt.Must(t, <-s.served)
	})
	return s
}

// send writes lines, in which $KEY stands for the Rig's topic and group.
func (s *session) send(lines ...string) {
	_, err := io.WriteString(s.in, strings.ReplaceAll(strings.Join(lines, "\n")+"\n", "$KEY", `"topic":"events","group":"tasks"`))
	kt.Must(s.t, err)
}

func (s *session) next() answer {
	s.t.Helper()
	select {
	case a := <-s.answers:
		return a
	case <-kt.Context(s.t).Done():
		s.t.Fatal("no answer")
		return answer{}
	}
}

func (s *session) expect(id string, rows int64, ended segment.Reason) answer {
	s.t.Helper()
	a := s.next()
	if a.ID != id || a.Rows != rows || a.Ended != ended || a.Error != "" {
		s.t.Fatalf("got %+v, want %s with %d rows, ended by %s", a, id, rows, ended)
	}
	return a
}

func TestAssignmentsForOneKeyRunInOrderAndFinishAfterTheEndOfInput(t *testing.T) {
	s := newSession(t)
	s.Produce(0, "a", "b", "c", "d", "e", "f")
	s.FailCommits()
	s.send(`{"id":"a1",$KEY,"max_records":1}`, "", "  \r", `{"id":"a2",$KEY,"max_records":2,"max_duration":"10m","stop_at_end":false}`+"\r", `{"id":"a3",$KEY,"stop_at_end":true}`)
	kt.Must(t, s.in.Close())
	kt.Equal(t, "reused", s.expect("a1", 1, "max_records").Reused, false)
	second := s.expect("a2", 2, "max_records")
	kt.Equal(t, "reused and pending", second.Reused && second.CommitPending, true)
	kt.Equal(t, "the segment's start", second.Segments[0].Start, 1)
	s.expect("a3", 3, "stop_at_end")
}

func TestKeysRunSideBySideAndStopSealsNow(t *testing.T) {
	s := newSession(t)
	s.Produce(0, "a", "b")
	s.send(`{"id":"open",$KEY}`, `{"id":"queued",$KEY}`)
	s.AwaitRead()
	s.send(`{"id":"other","topic":"missing","group":"tasks"}`)
	kt.Says(t, errors.New(s.next().Error), `"missing" does not exist`)

	s.send(`{"stop":"queued"}`)
	s.expect("queued", 0, "stop")
	s.send(`{"stop":"open"}`)
	s.expect("open", 2, "stop")
	s.send(`{"stop":"open"}`) // It crossed the result, which is no error.

	s.send(`{"id":"timed",$KEY,"max_duration":"90s"}`)
	s.AwaitRead()
	s.Advance(90 * time.Second)
	s.expect("timed", 0, "max_duration")
}

func TestEvictPublishesWhatWasReadAndLeavesTheGroup(t *testing.T) {
	s := newSession(t)
	s.Produce(0, "a", "b")
	s.send(`{"id":"a1",$KEY}`)
	s.AwaitRead()
	s.send(`{"evict":{$KEY}}`, `{"id":"a2",$KEY,"stop_at_end":true}`)
	s.expect("a1", 2, "stop")
	kt.Equal(t, "reused", s.expect("a2", 0, "stop_at_end").Reused, false)
}

func TestASignalGivesEveryAssignmentItsResult(t *testing.T) {
	s := newSession(t)
	s.Produce(0, "a")
	s.send(`{"id":"running",$KEY}`, `{"id":"queued",$KEY}`, `{"stop":"unknown"}`)
	kt.Equal(t, "the line of the complaint", s.next().Line, 3)
	s.AwaitRead()
	s.signal()
	s.expect("queued", 0, "stop")
	s.expect("running", 1, "stop")
}

func TestABadLineGetsAnErrorAndTheWorkerGoesOn(t *testing.T) {
	s := newSession(t)
	s.send("\uFEFF" + `{"id":"busy",$KEY}`)
	for _, c := range []struct{ line, id, want string }{
		{`{"id":"x",`, "", "not one JSON object"},
		{`{"id":"x",$KEY} {}`, "", "not one JSON object"},
		{`[1]`, "", "not an object"},
		{`null`, "", `needs an "id"`},
		{`{$KEY}`, "", `needs an "id"`},
		{`{"id":7,$KEY}`, "", `"id" must be a string`},
		{`{"id":"x",$KEY,"max_rows":1}`, "x", `unknown field "max_rows"`},
		{`{"id":"x",$KEY,"max_records":"5"}`, "x", `"max_records" must be a whole number`},
		{`{"id":"x",$KEY,"max_records":-1}`, "x", "negative"},
		{`{"id":"x",$KEY,"max_duration":600}`, "x", `such as "10m"`},
		{`{"id":"x","topic":"../up","group":"g"}`, "x", "not a legal topic name"},
		{`{"id":"x","topic":"events"}`, "x", "group is empty"},
		{`{"id":"x","stop":"busy"}`, "x", "only one"},
		{`{"evict":{"topic":"events","grup":"g"}}`, "", `unknown field "grup"`},
		{`{"evict":{}}`, "", "topic is empty"},
		{`{"id":"x",$KEY,"Max_Records":1}`, "x", `unknown field "Max_Records"`},
		{`{"stop":"nobody"}`, "", `no assignment "nobody"`},
		{`{"id":"busy",$KEY}`, "", "has not finished"},
		{"{\"id\":\"\xff\"}", "", "not UTF-8"},
		{`{"id":"` + strings.Repeat("x", 1<<20) + `"}`, "", "over 64 KiB"},
	} {
		s.send(c.line)
		a := s.next()
		kt.Says(t, errors.New(a.Error), c.want)
		kt.Equal(t, "the id in the answer to "+c.want, a.ID, c.id)
	}
	const stop = `{"stop":"busy"}`
	s.send(stop + strings.Repeat(" ", maxLineBytes-len(stop)) + "\r")
	s.expect("busy", 0, "stop")
}

func FuzzLines(f *testing.F) {
	f.Add([]byte(`{"id":"a1","topic":"events","group":"g","max_records":50000,"max_duration":"10m","stop_at_end":false}` + "\r\n\n"))
	f.Add([]byte(`{"stop":"a1"}` + "\n" + `{"evict":{"topic":"events","group":"g"}}`))
	f.Add([]byte(`{"id":"a1","topic":"t","partitions":[0,1],"from":{"0":1},"until":{"0":2}}` + "\n" + `{"stop_at":"a1","until":{"0":1}}` + "\n" + `{"pause":"a1"}`))
	f.Fuzz(func(t *testing.T, input []byte) {
		want := strings.Count(strings.TrimSuffix(string(input), "\n"), "\n") + min(1, len(input))
		r := bufio.NewReaderSize(strings.NewReader(string(input)), 16)
		for lines := 0; ; lines++ {
			line, err := readLine(r)
			if err != nil {
				kt.Equal(t, "lines", lines, want)
				return
			}
			req, err := parse(line)
			kinds := len(req.subjects())
			for _, is := range []bool{req.ID != "", req.Evict != nil} {
				if is {
					kinds++
				}
			}
			if err == nil && (kinds != 1 || req.MaxRecords < 0 || req.MaxDuration < 0 || !json.Valid(trim(line))) {
				t.Fatalf("%q was accepted as %+v", line, req)
			}
		}
	})
}
