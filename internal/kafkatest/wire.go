package kafkatest

import (
	"context"
	"encoding/binary"
	"net"
	"slices"
	"strings"
	"sync"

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
}

// Dialer routes a client through the Wire. It does not support TLS.
func (w *Wire) Dialer() kgo.Opt {
	return kgo.Dialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return &wireConn{Conn: conn, wire: w}, nil
	})
}

// Count returns how many requests of a kind were sent.
func (w *Wire) Count(key kmsg.Key) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.counts[key]
}

// RefuseCommits has the broker itself refuse the commits of some partitions, or of all, with
// OFFSET_METADATA_TOO_LARGE.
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

// Heal ends all faults.
func (w *Wire) Heal() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.refusing, w.silent = false, false
}

// pass returns what the broker gets for a request, which includes its length.
func (w *Wire) pass(frame []byte) []byte {
	key := kmsg.Key(binary.BigEndian.Uint16(frame[4:]))
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.counts == nil {
		w.counts = map[kmsg.Key]int{}
	}
	w.counts[key]++
	switch {
	case w.silent:
		return nil
	case key == kmsg.OffsetCommit && w.refusing:
		return w.spoilCommit(frame)
	}
	return frame
}

func (w *Wire) spoilCommit(frame []byte) []byte {
	req := kmsg.OffsetCommitRequest{Version: int16(binary.BigEndian.Uint16(frame[6:]))}
	body := 14 + int(binary.BigEndian.Uint16(frame[12:])) // past the client ID
	if req.IsFlexible() {
		body++
	}
	if err := req.ReadFrom(frame[body:]); err != nil {
		panic(err)
	}
	for _, t := range req.Topics {
		for i, p := range t.Partitions {
			if len(w.refused) == 0 || slices.Contains(w.refused, p.Partition) {
				t.Partitions[i].Metadata = new(strings.Repeat("x", 5000))
			}
		}
	}
	frame = req.AppendTo(slices.Clone(frame[:body]))
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	return frame
}

type wireConn struct {
	net.Conn
	wire    *Wire
	partial []byte
}

func (c *wireConn) Write(p []byte) (int, error) {
	c.partial = append(c.partial, p...)
	for len(c.partial) >= 4 {
		size := 4 + int(binary.BigEndian.Uint32(c.partial))
		if len(c.partial) < size {
			break
		}
		frame := c.wire.pass(c.partial[:size])
		c.partial = c.partial[size:]
		if _, err := c.Conn.Write(frame); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}
