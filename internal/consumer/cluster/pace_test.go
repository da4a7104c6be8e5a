package cluster

import (
	"context"
	"fmt"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestOnlyABrokerThatHasJustComplainedIsDialledAtAPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pacer
		dial := p.around(func(context.Context, string, string) (net.Conn, error) { return nil, nil })
		wantFourDialsToTake := func(when, address string, want time.Duration) {
			t.Helper()
			began := time.Now()
			var dialling sync.WaitGroup
			for range 4 {
				dialling.Go(func() { _, _ = dial(t.Context(), "tcp", address) })
			}
			dialling.Wait()
			if took := time.Since(began); took != want {
				t.Errorf("%s, four dials to %s took %v, want %v", when, address, took, want)
			}
		}
		small := kgo.BrokerMetadata{Host: "small", Port: 9098}

		p.OnBrokerConnect(small, 0, nil, kerr.SaslAuthenticationFailed)
		wantFourDialsToTake("after a wrong password", "small:9098", 0)
		p.OnBrokerConnect(small, 0, nil, fmt.Errorf("%w: Too many connects", kerr.SaslAuthenticationFailed))
		wantFourDialsToTake("after the complaint", "small:9098", 4*dialEvery)
		wantFourDialsToTake("after another's complaint", "large:9098", 0)
		time.Sleep(paceFor)
		wantFourDialsToTake("long after", "small:9098", 0)
	})
}
