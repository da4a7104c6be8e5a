package settings

import (
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/klease-io/klease/internal/backoff"
)

const (
	mechanisms            = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM"
	useSupportedMechanism = "use a listener with client certificates, " + mechanisms
)

func (s *Settings) setUpSASL(t *table) {
	name, ok := mechanismName(t)
	var j jaas
	line := t.get(keyJAAS)
	if line.value != "" {
		var err error
		if j, err = parseJAAS(line.value); err != nil {
			t.failf(line, "%w", err)
			return
		}
	}
	if !ok || line.failed {
		return
	}
	implied := map[string]string{modulePlain: "PLAIN", moduleOAuth: "OAUTHBEARER", moduleIAM: "AWS_MSK_IAM"}[j.module]
	if name == "" {
		name = implied
	}
	checkHandlers(t)

	var mechanism sasl.Mechanism
	switch {
	case name == "":
		t.failf(saslAsker(t), "SASL needs %s (the default, GSSAPI, is not supported); set it to %s", keyMechanism, mechanisms)
	case j.module != "" && name != implied && (!takesPassword(name) || !takesPassword(implied)):
		t.failf(line, "%s is not for the mechanism %s; change one of them", j.module, name)
	case name == "OAUTHBEARER":
		mechanism, s.prepare = oauthMechanism(t, j)
	case name == "AWS_MSK_IAM":
		mechanism, s.prepare = iamMechanism(t, j)
	default:
		mechanism = passwordMechanism(t, j, name)
	}
	s.opts = append(s.opts, kgo.SASL(mechanism))
}

func takesPassword(mechanism string) bool {
	return mechanism != "OAUTHBEARER" && mechanism != "AWS_MSK_IAM"
}

func mechanismName(t *table) (name string, ok bool) {
	e := t.get(keyMechanism)
	switch name := strings.ToUpper(e.value); name {
	case "", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM":
		return name, true
	case "GSSAPI":
		t.failf(e, "%s is not supported; %s", name, useSupportedMechanism)
	default:
		t.failf(e, "must be %s", mechanisms)
	}
	return "", false
}

// saslAsker returns the setting that turned SASL on, for an error about one that is missing.
func saslAsker(t *table) entry {
	if e := t.get(keyProtocol); e.value != "" {
		return e
	}
	return t.get(keyBrokers)
}

// checkHandlers lets through the Java classes whose work klease does itself.
func checkHandlers(t *table) {
	for _, key := range []string{keyLoginHandler, keyClientHandler, keyRetriever} {
		switch e := t.get(key); simpleName(e.value) {
		case "", "OAuthBearerLoginCallbackHandler", "OAuthBearerSaslClientCallbackHandler", "JaasClientOauthLoginCallbackHandler",
			"DefaultJwtRetriever", "ClientCredentialsJwtRetriever", "FileJwtRetriever", "IAMClientCallbackHandler":
		case "IAMOAuthBearerLoginCallbackHandler":
			t.failf(e, "for MSK set %s=AWS_MSK_IAM, which the same port takes, and remove this and %s", keyMechanism, keyJAAS)
		default:
			t.failf(e, "klease cannot run this Java class; for OAUTHBEARER use client credentials, or a token in a file")
		}
	}
}

func passwordMechanism(t *table, j jaas, name string) sasl.Mechanism {
	isToken := false
	for i, option := range j.options {
		switch strings.ToLower(option.name) {
		case "username":
			t.adopt(keyUsername, option.value)
		case "password":
			t.adopt(keyPassword, option.value)
		case "tokenauth":
			isToken = strings.EqualFold(option.value, "true")
		case "servicename": // Kerberos only, and often left in
		default:
			t.refuseOption(i, "username, password and tokenauth")
		}
	}
	user, password := t.get(keyUsername).value, t.get(keyPassword).value
	switch {
	case user != "" && password != "":
	case j.module != "":
		t.failf(t.get(keyJAAS), "needs a username and a password; if it takes several lines, end all but the last with a backslash")
	default:
		t.failf(saslAsker(t), "SASL needs %s and %s, or %s", keyUsername, t.orVariable(keyPassword), keyJAAS)
	}
	switch auth := (scram.Auth{User: user, Pass: password, IsToken: isToken}); name {
	case "SCRAM-SHA-256":
		return auth.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		return auth.AsSha512Mechanism()
	}
	return plain.Auth{User: user, Pass: password}.AsMechanism()
}

// A loginError says why there is nothing to log in with. It is flat text, so that franz-go
// does not take a token server's network error for the broker's.
type loginError struct {
	text    string
	refused bool // trying again will not help
}

func (e *loginError) Error() string { return e.text }

// Temporary makes franz-go try again, as it does when a broker is away.
func (e *loginError) Temporary() bool { return !e.refused }

// Unwrap makes a refusal end the work, as a wrong password does.
func (e *loginError) Unwrap() error {
	if e.refused {
		return kerr.SaslAuthenticationFailed
	}
	return nil
}

// loginBackoff spaces out the requests for a token or for credentials.
var loginBackoff = backoff.Policy{First: 250 * time.Millisecond, Limit: 5 * time.Second}
