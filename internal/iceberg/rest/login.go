package rest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/klease-io/klease/internal/awserr"
	"github.com/klease-io/klease/internal/chain"
)

// renewAhead is how long before it expires a token or a key is renewed.
const renewAhead = 5 * time.Minute

// lifeOf returns how long to use something that expires after left.
func lifeOf(left time.Duration) time.Duration { return max(left-renewAhead, left/2, time.Second) }

// A login has the bearer token, if there is one: the user's own, or one that is granted for OAuth client credentials.
type login struct {
	grant   *clientcredentials.Config // nil without the setting credential
	server  string                    // the token server's name in errors
	http    *http.Client
	secrets []string
	now     func() time.Time

	asking gate
	held   atomic.Pointer[bearer] // nil if a token must be asked for
}

type bearer struct {
	token string
	renew time.Time // zero if it serves until it is refused
}

func newLogin(base *url.URL, s settings, client *http.Client, now func() time.Time) *login {
	l := &login{http: client, secrets: secretsIn(s), now: now, asking: make(gate, 1)}
	if s["token"] != "" || s["credential"] == "" {
		words := strings.Fields(s["token"])
		if len(words) == 2 && strings.EqualFold(words[0], "Bearer") {
			words = words[1:]
		}
		l.held.Store(&bearer{token: strings.Join(words, " ")})
	}
	if s["credential"] == "" {
		return l
	}
	l.grant = &clientcredentials.Config{
		TokenURL: cmp.Or(s["oauth2-server-uri"], base.String()+"/v1/oauth/tokens"),
		Scopes:   strings.Fields(cmp.Or(s["scope"], "catalog")), EndpointParams: url.Values{},
		AuthStyle: oauth2.AuthStyleInParams, // as Iceberg's specification has it
	}
	l.grant.ClientID, l.grant.ClientSecret = splitCredential(s["credential"])
	for _, key := range []string{"audience", "resource"} {
		if s[key] != "" {
			l.grant.EndpointParams.Set(key, s[key])
		}
	}
	server, _ := webURL(l.grant.TokenURL)
	l.server = "the token server at " + server.Host
	if server.Scheme == base.Scheme && strings.EqualFold(server.Host, base.Host) { // A header may choose the realm, as in Polaris.
		l.http = new(*client)
		l.http.Transport = withHeaders{client.Transport, s.headers()}
	}
	return l
}

// splitCredential reads ID:SECRET, or a secret alone.
func splitCredential(credential string) (id, secret string) {
	if id, secret, ok := strings.Cut(credential, ":"); ok {
		return strings.TrimSpace(id), strings.TrimSpace(secret)
	}
	return "", credential
}

type withHeaders struct {
	http.RoundTripper
	headers http.Header
}

func (w withHeaders) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	own := r.Header
	r.Header = w.headers.Clone()
	maps.Copy(r.Header, own)
	return w.RoundTripper.RoundTrip(r)
}

func (l *login) renews() bool { return l.grant != nil }

// forget drops a token that the catalog has refused, if another can be had.
func (l *login) forget(token string) {
	if held := l.held.Load(); l.renews() && held != nil && held.token == token {
		l.held.CompareAndSwap(held, nil)
	}
}

func (l *login) current() (token string, ok bool) {
	if held := l.held.Load(); held != nil && (held.renew.IsZero() || l.now().Before(held.renew)) {
		return held.token, true
	}
	return "", false
}

// token returns "" if the catalog needs none.
func (l *login) token(ctx context.Context) (string, error) {
	if token, ok := l.current(); ok {
		return token, nil
	}
	if err := l.asking.enter(ctx); err != nil {
		return "", err
	}
	defer l.asking.leave()
	if token, ok := l.current(); ok {
		return token, nil
	}
	granted, err := l.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, l.http))
	if err != nil || strings.ContainsFunc(granted.AccessToken, unicode.IsControl) {
		return "", l.explain(ctx, err)
	}
	held := &bearer{token: granted.AccessToken}
	if !granted.Expiry.IsZero() {
		held.renew = l.now().Add(lifeOf(time.Until(granted.Expiry)))
	}
	l.held.Store(held)
	return held.token, nil
}

// explain says why there is no token. oauth2's errors quote the server's whole answer, so none is passed on.
func (l *login) explain(ctx context.Context, err error) error {
	if _, unsent := errors.AsType[*url.Error](err); unsent || ctx.Err() != nil && err != nil {
		return noAnswer(ctx, l.server, err, l.secrets)
	}
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return awayf("%s gave no access_token that can be used; check the setting oauth2-server-uri", l.server)
	}
	// This is not wrapped, or it would pass for the catalog's own refusal.
	said := (&refusal{status: answer.Response.StatusCode, said: quotable(answer.ErrorCode+" "+answer.ErrorDescription, l.secrets)}).Error()
	switch status := answer.Response.StatusCode; {
	case passing(status):
		return awayf("%s is failing or busy (%s)", l.server, said)
	case answer.ErrorCode != "" || status == http.StatusBadRequest || status == http.StatusUnauthorized || status == http.StatusForbidden:
		return deniedf("%s refused the client (%s); check the settings credential and scope", l.server, said)
	}
	return marked{awayf("%s grants no tokens (%s); give the right URL in the setting oauth2-server-uri", l.server, said), errForeign}
}

// A signer signs requests with AWS's SigV4.
type signer struct {
	name, region string
	keys         aws.Credentials // empty for those of the SDK's usual places
	sdk          func() (aws.Config, error)
}

func newSigner(s settings, sdk func() (aws.Config, error)) *signer {
	if !s.signed() {
		return nil
	}
	return &signer{
		name: cmp.Or(s["rest.signing-name"], "execute-api"), region: cmp.Or(s["rest.signing-region"], s["client.region"]),
		keys: s.keysOf("rest", "client"), sdk: sdk,
	}
}

func (s *signer) sign(r *http.Request, body []byte) error {
	sdk, err := s.sdk()
	if err != nil {
		return err
	}
	region, keys := cmp.Or(s.region, sdk.Region), s.keys
	if region == "" {
		return chain.Permanentf("SigV4 needs a region; give the setting rest.signing-region")
	}
	if !keys.HasKeys() {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		if keys, err = sdk.Credentials.Retrieve(ctx); err != nil {
			return fmt.Errorf("no AWS credentials could be had for SigV4: %v", awserr.Redact(err)) //nolint:errorlint // Its causes are not the table's.
		}
	}
	if bearer := r.Header.Get("Authorization"); bearer != "" { // Java's client moves it here too.
		r.Header.Set("Original-Authorization", bearer)
	}
	sum := sha256.Sum256(body)
	digest := hex.EncodeToString(sum[:])
	r.Header.Set("X-Amz-Content-Sha256", digest)
	return v4.NewSigner().SignHTTP(r.Context(), keys, r, digest, s.name, region, time.Now())
}
