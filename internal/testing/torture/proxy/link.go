package proxy

import (
	"encoding/binary"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

// lastWord is how long a broker has to answer a commit whose sender has disconnected.
const lastWord = 6 * time.Second

// A link is one connection to a broker.
type link struct {
	*Proxy
	client, broker net.Conn

	inFlight sync.Mutex
	awaited  map[uint32]awaited // by correlation ID
}

// An awaited is the pending response to an OffsetCommit or an OffsetFetch.
type awaited struct {
	response kmsg.Response
	heard    func()
}

func (l *link) run() {
	var answers sync.WaitGroup
	answers.Go(l.carryAnswers)
	l.carryRequests()

	l.inFlight.Lock()
	deadline := time.Now()
	if len(l.awaited) > 0 {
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
		if _, err := l.broker.Write(framed(l.send(request))); err != nil {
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
		switch wasCommit := l.hear(answer); {
		case wasCommit && l.is(LoseAnswers):
			l.log.Add(history.Event{Kind: history.Fault, Worker: l.worker, Text: AnswerLost})
			return
		case !l.is(BlackHole):
			_, _ = l.client.Write(framed(answer)) // Even if the client has gone, the answer to a commit may follow and must be recorded.
		}
	}
}

// send looks at a request, and returns what the broker is to get.
func (l *link) send(frame []byte) []byte {
	key := kmsg.Key(binary.BigEndian.Uint16(frame))
	switch key {
	case kmsg.OffsetCommit, kmsg.OffsetFetch, kmsg.JoinGroup, kmsg.Heartbeat, kmsg.ConsumerGroupHeartbeat:
	default:
		return frame
	}
	req := key.Request()
	req.SetVersion(int16(binary.BigEndian.Uint16(frame[2:])))
	body := 10 + int(binary.BigEndian.Uint16(frame[8:])) // past the client ID
	if req.IsFlexible() {
		body++
	}
	l.understood(key, req.ReadFrom(frame[body:]))

	await := func(answer awaited) {
		l.inFlight.Lock()
		defer l.inFlight.Unlock()
		l.awaited[binary.BigEndian.Uint32(frame[4:])] = answer
	}
	switch req := req.(type) {
	case *kmsg.OffsetCommitRequest:
		await(l.sendCommit(req))
		return req.AppendTo(frame[:body:body])
	case *kmsg.OffsetFetchRequest:
		await(l.look(req))
	default:
		l.seeMember(req)
	}
	return frame
}

// hear reports whether frame answers a commit.
func (l *link) hear(frame []byte) bool {
	correlation := binary.BigEndian.Uint32(frame)
	l.inFlight.Lock()
	a, ok := l.awaited[correlation]
	delete(l.awaited, correlation)
	l.inFlight.Unlock()
	if !ok {
		return false
	}
	key, body := kmsg.Key(a.response.Key()), 4
	if a.response.IsFlexible() {
		body++
	}
	l.understood(key, a.response.ReadFrom(frame[body:]))
	a.heard()
	return key == kmsg.OffsetCommit
}

func (l *link) understood(key kmsg.Key, err error) {
	if err != nil {
		l.log.Add(history.Event{Kind: history.Broke, Worker: l.worker, Text: fmt.Sprintf("cannot read %s on the wire: %v", key.Name(), err)})
	}
}
