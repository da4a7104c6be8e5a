package settings

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A securedCluster has a listener for each kind of security.
type securedCluster struct {
	ssl, mutualTLS, saslPlaintext, saslSSL string
	user, password                         string
	ca, cert, key                          string // paths
	wrongPassword                          error  // how it answers one
}

func startFake(t *testing.T, opts ...kfake.Opt) string {
	t.Helper()
	cluster, err := kfake.NewCluster(append(opts, kfake.NumBrokers(1))...)
	check(t, err)
	t.Cleanup(cluster.Close)
	return cluster.ListenAddrs()[0]
}

func fakeCluster(t *testing.T) securedCluster {
	ca := issue(t, nil, "ca")
	broker, me := []tls.Certificate{issue(t, ca, "127.0.0.1").pair}, issue(t, ca, "me")
	withSASL := func(opts ...kfake.Opt) string {
		return startFake(t, append(opts, kfake.EnableSASL(), kfake.Superuser("PLAIN", "me", secret),
			kfake.Superuser("SCRAM-SHA-256", "me", secret), kfake.Superuser("SCRAM-SHA-512", "me", secret))...)
	}
	return securedCluster{
		ssl: startFake(t, kfake.TLS(&tls.Config{Certificates: broker})),
		mutualTLS: startFake(t, kfake.TLS(&tls.Config{
			Certificates: broker, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: poolOf(ca),
		})),
		saslPlaintext: withSASL(),
		saslSSL:       withSASL(kfake.TLS(&tls.Config{Certificates: broker})),
		user:          "me",
		password:      secret,
		ca:            writeFile(t, "ca.pem", ca.cert),
		cert:          writeFile(t, "me.pem", me.cert),
		key:           writeFile(t, "me.key", me.key),
		wrongPassword: io.EOF,
	}
}

func apacheKafka(t *testing.T) securedCluster {
	env := func(name string) string { return os.Getenv("KLEASE_TEST_KAFKA_" + name) }
	if env("SSL") == "" {
		t.Skip("needs Apache Kafka: see internal/testing/services/services.sh")
	}
	return securedCluster{
		ssl: env("SSL"), mutualTLS: env("MTLS"), saslPlaintext: env("SASL_PLAINTEXT"), saslSSL: env("SASL_SSL"),
		user: env("USER"), password: env("PASSWORD"),
		ca: env("CA"), cert: env("CERT"), key: env("KEY"),
		wrongPassword: kerr.SaslAuthenticationFailed,
	}
}

func onEachCluster(t *testing.T, test func(*testing.T, securedCluster)) {
	t.Run("kfake", func(t *testing.T) { test(t, fakeCluster(t)) })
	t.Run("kafka", func(t *testing.T) { test(t, apacheKafka(t)) })
}

// connect asks for metadata, which a broker gives only after authentication.
func connect(t *testing.T, brokers string, pairs ...string) error {
	t.Helper()
	s := mustLoad(t, Sources{Brokers: brokers, Pairs: pairs})
	client := newClient(t, s, kgo.SeedBrokers(strings.Split(s.Brokers, ",")...))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	_, err := client.SeedBrokers()[0].Request(ctx, request)
	return err
}

func TestTLSConnectsOnlyToATrustedBroker(t *testing.T) {
	onEachCluster(t, func(t *testing.T, c securedCluster) {
		check(t, connect(t, "ssl://"+c.ssl, "ssl.ca.location="+c.ca))
		for _, hostCheck := range []string{"https", "none"} {
			err := connect(t, "ssl://"+c.ssl, "ssl.ca.pem="+issue(t, nil, "ca").cert, keyHostCheck+"="+hostCheck)
			if _, ok := errors.AsType[x509.UnknownAuthorityError](err); !ok {
				t.Errorf("with host check %s, an untrusted broker gave %v", hostCheck, err)
			}
		}
	})
}

func TestMutualTLSConnectsOnlyWithTheClientCertificate(t *testing.T) {
	onEachCluster(t, func(t *testing.T, c securedCluster) {
		addr, trust := "ssl://"+c.mutualTLS, "ssl.ca.location="+c.ca
		check(t, connect(t, addr, trust, "ssl.certificate.location="+c.cert, "ssl.key.location="+c.key))
		if connect(t, addr, trust) == nil {
			t.Error("connected with no certificate")
		}
	})
}

func TestSASLConnectsOnlyWithTheRightPassword(t *testing.T) {
	onEachCluster(t, func(t *testing.T, c securedCluster) {
		for _, addr := range []string{"sasl_plaintext://" + c.saslPlaintext, "sasl_ssl://" + c.saslSSL} {
			for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
				logIn := func(password string) error {
					return connect(t, addr, "ssl.ca.location="+c.ca,
						"sasl.mechanism="+mechanism, "sasl.username="+c.user, "sasl.password="+password)
				}
				if err := logIn(c.password); err != nil {
					t.Errorf("%s on %s: %v", mechanism, addr, err)
				}
				if err := logIn("wrong"); !errors.Is(err, c.wrongPassword) {
					t.Errorf("%s on %s with a wrong password gave %v; want %v", mechanism, addr, err, c.wrongPassword)
				}
			}
		}
	})
}

func TestTheHostNameIsCheckedUnlessTurnedOff(t *testing.T) {
	ca := issue(t, nil, "ca")
	middle := issue(t, ca, "middle-ca")
	chain := issue(t, middle, "elsewhere.example").pair
	chain.Certificate = append(chain.Certificate, middle.pair.Certificate...)
	addr := "ssl://" + startFake(t, kfake.TLS(&tls.Config{Certificates: []tls.Certificate{chain}}))
	trust := "ssl.ca.pem=" + ca.cert

	if _, ok := errors.AsType[x509.HostnameError](connect(t, addr, trust)); !ok {
		t.Error("a certificate for another host was not refused by name")
	}
	check(t, connect(t, addr, trust, keyHostCheck+"="))
	check(t, connect(t, addr, trust, keyHostCheck+"=none"))
}
