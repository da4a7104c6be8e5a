package settings

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

// A store is a setting that holds or names certificates and keys, with the passwords that open it.
// As in Java, a file's content says what it is, whatever its type is set to.
type store struct {
	entry
	password, keyPassword secretSetting
	wantKeys              bool // Without it keys are left alone, and need no password.
}

// A secretSetting has its key even if it was not given, for an error to name.
type secretSetting struct{ key, value string }

// contents is what a store holds.
type contents struct {
	certs []*x509.Certificate
	keys  []crypto.PrivateKey
}

func (s store) read() (c contents, err error) {
	if !strings.HasSuffix(s.key, ".location") {
		if c, err = s.fromPEM(s.value); err != nil {
			return c, s.errorf("%w", err)
		}
		return c, nil
	}
	if strings.Contains(s.value, "-----BEGIN") {
		return c, s.errorf("takes a path; PEM text goes in %s, %s or %s", keyCAPEM, keyCertPEM, keyKeyPEM)
	}
	if files, err := os.ReadDir(s.value); err == nil && strings.HasSuffix(s.key, ".ca.location") {
		for _, f := range files {
			// What is not a certificate is passed over, as OpenSSL does in /etc/ssl/certs.
			found, _ := s.fromFile(filepath.Join(s.value, f.Name()))
			c.certs = append(c.certs, found.certs...)
		}
		return c, nil
	}
	if c, err = s.fromFile(s.value); err != nil {
		return c, s.errorf("read %s: %w", quotePath(s.value), err)
	}
	return c, nil
}

func (s store) fromFile(path string) (contents, error) {
	data, err := readRegular(path)
	text := decodeText(data)
	switch {
	case err != nil:
		return contents{}, err
	case bytes.HasPrefix(data, []byte("\xfe\xed\xfe\xed")):
		return s.fromJKS(data)
	case strings.Contains(text, "-----BEGIN"):
		return s.fromPEM(text)
	case bytes.HasPrefix(data, []byte{0x30}): // an ASN.1 sequence
		if certs, err := x509.ParseCertificates(data); err == nil {
			return contents{certs: certs}, nil
		}
		return s.fromPKCS12(data)
	}
	return contents{}, errors.New("not PEM, JKS or PKCS12; `keytool -importkeystore -deststoretype PKCS12` converts other stores")
}

func (s store) fromPEM(text string) (c contents, _ error) {
	blocks, err := parsePEM(text)
	if err != nil {
		return c, err
	}
	for _, block := range blocks {
		switch {
		case block.Type == "CERTIFICATE":
			c.addCertificate(block.Bytes)
		case strings.HasSuffix(block.Type, "PRIVATE KEY") && s.wantKeys:
			key, err := parseKey(block, cmp.Or(s.keyPassword.value, s.password.value), s.keyPassword.key)
			if err != nil {
				return c, err
			}
			c.keys = append(c.keys, key)
		}
	}
	return c, nil
}

// addCertificate passes over one that Go cannot parse: a bundle of public CAs may have such a one.
func (c *contents) addCertificate(der []byte) {
	if cert, err := x509.ParseCertificate(der); err == nil {
		c.certs = append(c.certs, cert)
	}
}

func (s store) fromJKS(data []byte) (c contents, _ error) {
	jks := keystore.New(keystore.WithOrderedAliases(), keystore.WithCaseExactAliases())
	// The digest comes last, and Java does not check it if there is no password. The library has no type for its error.
	switch err := jks.Load(bytes.NewReader(data), latin1(s.password.value)); {
	case err == nil:
	case !strings.Contains(err.Error(), "invalid digest"):
		return c, fmt.Errorf("the JKS store is damaged: %w", err)
	case s.password.value != "":
		return c, s.password.wrong()
	}
	keyPassword := s.keyPassword
	if keyPassword.value == "" {
		keyPassword = s.password
	}
	for _, alias := range jks.Aliases() {
		if trusted, err := jks.GetTrustedCertificateEntry(alias); err == nil {
			c.addCertificate(trusted.Certificate.Content)
			continue
		}
		chain, _ := jks.GetPrivateKeyEntryCertificateChain(alias)
		if !s.wantKeys {
			chain = chain[:min(1, len(chain))] // Of a key's chain, Java trusts the first alone.
		}
		for _, cert := range chain {
			c.addCertificate(cert.Content)
		}
		if !s.wantKeys {
			continue
		}
		private, err := jks.GetPrivateKeyEntry(alias, latin1(keyPassword.value))
		if err != nil && s.keyPassword.value == "" && s.password.value != "" {
			return c, fmt.Errorf("the key has a password of its own; set %s", s.keyPassword.key)
		} else if err != nil {
			return c, keyPassword.wrong()
		}
		key, err := parsePlainKey(private.PrivateKey)
		if err != nil {
			return c, err
		}
		c.keys = append(c.keys, key)
	}
	return c, nil
}

// latin1 suits the JKS library, which takes each byte for a character.
func latin1(text string) (narrow []byte) {
	for _, r := range text {
		narrow = append(narrow, byte(r))
	}
	return narrow
}

func (s store) fromPKCS12(data []byte) (c contents, err error) {
	password := s.password
	if password.value == "" && s.keyPassword.value != "" {
		password = s.keyPassword
	}
	if c.certs, err = pkcs12.DecodeTrustStore(data, password.value); err == nil {
		return c, nil
	}
	key, first, rest, err := pkcs12.DecodeChain(data, password.value)
	switch {
	case err == nil:
		return contents{certs: append([]*x509.Certificate{first}, rest...), keys: []crypto.PrivateKey{key}}, nil
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return c, password.wrong()
	case strings.Contains(err.Error(), "no MAC") && password.value != "": // It has no password, and Java takes any.
		return store{wantKeys: s.wantKeys}.fromPKCS12(data)
	case strings.Contains(err.Error(), "private key missing"):
		return c, errors.New("it has no key, and no certificate that is marked as trusted; `openssl pkcs12 -nokeys -in FILE` gives its certificates as PEM")
	case strings.Contains(err.Error(), "error reading P12"):
		return c, errors.New("not PEM, JKS or PKCS12, or damaged")
	}
	return c, fmt.Errorf("%w; `openssl pkcs12 -in FILE` converts it to PEM", err)
}

func (s secretSetting) wrong() error {
	if s.value == "" {
		return fmt.Errorf("it has a password; set %s", s.key)
	}
	return fmt.Errorf("%s is wrong", s.key)
}

func readRegular(path string) ([]byte, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, withoutPath(err)
	case !info.Mode().IsRegular():
		return nil, errors.New("not a regular file, which it must be to be read more than once")
	}
	return readAtMost(path, maxFileBytes)
}

// quotePath stops at an "=", after which the path may have run on into the next setting.
func quotePath(path string) string {
	path, _, cut := strings.Cut(path, "=")
	if cut {
		path += "=..."
	}
	return strconv.Quote(path)
}
