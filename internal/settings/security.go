package settings

import "strings"

// secure sets up TLS and SASL. scheme is the broker list's.
func (s *Settings) secure(t *table, scheme string) {
	protocol, ok := securityProtocol(t, scheme)
	s.Protocol = protocol
	if strings.HasSuffix(protocol, "SSL") {
		s.tls = newTLSSettings(t, "")
	}
	if strings.HasPrefix(protocol, "SASL") {
		s.setUpSASL(t)
	} else if protocol == "" {
		mechanismName(t) // Or the user would set the protocol, only to learn that the mechanism is no good.
	}
	refuseUnknown(t)
	if ok {
		checkUnused(t, protocol)
	}
}

// securityProtocol returns "" if the user named none.
func securityProtocol(t *table, scheme string) (protocol string, ok bool) {
	e := t.get(keyProtocol)
	switch protocol := strings.ToUpper(e.value); protocol {
	case "":
		return scheme, true
	case "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL":
		if scheme == "" || scheme == protocol {
			return protocol, true
		}
		t.failf(e, "%s contradicts %s:// in the broker list (%s); change one of them", protocol, scheme, t.get(keyBrokers).origin)
	default:
		t.failf(e, "must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
	}
	return "", false
}

// refuseUnknown refuses any security key that klease does not read: to ignore
// one, a revocation list say, would be less safe than the user believes.
func refuseUnknown(t *table) {
	for _, e := range t.all(func(key string) bool { return !isKnown(key) && !strings.HasPrefix(key, tokenServerPrefix) }) {
		switch {
		case hasSecurityPrefix(e.key) && !strings.HasSuffix(dotted(e.key), keyProtocol):
			t.failf(e, "this security setting is not supported; check its spelling, or remove it if the cluster does not need it")
		// Such as consumer.security.protocol, which is harmless beside the real key.
		case strings.HasSuffix(dotted(e.key), keyProtocol) && (hasSecurityPrefix(e.key) || t.get(keyProtocol).value == ""):
			t.failf(e, "unknown key; write %s", keyProtocol)
		}
	}
}

// checkUnused looks for TLS or SASL settings that the protocol leaves unused.
// With no protocol named, the user expects a protection that they would not get.
func checkUnused(t *table, protocol string) {
	for _, family := range []string{"sasl", "ssl"} {
		unused := t.all(func(key string) bool { return strings.HasPrefix(key, family+".") })
		switch {
		case len(unused) == 0 || strings.Contains(protocol, strings.ToUpper(family)):
		case protocol == "":
			t.failf(unused[0], "%s is not set, so the connection would be plain text; set it to SASL_SSL, SSL or SASL_PLAINTEXT", keyProtocol)
			return
		default:
			t.warnf(unused[0], "unused, as are all %s settings, because the protocol is %s", family, protocol)
		}
	}
}
