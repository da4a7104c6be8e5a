package worker

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

// hear fails unless the next answers are exactly these.
func (s *session) hear(answers ...string) {
	s.t.Helper()
	for _, want := range answers {
		kt.Equal(s.t, "the answer", s.next().text, want)
	}
}

func (s *session) awaitStatus(id, want string) {
	s.t.Helper()
	kt.Await(s.t, func() error {
		s.send(fmt.Sprintf(`{"status":%q}`, id))
		return kt.Want("the status", s.next().text, fmt.Sprintf(`{"status":%q,%s}`, id, want))
	})
}

func TestReleasedLinesGetExactlyTheirAnswers(t *testing.T) {
	s := newSession(t)
	s.send(`{"id":"a1",$KEY,"stop_at_end":true}`)
	s.hear(`{"id":"a1","rows":0,"segments":[],"reused":false,"commit_pending":false,"ended":"stop_at_end"}`)
	s.send(`{"stop":"a1"}`, `{"evict":{$KEY}}`, `{"stop":"a9"}`, `{"id":"x","stop":"a1"}`, `{"stop":"a1","why":1}`, `{"id":"x","topic":"events"}`, `{"evict":{"topic":"events"}}`)
	s.hear(`{"stop":"a9","line":4,"error":"there is no assignment \"a9\" to stop"}`,
		`{"id":"x","line":5,"error":"a line is an assignment, a \"stop\" or an \"evict\", and only one of them"}`,
		`{"line":6,"error":"unknown field \"why\""}`,
		`{"id":"x","line":7,"error":"the group is empty: give \"group\", or group.id in the settings"}`,
		`{"evict":{"topic":"events","group":""},"line":8,"error":"the group is empty, and no assignment has read this topic without one: give \"group\""}`)
}

func TestARangeGivesItsNextAndCanBeSentTwice(t *testing.T) {
	s := newSessionOn(t, 3)
	s.Produce(0, "a", "b", "c", "d")
	s.Produce(1, "a", "b")
	for range 2 {
		s.send(`{"id":"a1","topic":"events","partitions":[0,1],"from":{"0":1,"1":0},"until":{"0":3,"1":1}}`)
		kt.Says(t, errors.New(s.expect("a1", 3, "until").text), `"next":{"0":3,"1":1}`)
	}
	s.send(`{"id":"gap","topic":"events","partitions":[0],"from":{"0":4}}`)
	kt.Says(t, errors.New(s.next().Error), "partition 0 is stored up to offset 3", "at 4")
	for range 2 {
		s.send(`{"evict":{"topic":"events"},"ack":true}`)
		s.hear(`{"ack":true,"evict":{"topic":"events","group":""},"ok":true}`)
		kt.Equal(t, "consumers", len(s.Pool.Stats().Consumers), 0)
	}
}

func TestAnAssignmentIsWatchedPausedAndGivenAnEnd(t *testing.T) {
	s := newSessionOn(t, 2)
	s.Produce(0, "a", "b", "c")
	s.send(`{"id":"a1",$KEY,"partitions":[0,1]}`)
	s.awaitStatus("a1", `"state":"running","partitions":{"0":{"stored":0,"read":3,"end":3},"1":{"stored":0,"read":0,"end":0}}`)
	s.send(`{"pause":"a1"}`, `{"unpause":"a1"}`, `{"pause":"a1"}`, `{"stop_at":"a1","until":{"0":2}}`)
	s.hear(`{"pause":"a1","at":{"0":3,"1":0}}`, `{"unpause":"a1","ok":true}`, `{"pause":"a1","at":{"0":3,"1":0}}`)
	kt.Says(t, errors.New(s.next().text), `{"stop_at":"a1","until":{"0":2},"line":`, "3")
	s.send(`{"status":"a1"}`)
	kt.Says(t, errors.New(s.next().text), `"state":"paused"`)

	s.Produce(0, "d", "e")
	s.send(`{"stop_at":"a1","until":{"0":4,"1":0}}`)
	s.hear(`{"stop_at":"a1","until":{"0":4,"1":0},"ok":true}`)
	s.expect("a1", 4, "until")
	s.send(`{"stop":"a1","ack":true}`, `{"pause":"a1"}`)
	s.hear(`{"stop":"a1","ack":true,"ok":true}`)
	kt.Says(t, errors.New(s.next().Error), `"a1" has finished`)
}

