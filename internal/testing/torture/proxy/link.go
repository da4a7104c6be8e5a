package proxy

import (
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

const (
	lastWord = 6 * time.Second // for a broker to answer a commit whose sender has gone
	lateBy   = 2 * time.Second // time enough for a retry and a newer commit
)

// A link is one connection to a broker.
type link struct {
	*Proxy
	client, broker net.Conn

	inFlight sync.Mutex
	commits  map[uint32]commit // by correlation ID
}

type commit struct {
	version int16
	sent    map[int32]history.Event // by partition; there is one topic
}

func (l *link) run() {
	var answers sync.WaitGroup
	answers.Go(l.carryAnswers)
	l.carryRequests()

	l.inFlight.Lock()
	deadline := time.Now()
	if len(l.commits) > 0 {
		deadline = deadline.Add(lastWord)
	}
	l.inFlight.Unlock()
	_ = l.broker.SetReadDeadline(deadline) // If it is closed, the reader has stopped already.
	answers.Wait()
}

func (l *link) carryRequests() {
	for {
		request, err := readFrame(l.client)
		if err != nil {
			return
		}
		if l.is(BlackHole) {
			continue
		}
		if kmsg.Key(binary.BigEndian.Uint16(request)) == kmsg.OffsetCommit {
			request = l.sendCommit(request)
		}
		if _, err := l.broker.Write(framed(request)); err != nil {
			return
		}
	}
}

func (l *link) carryAnswers() {
	defer hangUp(l.client)
	for {
		answer, err := readFrame(l.broker)
		if err != nil {
			return
		}
		switch wasCommit := l.hearCommit(answer); {
		case wasCommit && l.is(LoseAnswers):
			l.log.Add(history.Event{Kind: history.Fault, Worker: l.worker, Text: "answer to a commit lost"})
			return
		case !l.is(BlackHole):
			_, _ = l.client.Write(framed(answer)) // With the client gone, there may still be a commit to hear.
		}
	}
}

// sendCommit puts a commit in the history, and returns what the broker is to get.
func (l *link) sendCommit(frame []byte) []byte {
	req := kmsg.OffsetCommitRequest{Version: int16(binary.BigEndian.Uint16(frame[2:]))}
	body := 10 + int(binary.BigEndian.Uint16(frame[8:])) // past the client ID
	if req.IsFlexible() {
		body++
	}
	l.understood(req.ReadFrom(frame[body:]))
	if l.mode.CompareAndSwap(int32(DelayCommit), int32(Pass)) {
		hangUp(l.client)
		time.Sleep(lateBy)
	}

	c := commit{req.Version, map[int32]history.Event{}}
	n, refuse := l.requests.Add(1), l.is(RefuseCommits)
	for _, t := range req.Topics {
		for i, p := range t.Partitions {
			c.sent[p.Partition] = history.Event{
				Kind: history.CommitSent, Worker: l.worker, ID: n*100 + int64(l.worker), Group: req.Group, Partition: p.Partition, Next: p.Offset,
				Text: fmt.Sprintf("member %s, generation %d", req.MemberID, req.Generation),
			}
			l.log.Add(c.sent[p.Partition])
			if refuse && (n+int64(i))%4 != 0 {
				t.Partitions[i].Metadata = new(strings.Repeat("x", 5000)) // over offset.metadata.max.bytes
				l.log.Add(history.Event{Kind: history.Fault, Worker: l.worker, Text: "commit refused"})
			}
		}
	}
	l.inFlight.Lock()
	defer l.inFlight.Unlock()
	l.commits[binary.BigEndian.Uint32(frame[4:])] = c
	if refuse {
		return req.AppendTo(slices.Clone(frame[:body]))
	}
	return frame
}

// hearCommit reports whether frame answers a commit, and puts what was accepted in the history.
func (l *link) hearCommit(frame []byte) bool {
	correlation := binary.BigEndian.Uint32(frame)
	l.inFlight.Lock()
	c, ok := l.commits[correlation]
	delete(l.commits, correlation)
	l.inFlight.Unlock()
	if !ok {
		return false
	}
	resp, body := kmsg.OffsetCommitResponse{Version: c.version}, 4
	if resp.IsFlexible() {
		body++
	}
	l.understood(resp.ReadFrom(frame[body:]))
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if e := c.sent[p.Partition]; p.ErrorCode == 0 {
				e.Kind, e.Text = history.CommitAccepted, ""
				l.log.Add(e)
			}
		}
	}
	return true
}

func (l *link) understood(err error) {
	if err != nil {
		l.log.Add(history.Event{Kind: history.Broke, Worker: l.worker, Text: "cannot read a commit on the wire: " + err.Error()})
	}
}
