package proxy

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

// The faults that a Proxy puts in the history.
const (
	CommitRefused = "commit refused"
	AnswerLost    = "answer to a commit lost"
)

// SharedCommit is noted for a commit with more than one topic.
const SharedCommit = "commit of several topics sent"

// Unwatched has the topics, by name and by ID, whose commits stay out of the history, since the history has room for only one topic in a group.
type Unwatched map[string][16]byte

func (u Unwatched) has(topic string, id [16]byte) bool {
	_, named := u[topic]
	return named || topic == "" && slices.Contains(slices.Collect(maps.Values(u)), id)
}

// sendCommit records a commit in the history. It may hold the commit back, or change it so that the broker refuses it.
func (l *link) sendCommit(req *kmsg.OffsetCommitRequest) awaited {
	held := l.hold(req)
	sent := map[int32]history.Event{} // by partition
	n, refuse := l.requests.Add(1), l.is(RefuseCommits)
	if len(req.Topics) > 1 {
		l.log.Add(history.Event{Kind: history.Noted, Worker: l.worker, Text: SharedCommit})
	}
	for _, t := range req.Topics {
		if l.unwatched.has(t.Topic, t.TopicID) {
			continue
		}
		for i, p := range t.Partitions {
			sent[p.Partition] = history.Event{
				Kind: history.CommitSent, Worker: l.worker, ID: n*100 + int64(l.worker), Group: req.Group, Partition: p.Partition, Next: p.Offset,
				Late: held != nil, Text: fmt.Sprintf("member %s, generation %d", req.MemberID, req.Generation),
			}
			l.log.Add(sent[p.Partition])
			if refuse && (n+int64(i))%4 != 0 {
				t.Partitions[i].Metadata = new(strings.Repeat("x", 5000)) // over offset.metadata.max.bytes
				l.log.Add(history.Event{Kind: history.Fault, Worker: l.worker, Text: CommitRefused})
			}
		}
	}
	resp := &kmsg.OffsetCommitResponse{Version: req.Version}
	return awaited{resp, func() {
		accepted := false
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if e := sent[p.Partition]; p.ErrorCode == 0 && !l.unwatched.has(t.Topic, t.TopicID) {
					e.Kind, e.Text, accepted = history.CommitAccepted, "", true
					l.log.Add(e)
				}
			}
		}
		if held != nil {
			held.accepted <- accepted
		}
	}}
}

// look records in the history the committed offsets that the broker returns to the worker.
func (l *link) look(req *kmsg.OffsetFetchRequest) awaited {
	resp := &kmsg.OffsetFetchResponse{Version: req.Version}
	return awaited{resp, func() {
		for _, g := range resp.Groups {
			for _, t := range g.Topics {
				for _, p := range t.Partitions {
					if g.ErrorCode == 0 && p.ErrorCode == 0 && !l.unwatched.has(t.Topic, t.TopicID) {
						l.log.Add(history.Event{Kind: history.Shown, Worker: l.worker, Group: g.Group, Partition: p.Partition, Next: p.Offset})
					}
				}
			}
		}
	}}
}

// A Held commit has lost its connection, and has yet to reach the broker.
type Held struct {
	Group   string
	Offsets map[int32]int64
	Member  Member

	release  chan struct{}
	accepted chan bool
}

// Hold catches the worker's next commit to group. It returns nil if none comes before ctx is done.
// The caller must call Land.
func (p *Proxy) Hold(ctx context.Context, group string) *Held {
	caught := make(chan *Held, 1)
	p.mu.Lock()
	p.traps[group] = caught
	p.mu.Unlock()
	select {
	case held := <-caught:
		return held
	case <-ctx.Done():
	}
	if p.takeTrap(group) != nil {
		return nil
	}
	return <-caught
}

func (p *Proxy) takeTrap(group string) chan *Held {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer delete(p.traps, group)
	return p.traps[group]
}

// Land sends the commit on, and reports whether the broker has accepted it.
func (h *Held) Land() bool {
	close(h.release)
	select {
	case accepted := <-h.accepted:
		return accepted
	case <-time.After(lastWord):
		return false
	}
}

// hold holds req back if Hold is waiting for a commit to its group. Otherwise it returns nil at once.
func (l *link) hold(req *kmsg.OffsetCommitRequest) *Held {
	watched := slices.IndexFunc(req.Topics, func(t kmsg.OffsetCommitRequestTopic) bool { return !l.unwatched.has(t.Topic, t.TopicID) })
	if watched < 0 {
		return nil
	}
	caught := l.takeTrap(req.Group)
	if caught == nil {
		return nil
	}
	held := &Held{
		Group: req.Group, Offsets: map[int32]int64{}, Member: Member{req.MemberID, req.Generation},
		release: make(chan struct{}), accepted: make(chan bool, 1),
	}
	for _, p := range req.Topics[watched].Partitions {
		held.Offsets[p.Partition] = p.Offset
	}
	hangUp(l.client)
	caught <- held
	<-held.release
	return held
}
