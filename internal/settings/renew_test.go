package settings

import (
	"crypto/tls"
	"os"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
)

func TestAPoolsNextConnectionShowsARenewedCertificate(t *testing.T) {
	t.Parallel()
	ca := issue(t, nil, "ca")
	old, renewed := issue(t, ca, "old"), issue(t, ca, "renewed")
	var sawRenewed atomic.Bool
	addr := startFake(t, kfake.SeedTopics(1, "events"), kfake.TLS(&tls.Config{
		Certificates: []tls.Certificate{issue(t, ca, "127.0.0.1").pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: poolOf(ca),
		VerifyConnection: func(state tls.ConnectionState) error {
			sawRenewed.CompareAndSwap(false, state.PeerCertificates[0].Equal(renewed.pair.Leaf))
			return nil
		},
	}))
	path := writeFile(t, "me.pem", old.key+old.cert)
	opts, err := mustLoad(t, Sources{Pairs: []string{"security.protocol=SSL", "ssl.ca.pem=" + ca.cert, "ssl.keystore.location=" + path}}).Options()
	check(t, err)
	p := kt.NewProcess(t, opts...)
	kt.Claims(t, p.Lease(pool.Key{Cluster: addr, Topic: "events", Group: "first"}), 1)

	check(t, os.Rename(writeFile(t, "new.pem", renewed.key+renewed.cert), path))
	// The first key keeps the cluster open with the options that it had, and another group needs new connections.
	kt.Claims(t, p.Lease(pool.Key{Cluster: addr, Topic: "events", Group: "second"}), 1)
	kt.Equal(t, "the broker saw the renewed certificate", sawRenewed.Load(), true)
}
