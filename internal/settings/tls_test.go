package settings

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func poolOf(ca *identity) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.pair.Leaf)
	return pool
}

func TestEveryWayOfGivingCertificatesGivesTheSameOnes(t *testing.T) {
	ca := issue(t, nil, "ca")
	me := issue(t, ca, "me")
	path := func(text string) string { return filepath.ToSlash(writeFile(t, "some.pem", text)) }
	inline := func(lineEnd string, keys ...string) (text string) {
		for i, pem := range []string{ca.cert, me.cert, me.key} {
			text += keys[i] + "=" + strings.ReplaceAll(strings.TrimSpace(pem), "\n", lineEnd) + "\n"
		}
		return text
	}
	const types = "ssl.truststore.type=PEM\nssl.keystore.type=PEM\n"
	java := []string{keyTruststorePEM, keyKeystoreChain, keyKeystoreKey}
	librdkafka := []string{keyCAPEM, keyCertPEM, keyKeyPEM}
	for name, text := range map[string]string{
		"Java files":       types + "ssl.truststore.location=" + path(ca.cert) + "\nssl.keystore.location=" + path(me.key+me.cert),
		"Java text":        types + inline(" \\\n  ", java...),
		"Java text joined": types + inline("\\\n", java...),
		"librdkafka files": "ssl.ca.location=" + path("\ufeff"+strings.ReplaceAll(ca.cert, "\n", "\r\n")) +
			"\nssl.certificate.location=" + path("Bag Attributes\n"+me.cert) + "\nssl.key.location=" + path(me.key),
		"librdkafka text":  inline(`\n`, librdkafka...),
		"written-out \\n":  inline(`\\n`, librdkafka...),
		"a later spelling": "ssl.truststore.location=absent.jks\n" + inline(`\n`, librdkafka...),
		"a folder of CAs":  inline(`\n`, librdkafka...) + "ssl.ca.location=" + filepath.ToSlash(filepath.Dir(path(ca.cert))),
	} {
		t.Run(name, func(t *testing.T) {
			s := mustLoad(t, file(t, "security.protocol=SSL\n"+text))
			config := tlsConfig(t, s)
			if !config.RootCAs.Equal(poolOf(ca)) || len(config.Certificates) != 1 ||
				!config.Certificates[0].Leaf.Equal(me.pair.Leaf) || config.InsecureSkipVerify || len(s.Warnings) > 0 {
				t.Errorf("got %+v and warnings %q", config, s.Warnings)
			}
		})
	}
}

func TestAClientSendsItsChainInOrderAndNoOtherCertificate(t *testing.T) {
	ca := issue(t, nil, "ca")
	middle := issue(t, ca, "middle-ca")
	me := issue(t, middle, "me")
	path := writeFile(t, "all.pem", ca.cert+issue(t, nil, "other-ca").cert+me.key+me.cert+middle.cert)
	got := tlsConfig(t, mustLoad(t, Sources{Pairs: []string{"security.protocol=SSL", "ssl.keystore.location=" + path}})).Certificates[0]
	if !reflect.DeepEqual(got.Certificate, [][]byte{me.pair.Leaf.Raw, middle.pair.Leaf.Raw, ca.pair.Leaf.Raw}) {
		t.Errorf("the chain has %d certificates, or the wrong ones", len(got.Certificate))
	}
}

func TestAChainIsWholeWhenTwoOfItsIssuersShareAName(t *testing.T) {
	ca := issue(t, nil, "ca")
	old, renewed := issue(t, ca, "middle-ca"), issue(t, ca, "middle-ca")
	me := issue(t, renewed, "me")
	path := writeFile(t, "all.pem", me.key+me.cert+old.cert+renewed.cert)
	got := tlsConfig(t, mustLoad(t, Sources{Pairs: []string{"security.protocol=SSL", "ssl.keystore.location=" + path}})).Certificates[0]
	if !reflect.DeepEqual(got.Certificate, [][]byte{me.pair.Leaf.Raw, renewed.pair.Leaf.Raw}) {
		t.Errorf("the chain has %d certificates, or the wrong ones", len(got.Certificate))
	}
}

func TestCertificatesAreReadAgainForEachClient(t *testing.T) {
	old, renewed := issue(t, nil, "ca"), issue(t, nil, "ca")
	path := writeFile(t, "all.pem", old.key+old.cert)
	s := mustLoad(t, Sources{Pairs: []string{"security.protocol=SSL", "ssl.ca.location=" + path, "ssl.keystore.location=" + path}})

	check(t, os.WriteFile(path, []byte(renewed.key+renewed.cert), 0o600))
	if config := tlsConfig(t, s); !config.RootCAs.Equal(poolOf(renewed)) || !config.Certificates[0].Leaf.Equal(renewed.pair.Leaf) {
		t.Error("a new client got the old certificates")
	}
	check(t, os.Remove(path))
	if _, err := s.Options(); err == nil || !strings.Contains(err.Error(), "all.pem") {
		t.Errorf("Options gave %v; want an error that names the missing file", err)
	}
}

func TestUnusableCertificatesAreRefusedAtLoad(t *testing.T) {
	me, other := issue(t, nil, "me"), issue(t, nil, "other")
	cert := "ssl.certificate.pem=" + me.cert
	for _, c := range []struct {
		want  string
		pairs []string
	}{
		{"absent.pem", []string{"ssl.ca.location=absent.pem"}},
		{"ssl.ca.location: read", []string{"ssl.ca.location=ca.pemsasl.password=" + secret}},
		{"the JKS store is damaged", []string{"ssl.truststore.location=" + writeFile(t, "a.jks", "\xfe\xed\xfe\xed\x00")}},
		{"not a regular file", []string{"ssl.keystore.location=" + t.TempDir()}},
		{"no valid certificate", []string{"ssl.ca.pem=" + me.key}},
		{"no END line", []string{"ssl.ca.pem=" + me.cert[:80]}},
		{"block 1 is damaged", []string{"ssl.ca.pem=" + me.cert[:80] + "?" + me.cert[80:]}},
		{"needs its key", []string{cert}},
		{"needs its certificate", []string{"ssl.key.pem=" + me.key}},
		{"does not match", []string{cert, "ssl.key.pem=" + other.key}},
		{"takes a path", []string{cert, "ssl.key.location=" + me.key + secret}},
		{"set ssl.key.password", []string{cert, "ssl.key.pem=" + strings.ReplaceAll(me.key, "PRIVATE", "ENCRYPTED PRIVATE")}},
	} {
		wantRefusal(t, Sources{Pairs: append(c.pairs, "security.protocol=SSL")}, c.want)
	}
}

func TestEnabledProtocolsBoundTheTLSVersion(t *testing.T) {
	for value, want := range map[string][2]uint16{
		"TLSv1.3":               {tls.VersionTLS13, tls.VersionTLS13},
		"TLSv1.2,TLSv1.1,TLSv1": {tls.VersionTLS12, tls.VersionTLS12},
		"":                      {tls.VersionTLS12, tls.VersionTLS13},
	} {
		config := tlsConfig(t, mustLoad(t, file(t, "security.protocol=SSL\nssl.enabled.protocols="+value)))
		if got := [2]uint16{config.MinVersion, config.MaxVersion}; got != want {
			t.Errorf("%q gave versions %x; want %x", value, got, want)
		}
	}
}
