package settings

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"slices"
	"strings"
)

const (
	convertStore = "convert it to PEM (docs/client-settings.md has the commands)"
	decryptKey   = "decrypt the key with `openssl pkey -in KEY -out NEW`"
)

// tlsSettings say where the certificates are; config reads them.
type tlsSettings struct {
	ca, cert, key          entry // each a path, PEM text, or not given
	skipHostCheck          bool
	minVersion, maxVersion uint16
}

func newTLSSettings(t *table) (*tlsSettings, error) {
	for _, key := range []string{keyTruststoreType, keyKeystoreType} {
		switch e := t.get(key); strings.ToUpper(e.value) {
		case "", "PEM":
		case "JKS", "PKCS12":
			return nil, e.errorf("%s is not supported; %s and set the type to PEM", strings.ToUpper(e.value), convertStore)
		default:
			return nil, e.errorf("must be PEM")
		}
	}
	if e := t.get(keyVerify); e.value != "" && !strings.EqualFold(e.value, "true") {
		return nil, e.errorf("certificates are always verified; trust the broker's with %s, and skip the host name check with %s=none", keyCA, keyHostCheck)
	}

	s := &tlsSettings{
		ca:   t.get(keyTruststore, keyTruststorePEM, keyCA, keyCAPEM),
		cert: t.get(keyKeystore, keyKeystoreChain, keyCert, keyCertPEM),
		key:  t.get(keyKeystore, keyKeystoreKey, keyKey, keyKeyPEM),
	}
	if s.ca.key == keyCA && s.ca.value == "probe" { // librdkafka's word for the system's roots
		s.ca = entry{}
	}
	switch {
	case s.cert.value != "" && s.key.value == "":
		return nil, s.cert.errorf("a client certificate needs its key; set %s or %s", keyKey, keyKeystoreKey)
	case s.cert.value == "" && s.key.value != "":
		return nil, s.key.errorf("a client key needs its certificate; set %s or %s", keyCert, keyKeystoreChain)
	}

	// This is the one key for which empty differs from absent.
	if e, ok := t.entries[keyHostCheck]; ok && !strings.EqualFold(e.value, "https") {
		if e.value != "" && !strings.EqualFold(e.value, "none") {
			return nil, e.errorf("must be https, none or empty")
		}
		s.skipHostCheck = true
	}
	return s, s.limitVersions(t)
}

func (s *tlsSettings) limitVersions(t *table) error {
	s.minVersion, s.maxVersion = tls.VersionTLS12, tls.VersionTLS13
	if e := t.get(keyTLSVersions); e.value != "" {
		names := splitList(e.value)
		if !slices.Contains(names, "tlsv1.2") {
			s.minVersion = tls.VersionTLS13
		}
		if !slices.Contains(names, "tlsv1.3") {
			s.maxVersion = tls.VersionTLS12
		}
		if s.minVersion > s.maxVersion {
			return e.errorf("must include TLSv1.2 or TLSv1.3")
		}
	}
	// In Java this names the newest version to offer, so a newer one does no harm.
	if e := t.get(keyTLSProtocol); !slices.Contains([]string{"", "tls", "tlsv1.2", "tlsv1.3"}, strings.ToLower(e.value)) {
		return e.errorf("must be TLS, TLSv1.2 or TLSv1.3")
	}
	return nil
}

func (s *tlsSettings) config() (*tls.Config, error) {
	config := &tls.Config{MinVersion: s.minVersion, MaxVersion: s.maxVersion}
	if s.ca.value != "" {
		certs, err := readPEM(s.ca)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(certs) {
			return nil, s.ca.errorf("holds no valid certificate; give the CA's certificate in PEM")
		}
	}
	if s.cert.value != "" {
		pair, err := s.clientCertificate()
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if s.skipHostCheck {
		// crypto/tls can only turn off both checks, so the chain is verified here.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return verifyChain(state.PeerCertificates, config.RootCAs)
		}
	}
	return config, nil
}

func (s *tlsSettings) clientCertificate() (tls.Certificate, error) {
	cert, err := readPEM(s.cert)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readPEM(s.key)
	if err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return tls.Certificate{}, s.cert.errorf("with the key from %s: %w", s.key, err)
	}
	return pair, nil
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	if len(chain) == 0 {
		return errors.New("tls: the broker sent no certificate")
	}
	opts := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, cert := range chain[1:] {
		opts.Intermediates.AddCert(cert)
	}
	if _, err := chain[0].Verify(opts); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}
