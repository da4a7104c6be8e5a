// Package proxy stands between one worker and the brokers. It brings about the network's faults, and
// puts every commit and its answer in the history. It lives in the harness, so it hears the answer
// to a worker that has been killed.
package proxy

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

// A Mode is what a Proxy does to the traffic.
type Mode int32

// The modes.
const (
	Pass          Mode = iota
	BlackHole          // nothing gets through, either way
	RefuseCommits      // the broker refuses them, for all partitions or some
	LoseAnswers        // the broker gets each commit, and the connection drops in place of its answer
)

// A Proxy serves one worker, across its restarts.
type Proxy struct {
	worker    int
	brokers   []string
	unwatched Unwatched
	log       *history.Log
	listener  net.Listener
	mode      atomic.Int32
	requests  atomic.Int64
	serving   sync.WaitGroup

	mu      sync.Mutex
	clients map[net.Conn]bool
	members map[string]heartbeat  // the last of each group
	traps   map[string]chan *Held // by group
}

// Listen starts a Proxy on loopback. It connects to the given brokers and to nothing else.
func Listen(worker int, brokers []string, unwatched Unwatched, log *history.Log) (*Proxy, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{worker: worker, brokers: brokers, unwatched: unwatched, log: log, listener: listener, clients: map[net.Conn]bool{}, members: map[string]heartbeat{}, traps: map[string]chan *Held{}}
	p.serving.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.serving.Go(func() { p.serve(client) })
		}
	})
	return p, nil
}

// Dialer returns a dial function that goes through the Proxy at addr.
func Dialer(addr string) func(ctx context.Context, network, broker string) (net.Conn, error) {
	return func(ctx context.Context, network, broker string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		// The Proxy answers only once it has connected to the broker, so that a broker that is down shows as a failed dial.
		stop := context.AfterFunc(ctx, func() { hangUp(conn) })
		if _, err = conn.Write(framed([]byte(broker))); err == nil {
			_, err = readFrame(conn)
		}
		if !stop() {
			err = ctx.Err()
		}
		if err != nil {
			hangUp(conn)
			return nil, &net.OpError{Op: "dial", Net: network, Addr: conn.RemoteAddr(), Err: err}
		}
		return conn, nil
	}
}

// Addr is for Dialer.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Set changes the mode. Leaving BlackHole cuts the connections, whose streams have holes.
func (p *Proxy) Set(m Mode) {
	if p.is(BlackHole) {
		p.Cut()
	}
	p.mode.Store(int32(m))
}

func (p *Proxy) is(m Mode) bool { return Mode(p.mode.Load()) == m }

// Cut drops every connection.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for client := range p.clients {
		hangUp(client)
	}
}

// Close returns when nothing more will be written to the history. The worker must be gone.
func (p *Proxy) Close() {
	hangUp(p.listener)
	p.serving.Wait()
}

func (p *Proxy) serve(client net.Conn) {
	p.mu.Lock()
	p.clients[client] = true
	p.mu.Unlock()
	defer func() {
		hangUp(client)
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.clients, client)
	}()

	target, err := readFrame(client)
	if err != nil || !slices.Contains(p.brokers, string(target)) {
		return
	}
	broker, err := (&net.Dialer{Timeout: time.Second}).DialContext(context.Background(), "tcp", string(target))
	if err != nil {
		return
	}
	defer hangUp(broker)
	if !p.is(BlackHole) {
		_, _ = client.Write(framed(nil)) // If it has gone, the next read says so.
	}
	(&link{Proxy: p, client: client, broker: broker, awaited: map[uint32]awaited{}}).run()
}

func hangUp(c io.Closer) { _ = c.Close() }

func framed(body []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func readFrame(r io.Reader) ([]byte, error) {
	var size [4]byte
	if _, err := io.ReadFull(r, size[:]); err != nil {
		return nil, err
	}
	body := make([]byte, binary.BigEndian.Uint32(size[:]))
	_, err := io.ReadFull(r, body)
	return body, err
}
