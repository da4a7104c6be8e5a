//go:build unix

package main

import (
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/klease-io/klease/internal/testing/kafkatest"
)

// startKafka returns a cluster whose clients may be killed at any moment.
//
// kfake starts no session timer for a new member whose connection closes during JoinGroup, so that
// member keeps its partitions for ever. Apache Kafka expels it. So kfake is not told of closed connections.
func startKafka(t *testing.T) *kafkatest.Cluster {
	if kafkatest.Real() {
		return kafkatest.Start(t)
	}
	return kafkatest.StartFake(t, kfake.ListenFn(func(network, address string) (net.Listener, error) {
		l, err := net.Listen(network, address)
		return lingeringListener{l, t.Context().Done()}, err
	}))
}

type lingeringListener struct {
	net.Listener
	until <-chan struct{}
}

func (l lingeringListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return lingeringConn{conn, l.until}, err
}

// A lingeringConn holds back the error of a Read.
type lingeringConn struct {
	net.Conn
	until <-chan struct{}
}

func (c lingeringConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		<-c.until
	}
	return n, err
}
