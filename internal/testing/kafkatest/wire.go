package kafkatest

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Wire stands between some clients and the brokers. It counts their requests and brings about
// faults that work on Apache Kafka as well as on kfake. The zero value passes everything on.
type Wire struct {
	mu       sync.Mutex
	counts   map[kmsg.Key]int
	refusing bool
	refused  []int32 // or all
	silent   bool
	holding  chan<- func() // takes the next commit
	metadata func(*kmsg.MetadataResponse)

	opened, closed atomic.Int64 // connections
}

// Dialer routes a client through the Wire. It does not support TLS.
func (w *Wire) Dialer() kgo.Opt {
	return kgo.Dialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		w.opened.Add(1)
		return &wireConn{Conn: conn, wire: w}, nil
	})
}

// Connections returns how many were ever opened, and how many of those the clients have not closed.
func (w *Wire) Connections() (opened, open int) {
	closed := w.closed.Load()
	all := w.opened.Load()
	return int(all), int(all - closed)
}

// Count returns how many requests of a kind were sent.
func (w *Wire) Count(key kmsg.Key) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.counts[key]
}

// RefuseCommits keeps the commits of some partitions, or of all, from the broker, and answers them
// with OFFSET_METADATA_TOO_LARGE, which franz-go does not retry.
func (w *Wire) RefuseCommits(partitions ...int32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.refusing, w.refused = true, partitions
}

// Silence swallows every request, like a broker that never answers.
func (w *Wire) Silence() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.silent = true
}

// HoldCommit keeps back the next commit and breaks its connection, as the client sees it. deliver has it reach the broker after all.
func (w *Wire) HoldCommit() (deliver func()) {
	held := make(chan func(), 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.holding = held
	return func() { (<-held)() }
}

// AmendMetadata has change applied to every answer to a metadata request.
func (w *Wire) AmendMetadata(change func(*kmsg.MetadataResponse)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.metadata = change
}

// Heal ends all faults.
func (w *Wire) Heal() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.refusing, w.silent, w.metadata = false, false, nil
}

// note counts a request, and says what becomes of it.
func (w *Wire) note(key kmsg.Key) (silent bool, refuses func(partition int32) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.counts == nil {
		w.counts = map[kmsg.Key]int{}
	}
	w.counts[key]++
	if refused := w.refused; key == kmsg.OffsetCommit && w.refusing {
		refuses = func(partition int32) bool { return len(refused) == 0 || slices.Contains(refused, partition) }
	}
	return w.silent, refuses
}

// A wireConn takes refused partitions out of a commit, and puts their errors into its answer.
// A frame is a request or an answer, with its length in front.
type wireConn struct {
	net.Conn
	wire     *Wire
	unsent   []byte
	unread   []byte
	refusals sync.Map // of *kmsg.OffsetCommitResponse, by correlation ID
	lookups  sync.Map // the versions of metadata requests, likewise
	closing  sync.Once
}

func (c *wireConn) Close() error {
	c.closing.Do(func() { c.wire.closed.Add(1) })
	return c.Conn.Close()
}

var order = binary.BigEndian

func (c *wireConn) Write(p []byte) (int, error) {
	c.unsent = append(c.unsent, p...)
	for len(c.unsent) >= 4 && len(c.unsent) >= 4+int(order.Uint32(c.unsent)) {
		size := 4 + order.Uint32(c.unsent)
		frame := c.unsent[:size]
		c.unsent = c.unsent[size:]
		silent, refuses := c.wire.note(kmsg.Key(order.Uint16(frame[4:])))
		if silent {
			continue
		}
		if c.hold(frame) {
			return len(p), c.Close()
		}
		if order.Uint16(frame[4:]) == uint16(kmsg.Metadata) {
			c.lookups.Store(order.Uint32(frame[8:]), int16(order.Uint16(frame[6:])))
		}
		if refuses != nil {
			frame = c.withhold(frame, refuses)
		}
		if _, err := c.Conn.Write(frame); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (c *wireConn) hold(frame []byte) bool {
	c.wire.mu.Lock()
	defer c.wire.mu.Unlock()
	if c.wire.holding == nil || kmsg.Key(order.Uint16(frame[4:])) != kmsg.OffsetCommit {
		return false
	}
	c.wire.holding <- func() {
		conn, err := net.Dial("tcp", c.RemoteAddr().String())
		if err != nil {
			panic(err)
		}
		defer conn.Close() //nolint:errcheck // The test sees whether it arrived.
		_, _ = conn.Write(frame)
		_, _ = conn.Read(make([]byte, 1))
	}
	c.wire.holding = nil
	return true
}

func (c *wireConn) withhold(frame []byte, refuses func(int32) bool) []byte {
	req := &kmsg.OffsetCommitRequest{Version: int16(order.Uint16(frame[6:]))}
	refusal := &kmsg.OffsetCommitResponse{Version: req.Version}
	return rewrite(frame, 14+int(order.Uint16(frame[12:])), req, func() {
		t := &req.Topics[0]
		refusal.Topics = []kmsg.OffsetCommitResponseTopic{{Topic: t.Topic, TopicID: t.TopicID}}
		t.Partitions = slices.DeleteFunc(t.Partitions, func(p kmsg.OffsetCommitRequestTopicPartition) bool {
			if refuses(p.Partition) {
				refusal.Topics[0].Partitions = append(refusal.Topics[0].Partitions,
					kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: kerr.OffsetMetadataTooLarge.Code})
			}
			return refuses(p.Partition)
		})
		c.refusals.Store(order.Uint32(frame[8:]), refusal)
	})
}

func (c *wireConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		frame := make([]byte, 4)
		if _, err := io.ReadFull(c.Conn, frame); err != nil {
			return 0, err
		}
		frame = append(frame, make([]byte, order.Uint32(frame))...)
		if _, err := io.ReadFull(c.Conn, frame[4:]); err != nil {
			return 0, err
		}
		c.unread = c.amend(frame)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *wireConn) amend(frame []byte) []byte {
	c.wire.mu.Lock()
	change := c.wire.metadata
	c.wire.mu.Unlock()
	if version, ok := c.lookups.LoadAndDelete(order.Uint32(frame[4:])); ok && change != nil {
		resp := &kmsg.MetadataResponse{Version: version.(int16)}
		return rewrite(frame, 8, resp, func() { change(resp) })
	}
	stored, ok := c.refusals.LoadAndDelete(order.Uint32(frame[4:]))
	if !ok {
		return frame
	}
	refusal := stored.(*kmsg.OffsetCommitResponse)
	resp := &kmsg.OffsetCommitResponse{Version: refusal.Version}
	return rewrite(frame, 8, resp, func() {
		for _, t := range resp.Topics {
			refusal.Topics[0].Partitions = append(refusal.Topics[0].Partitions, t.Partitions...)
		}
		resp.Topics = refusal.Topics
	})
}

type message interface {
	IsFlexible() bool
	ReadFrom([]byte) error
	AppendTo([]byte) []byte
}

// rewrite reads the message that follows a frame's header, changes it, and frames it again.
func rewrite(frame []byte, header int, m message, change func()) []byte {
	if m.IsFlexible() {
		header++ // no tags
	}
	if err := m.ReadFrom(frame[header:]); err != nil {
		panic(err)
	}
	change()
	frame = m.AppendTo(slices.Clone(frame[:header]))
	order.PutUint32(frame, uint32(len(frame)-4))
	return frame
}
