package settings

import (
	"context"
	"net/url"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
)

// tokenServerPrefix goes before the TLS keys of the token server. They come from JAAS options
// and from https.ca.*: as in Java and librdkafka, the brokers' keys do not apply to it.
const tokenServerPrefix = "token server "

// A tokenSource gives bearer tokens. Its errors quote no secret.
type tokenSource interface {
	get(ctx context.Context) (string, error)
	// discard says that a broker refused the token. It returns the source's own trouble, if that
	// explains the refusal: a token that is not renewed can expire on its way, or by the broker's clock.
	discard(token string) error
}

func oauthMechanism(t *table, j jaas) (mechanism sasl.Mechanism, prepare func(context.Context) error) {
	options := adoptOAuthOptions(t, j)
	if e := t.get(keyExtensions); e.value != "" {
		for pair := range strings.SplitSeq(e.value, ",") {
			if name, value, _ := strings.Cut(pair, "="); strings.TrimSpace(pair) != "" {
				options.extensions.add(t, e, strings.TrimSpace(name), strings.TrimSpace(value))
			}
		}
	}
	if e := t.get(keyOAuthMethod); !inList(strings.ToLower(e.value), "oidc default") && e.value != "" {
		t.failf(e, "must be oidc")
	}
	if e := t.get(keyGrantType); !strings.EqualFold(e.value, "client_credentials") && e.value != "" {
		t.failf(e, "only client_credentials is supported; for another grant, have a program keep the token in a file")
	}
	source := newTokenSource(t, options)
	return bearer{source, options.extensions}, func(ctx context.Context) error {
		_, err := source.get(ctx)
		return err
	}
}

// oauthOptions are those of the module that no key stands for.
type oauthOptions struct {
	extensions      extensions
	audience, token string
}

const (
	// idleOAuthOptions tune Strimzi's own HTTP client, or say how it reads a token for its log and its timers.
	idleOAuthOptions = `
		username.claim username.prefix fallback.username.claim fallback.username.prefix max.token.expiry.seconds
		access.token.is.jwt tokens.not.jwt connect.timeout.seconds read.timeout.seconds http.retries http.retry.pause.millis
		include.accept.header enable.metrics config.id ssl.secure.random.implementation`

	// otherGrants ask for a token in a way that klease does not have.
	otherGrants = `
		refresh.token refresh.token.location password.grant.username password.grant.password
		client.assertion client.assertion.location client.assertion.type
		unsecuredloginstringclaim_sub unsecuredloginprincipalclaimname unsecuredloginlifetimeseconds unsecuredloginscopeclaimname`
)

// adoptOAuthOptions reads the options of Kafka's login handler, and of Strimzi's, which begin with "oauth.".
func adoptOAuthOptions(t *table, j jaas) oauthOptions {
	found, tokenPath := oauthOptions{extensions: extensions{}}, ""
	for i, option := range j.options {
		switch name := strings.TrimPrefix(strings.ToLower(option.name), "oauth."); {
		case name == "clientid" || name == "client.id":
			t.adopt(keyOAuthID, option.value)
		case name == "clientsecret" || name == "client.secret":
			t.adopt(keyOAuthSecret, option.value)
		case name == "scope":
			t.adopt(keyScope, option.value)
		case name == "audience":
			found.audience = option.value
		case name == "token.endpoint.uri":
			t.adopt(keyTokenURL, option.value)
		case name == "access.token.location":
			tokenPath = option.value
		case name == "access.token":
			found.token = option.value
		case name == "client.credentials.grant.type":
			t.adopt(keyGrantType, option.value)
		case strings.HasPrefix(name, "extension_"), strings.HasPrefix(name, "sasl.extension."):
			found.extensions.add(t, t.get(keyJAAS), option.name[strings.LastIndexAny(option.name, "_.")+1:], option.value)
		case name == keyHostCheck: // the one for which empty differs from absent
			t.entries[tokenServerPrefix+name] = entry{key: name, value: option.value, origin: t.get(keyJAAS).String()}
		case isTLSKey(name):
			t.adopt(tokenServerPrefix+name, option.value)
		case inList(name, idleOAuthOptions), inList(name, otherGrants) && option.value == "":
		case inList(name, otherGrants):
			t.failf(t.get(keyJAAS), "%s is not supported; use client credentials, or have a program keep the token in a file", option.name)
		default:
			t.refuseOption(i, "clientId, clientSecret, scope, extension_* and ssl.*")
		}
	}
	// As in Strimzi, a file comes before a token, and a token before the server.
	if tokenPath != "" {
		t.adopt(keyTokenURL, "file:"+tokenPath)
	}
	if tokenPath != "" || t.get(keyTokenURL).rank > t.get(keyJAAS).rank {
		found.token = ""
	}
	return found
}

