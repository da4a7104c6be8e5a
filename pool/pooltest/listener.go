package pooltest

import (
	"context"
	"errors"
	"net"
	"sync"
)

// A listener gives the broker its connections. It can stop serving its port and start again, while
// the broker keeps its data. The Rig's own client connects through pipes, which work throughout.
type listener struct {
	addr     net.Addr
	incoming chan net.Conn
	closed   chan struct{}
	closing  sync.Once

	// reserved is both ends of a connection to the port. While it is open, the system does not give
	// the port to another test's broker, which the pool would then mistake for this one.
	reserved [2]net.Conn

	port      net.Listener // nil while stopped
	accepting sync.WaitGroup
	conns     sync.Map // has each open *portConn as a key
}

// A portConn is a connection that came through the port.
type portConn struct {
	net.Conn
	listener *listener
}

func (c *portConn) Close() error {
	c.listener.conns.Delete(c)
	return c.Conn.Close()
}

func listen() (*listener, error) {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &listener{addr: port.Addr(), incoming: make(chan net.Conn), closed: make(chan struct{})}
	if l.reserved[0], err = net.Dial("tcp", l.addr.String()); err != nil {
		return nil, errors.Join(err, port.Close())
	}
	if l.reserved[1], err = port.Accept(); err != nil {
		return nil, errors.Join(err, port.Close(), l.reserved[0].Close())
	}
	l.serve(port)
	return l, nil
}

func (l *listener) serve(port net.Listener) {
	l.port = port
	l.accepting.Go(func() {
		for {
			conn, err := port.Accept()
			if err != nil {
				return
			}
			tracked := &portConn{conn, l}
			l.conns.Store(tracked, nil)
			l.offer(tracked)
		}
	})
}

func (l *listener) offer(conn net.Conn) {
	select {
	case l.incoming <- conn:
	case <-l.closed:
		_ = conn.Close()
	}
}

// dial connects to the broker through a pipe.
func (l *listener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	l.offer(server)
	return client, nil
}

func (l *listener) stopped() bool { return l.port == nil }

// stop closes the port and every connection that came through it.
func (l *listener) stop() {
	if l.stopped() {
		return
	}
	_ = l.port.Close()
	l.port = nil
	l.accepting.Wait()
	for conn := range l.conns.Range {
		_ = conn.(*portConn).Close() // The broker may have closed it just now.
	}
}

// start opens the port again after stop.
func (l *listener) start() error {
	port, err := net.Listen("tcp", l.addr.String())
	if err == nil {
		l.serve(port)
	}
	return err
}

// release gives the port back to the system.
func (l *listener) release() {
	_ = l.Close()
	l.stop()
	for _, conn := range l.reserved {
		_ = conn.Close()
	}
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.incoming:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close ends Accept. The broker calls it more than once.
func (l *listener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}
