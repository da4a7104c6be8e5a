package fetcher

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (r *ration) dialGated(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := r.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &gatedConn{Conn: conn, ration: r}, nil
}

// A gatedConn hands over the length of a fetch's answer, for which franz-go allocates, only with a permit.
// franz-go writes each request in one call, and has one fetch at a time on a connection of its own.
type gatedConn struct {
	net.Conn
	ration    *ration
	fetchSent atomic.Bool

	mu       sync.Mutex
	deadline time.Time // for reading
}

func (c *gatedConn) Write(request []byte) (int, error) {
	c.fetchSent.Store(len(request) > 6 && binary.BigEndian.Uint16(request[4:]) == uint16(kmsg.Fetch))
	return c.Conn.Write(request)
}

func (c *gatedConn) Read(p []byte) (int, error) {
	const lengthBytes = 4
	if len(p) < lengthBytes || !c.fetchSent.Swap(false) {
		return c.Conn.Read(p)
	}
	n, err := io.ReadAtLeast(c.Conn, p, lengthBytes)
	if err == nil && binary.BigEndian.Uint32(p) > smallAnswer {
		c.awaitPermit()
	}
	return n, err
}

func (c *gatedConn) SetReadDeadline(deadline time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deadline = deadline
	return c.Conn.SetReadDeadline(deadline)
}

// awaitPermit does not count the wait against the broker. A deadline that changes meanwhile is how franz-go cancels a read.
func (c *gatedConn) awaitPermit() {
	c.mu.Lock()
	deadline, left := c.deadline, time.Until(c.deadline)
	c.mu.Unlock()
	c.ration.admit()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !deadline.IsZero() && c.deadline.Equal(deadline) {
		_ = c.Conn.SetReadDeadline(time.Now().Add(left)) // If the connection is closed, the next read says so.
	}
}
