package settings

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

const useSupportedMechanism = "use a listener with PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or client certificates"

// secure sets up TLS and SASL. scheme is the broker list's.
func (s *Settings) secure(t *table, scheme string) error {
	protocol, err := securityProtocol(t, scheme)
	if err != nil {
		return err
	}
	// The mechanism and the store types come first, because they explain the
	// unsupported keys that go with them.
	if err := refuseMechanism(t.get(keyMechanism)); err != nil {
		return err
	}
	if strings.HasSuffix(protocol, "SSL") {
		if s.tls, err = newTLSSettings(t); err != nil {
			return err
		}
	}
	if strings.HasPrefix(protocol, "SASL") {
		mechanism, err := saslMechanism(t)
		if err != nil {
			return err
		}
		s.opts = append(s.opts, kgo.SASL(mechanism))
	}
	if err := refuseUnknown(t); err != nil {
		return err
	}
	return checkUnused(t, protocol)
}

// securityProtocol returns "" if the user named none.
func securityProtocol(t *table, scheme string) (string, error) {
	e := t.get(keyProtocol)
	switch protocol := strings.ToUpper(e.value); protocol {
	case "":
		return scheme, nil
	case "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL":
		if scheme != "" && scheme != protocol {
			return "", e.errorf("%s contradicts %s:// in the broker list (%s); change one of them", protocol, scheme, t.get(keyBrokers).origin)
		}
		return protocol, nil
	}
	return "", e.errorf("must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
}

func refuseMechanism(e entry) error {
	switch name := strings.ToUpper(e.value); name {
	case "", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512":
		return nil
	case "GSSAPI", "OAUTHBEARER", "AWS_MSK_IAM":
		return e.errorf("%s is not supported; %s", name, useSupportedMechanism)
	}
	return e.errorf("must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
}

// refuseUnknown refuses any security key that klease does not read: to ignore
// one, a revocation list say, would be less safe than the user believes.
func refuseUnknown(t *table) error {
	e, ok := t.first(func(key string) bool {
		// Such as consumer.security.protocol, which is harmless beside the real key.
		return !isKnown(key) && (hasSecurityPrefix(key) || t.get(keyProtocol).value == "")
	})
	switch {
	case !ok:
		return nil
	case strings.HasSuffix(dotted(e.key), keyProtocol):
		return e.errorf("unknown key; write %s", keyProtocol)
	case e.key == "ssl.key.password":
		return e.errorf("encrypted keys are not supported; %s and remove this setting", decryptKey)
	case e.key == "ssl.keystore.password" || e.key == "ssl.truststore.password":
		return e.errorf("JKS and PKCS12 stores are not supported; if the store is one, %s; then remove this setting", convertStore)
	}
	return e.errorf("this security setting is not supported; check its spelling, or remove it if the cluster does not need it")
}

// checkUnused looks for TLS or SASL settings that the protocol leaves unused.
// With no protocol named, the user expects a protection that they would not get.
func checkUnused(t *table, protocol string) error {
	for _, family := range []string{"sasl", "ssl"} {
		e, ok := t.first(func(key string) bool { return strings.HasPrefix(key, family+".") })
		switch {
		case !ok || strings.Contains(protocol, strings.ToUpper(family)):
		case protocol == "":
			return e.errorf("%s is not set, so the connection would be plain text; set it to SASL_SSL, SSL or SASL_PLAINTEXT", keyProtocol)
		default:
			t.warnf(e, "unused, as are all %s settings, because the protocol is %s", family, protocol)
		}
	}
	return nil
}

func saslMechanism(t *table) (sasl.Mechanism, error) {
	l, err := credentials(t)
	if err != nil {
		return nil, err
	}
	name := strings.ToUpper(t.get(keyMechanism).value)
	if name == "" && l.plain {
		name = "PLAIN"
	}
	asker := t.get(keyProtocol)
	if asker.value == "" {
		asker = t.get(keyBrokers)
	}
	switch {
	case name == "":
		return nil, asker.errorf("SASL needs %s (the default, GSSAPI, is not supported); set it to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", keyMechanism)
	case l.username == "" || l.password == "":
		if jaas := t.get(keyJAAS); jaas.value != "" {
			return nil, jaas.errorf("needs a username and a password; if it takes several lines, end all but the last with a backslash")
		}
		return nil, asker.errorf("SASL needs %s and %s (or %sSASL_PASSWORD), or %s", keyUsername, keyPassword, envPrefix, keyJAAS)
	case name == "PLAIN":
		return plain.Auth{User: l.username, Pass: l.password}.AsMechanism(), nil
	}
	auth := scram.Auth{User: l.username, Pass: l.password, IsToken: l.token}
	if name == "SCRAM-SHA-256" {
		return auth.AsSha256Mechanism(), nil
	}
	return auth.AsSha512Mechanism(), nil
}

// credentials takes the name and the password each from its strongest source,
// so that the environment can supply the password for a file's JAAS line.
func credentials(t *table) (l login, err error) {
	jaas := t.get(keyJAAS)
	if jaas.value != "" {
		if l, err = parseJAAS(jaas.value); err != nil {
			return login{}, jaas.errorf("%w", err)
		}
	}
	if e := t.get(keyUsername); e.rank > jaas.rank || l.username == "" {
		l.username = e.value
	}
	if e := t.get(keyPassword); e.rank > jaas.rank || l.password == "" {
		l.password = e.value
	}
	return l, nil
}