func TestDisjointPartitionsRunSideBySideAndOthersWaitTheirTurn(t *testing.T) {
	s := newSessionOn(t, 2)
	s.Produce(0, "a")
	s.Produce(1, "a", "b", "c")
	s.send(`{"id":"zero",$KEY,"partitions":[0]}`, `{"id":"one",$KEY,"partitions":[1],"until":{"1":1}}`, `{"id":"both",$KEY,"partitions":[0,1]}`)
	s.expect("one", 1, "until")
	s.awaitStatus("zero", `"state":"running","partitions":{"0":{"stored":0,"read":1,"end":1}}`)
	s.send(`{"status":"both"}`, `{"pause":"both"}`, `{"stop_at":"both","until":{"0":1,"1":2}}`, `{"stop":"zero","ack":true}`)
	s.hear(`{"status":"both","state":"waiting","partitions":{}}`, `{"pause":"both","at":{}}`, `{"stop_at":"both","until":{"0":1,"1":2},"ok":true}`)
	s.expect("zero", 1, "stop")
	s.hear(`{"stop":"zero","ack":true,"ok":true}`)
	s.expect("both", 1, "until")
}

func TestAnEvictOfSomePartitionsLeavesTheOthers(t *testing.T) {
	s := newSessionOn(t, 2)
	s.Produce(0, "a")
	s.send(`{"id":"zero",$KEY,"partitions":[0]}`, `{"id":"one",$KEY,"partitions":[1]}`)
	s.awaitStatus("zero", `"state":"running","partitions":{"0":{"stored":0,"read":1,"end":1}}`)
	s.send(`{"evict":{$KEY,"partitions":[0]},"ack":true}`)
	s.expect("zero", 1, "stop")
	s.hear(`{"ack":true,"evict":{"topic":"events","group":"tasks","partitions":[0]},"ok":true}`)
	s.awaitStatus("one", `"state":"running","partitions":{"1":{"stored":0,"read":0,"end":0}}`)
	kt.Equal(t, "consumers", len(s.Pool.Stats().Consumers), 1)
	s.signal()
	s.expect("one", 0, "stop")
}

func TestAPausedAssignmentIsStoppedAtTheEndOfInput(t *testing.T) {
	s := newSession(t)
	s.send(`{"id":"a1",$KEY,"partitions":[0]}`, `{"pause":"a1"}`)
	kt.Must(t, s.in.Close())
	s.hear(`{"pause":"a1","at":{"0":0}}`)
	s.expect("a1", 0, "stop")
}

func TestABadRangeOrOrderIsNamedAndTheWorkerGoesOn(t *testing.T) {
	s := newSession(t)
	s.send(`{"id":"busy",$KEY}`)
	for line, want := range map[string]string{
		`"partitions":[7]`:                                     "partition 7",
		`"partitions":[-1]`:                                    "negative partition -1",
		`"partitions":[]`:                                      "one or more",
		`"partitions":[null]`:                                  "[null]",
		`"partitions":"0"`:                                     "such as [0,1]",
		`"from":{"0":1}`:                                       "choose its partitions",
		`"partitions":[0],"from":{"1":1}`:                      "names partition 1",
		`"partitions":[0],"from":{"00":1}`:                     `partition \"00\"`,
		`"partitions":[0],"from":{"0":-5}`:                     "negative offset -5",
		`"partitions":[0],"from":[1]`:                          "an offset for each partition",
		`"partitions":[0],"until":{"0":null}`:                  "null for partition 0",
		`"partitions":[0],"until":{"0":1.5}`:                   "1.5 for partition 0",
		`"partitions":[0],"from":{"0":9},"until":{"0":8}`:      `8 is before \"from\" 9 for partition 0`,
		`"ack":true`:                                           "answered anyway",
		`{"status":"nobody"}`:                                  `no assignment \"nobody\"`,
		`{"unpause":"nobody"}`:                                 `no assignment \"nobody\"`,
		`{"stop_at":"busy"}`:                                   `needs an \"until\"`,
		`{"stop_at":"busy","until":{"0":1}}`:                   "choose its partitions",
		`{"pause":"busy","until":{"0":1}}`:                     "only one of them",
		`{"pause":"busy","status":"busy"}`:                     "only one of them",
		`{"evict":{"topic":"events","Partitions":[0]}}`:        `unknown field \"Partitions\"`,
		`{"evict":{"topic":"events","partitions":[]},"ack":1}`: "one or more",
	} {
		if !strings.HasPrefix(line, "{") {
			line = `{"id":"x","topic":"events",` + line + "}"
		}
		s.send(line)
		kt.Says(t, errors.New(s.next().text), `"error":`, want)
	}
	s.signal()
	s.expect("busy", 0, "stop")
}
