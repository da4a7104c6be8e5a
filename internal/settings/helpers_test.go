package settings

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
)

// secret stands for a password wherever a test checks that none is shown.
const secret = "hunter2"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func file(t *testing.T, text string) Sources {
	t.Helper()
	return Sources{File: writeFile(t, "client.properties", text)}
}

func mustLoad(t *testing.T, src Sources) *Settings {
	t.Helper()
	s, err := Load(src)
	check(t, err)
	return s
}

func wantRefusal(t *testing.T, src Sources, want string) {
	t.Helper()
	_, err := Load(src)
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
		t.Errorf("Load gave %v; want an error with %q and no secret", err, want)
	}
}

// newClient makes a client with no group. It dials nothing until it is used.
func newClient(t *testing.T, s *Settings, extra ...kgo.Opt) *kgo.Client {
	t.Helper()
	opts, err := s.Options()
	check(t, err)
	client, err := kgo.NewClient(append(append(opts, kgo.DisableClientMetrics()), extra...)...)
	check(t, err)
	t.Cleanup(client.Close)
	return client
}

// firstMessage returns what the one mechanism, which must have the name, would send to the broker at addr.
func firstMessage(t *testing.T, s *Settings, name, addr string) (string, error) {
	t.Helper()
	mechanisms, _ := newClient(t, s).OptValue(kgo.SASL).([]sasl.Mechanism)
	if len(mechanisms) != 1 || mechanisms[0].Name() != name {
		t.Fatalf("mechanisms are %v; want %s alone", mechanisms, name)
	}
	_, message, err := mechanisms[0].Authenticate(t.Context(), addr)
	return string(message), err
}

// plainLogin returns the "user:password" that the PLAIN mechanism would send.
func plainLogin(t *testing.T, s *Settings) string {
	t.Helper()
	message, err := firstMessage(t, s, "PLAIN", "")
	check(t, err)
	return strings.ReplaceAll(message[1:], "\x00", ":")
}

func tlsConfig(t *testing.T, s *Settings) *tls.Config {
	t.Helper()
	if s.tls == nil {
		return nil
	}
	config, err := s.tls.config()
	if err != nil {
		t.Fatal(err)
	}
	return config
}

// An identity is a certificate and its key.
type identity struct {
	pair      tls.Certificate
	cert, key string // PEM
}

// issue makes a certificate for an address or a name; one that ends in "ca" can
// issue others. With no issuer it signs itself.
func issue(t *testing.T, issuer *identity, name string) *identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(time.Hour),
		IsCA:                  strings.HasSuffix(name, "ca"),
		BasicConstraintsValid: true,
	}
	if ip := net.ParseIP(name); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{name}
	}
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if issuer != nil {
		signer = issuer.pair
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	id := &identity{
		cert: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		key:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
	}
	id.pair, err = tls.X509KeyPair([]byte(id.cert), []byte(id.key))
	check(t, err)
	return id
}