type extensions map[string]string

// What RFC 7628 allows in an extension.
var (
	extensionName  = regexp.MustCompile(`^[A-Za-z]+$`)
	extensionValue = regexp.MustCompile(`^[\x21-\x7e \t\r\n]+$`)
)

func (x extensions) add(t *table, from entry, name, value string) {
	if name == "auth" || !extensionName.MatchString(name) || !extensionValue.MatchString(value) {
		t.failf(from, `an extension needs a name of letters alone, other than "auth", and a value in ASCII`)
	}
	x[name] = value
}

func newTokenSource(t *table, options oauthOptions) tokenSource {
	if options.token != "" {
		if !tokenShape.MatchString(options.token) {
			t.failf(t.get(keyJAAS), "oauth.access.token must be a token, and nothing else")
		}
		return fixedToken(options.token)
	}
	e := t.get(keyTokenURL)
	if len(e.value) > len("file:") && strings.EqualFold(e.value[:len("file:")], "file:") {
		file := tokenFile(filePath(e.value))
		if _, err := file.read(); err != nil {
			t.failf(e, "%w", err)
		}
		return file
	}
	switch u, err := url.Parse(e.value); {
	case e.value == "":
		t.failf(saslAsker(t), "OAUTHBEARER needs %s: the token server's URL, or file:PATH for a token in a file", keyTokenURL)
		return nil
	case err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http":
		t.failf(e, "must be a URL that begins with https://, http:// or file:")
	}
	server := tokenServer{
		url: e.value, clientID: t.get(keyOAuthID).value, secret: t.get(keyOAuthSecret).value,
		scope: t.get(keyScope).value, audience: options.audience,
		urlEncode: strings.EqualFold(t.get(keyURLEncode).value, "true"),
		timeout:   millis(t.number(keyConnectTimeout, 0)) + millis(t.number(keyReadTimeout, 0)),
	}
	if server.clientID == "" || server.secret == "" {
		t.failf(e, "needs sasl.oauthbearer.client.id and %s, or clientId and clientSecret in %s", t.orVariable("sasl.oauthbearer.client.secret"), keyJAAS)
	}
	for from, to := range map[string]string{keyHTTPSCA: keyCA, keyHTTPSCAPEM: keyCAPEM} {
		if ca := t.get(from); ca.rank > t.get(tokenServerPrefix+to).rank {
			t.entries[tokenServerPrefix+to] = ca
		}
	}
	server.tls = newTLSSettings(t, tokenServerPrefix)
	return newTokens(server, t.log)
}

// bearer is franz-go's mechanism, but tells the source of a token that a broker refuses.
type bearer struct {
	source     tokenSource
	extensions extensions
}

func (bearer) Name() string { return "OAUTHBEARER" }

func (b bearer) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	token, err := b.source.get(ctx)
	if err != nil {
		return nil, nil, err
	}
	session, first, err := oauth.Auth{Token: token, Extensions: b.extensions}.AsMechanism().Authenticate(ctx, host)
	return bearerSession{session, func() error { return b.source.discard(token) }}, first, err
}

type bearerSession struct {
	session sasl.Session
	refused func() error
}

func (s bearerSession) Challenge(answer []byte) (bool, []byte, error) {
	if len(answer) > 0 { // A broker that takes the token says nothing.
		if err := s.refused(); err != nil {
			return false, nil, err
		}
	}
	return s.session.Challenge(answer)
}
