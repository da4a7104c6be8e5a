package settings

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const (
	minTokenTimeout = 10 * time.Second
	// unknownLifetime is assumed for a token that does not say when it expires.
	unknownLifetime = 2 * time.Minute
)

// A tokenServer grants tokens for client credentials (RFC 6749, section 4.4).
type tokenServer struct {
	url, clientID, secret string
	scope, audience       string
	urlEncode             bool          // the ID and the secret, as the RFC asks and not every server expects
	timeout               time.Duration // for one request; at least minTokenTimeout
	tls                   *tlsSettings  // may be nil
}

// tokenShape is RFC 6750's.
var tokenShape = regexp.MustCompile(`^[A-Za-z0-9._~+/-]+=*$`)

// request asks once. Its error is a *loginError.
func (s tokenServer) request() (token string, lifetime time.Duration, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), max(s.timeout, minTokenTimeout))
	defer cancel()
	grant := clientcredentials.Config{
		TokenURL: s.url, ClientID: s.clientID, ClientSecret: s.secret, Scopes: strings.Fields(s.scope), AuthStyle: oauth2.AuthStyleInHeader,
	}
	if s.audience != "" {
		grant.EndpointParams = url.Values{"audience": {s.audience}}
	}
	answer, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: s}))
	if err != nil || !tokenShape.MatchString(answer.AccessToken) {
		return "", 0, s.explain(err)
	}

	// A broker goes by the token's own expiry, which counts here unless the clocks plainly differ.
	lifetime = time.Until(answer.Expiry)
	if left := time.Until(jwtExpiry(answer.AccessToken)); left > 0 && (lifetime <= 0 || left < lifetime) {
		lifetime = left
	}
	if lifetime <= 0 {
		lifetime = unknownLifetime
	}
	return answer.AccessToken, lifetime, nil
}

// RoundTrip has package oauth2 talk to the server as Java and librdkafka do.
func (s tokenServer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Accept", "application/json")
	if !s.urlEncode { // oauth2 always encodes them.
		request.SetBasicAuth(s.clientID, s.secret)
	}
	response, err := httpTransport{s.tls}.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxFileBytes))
	if _ = response.Body.Close(); err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(fractionOfExpiry.ReplaceAll(body, []byte("$1"))))
	// With no Location no redirect is followed, so the secret goes only to the URL that the user gave.
	// With no Content-Type the answer is read as JSON, even if it was labelled text/plain.
	response.Header = http.Header{}
	return response, nil
}

// fractionOfExpiry matches a lifetime such as 3600.0, for which oauth2 would refuse the token.
var fractionOfExpiry = regexp.MustCompile(`("expires_in"\s*:\s*"?\d+)\.\d+`)

// explain says why there is no token. oauth2's errors quote the server's answer, which may repeat the secret, so none is passed on.
func (s tokenServer) explain(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return s.errorf(false, "cannot be reached: %v", failed.Err) // without the URL's query
	}
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return s.errorf(false, "answered with no access_token that can be used, or an expires_in that is no number; check its URL")
	}
	status := answer.Response.StatusCode
	said := fmt.Sprint(status, " ", http.StatusText(status))
	if inList(answer.ErrorCode, "invalid_request invalid_client invalid_grant unauthorized_client unsupported_grant_type invalid_scope access_denied") {
		said += ", " + answer.ErrorCode // These are the RFC's own words.
	}
	if status == http.StatusBadRequest || status == http.StatusUnauthorized {
		return s.errorf(true, "refused the client (%s); check the client ID, its secret and the scope", said)
	}
	return s.errorf(false, "answered %s", said)
}

// errorf names the server by its host, since the rest of a URL may hold a secret.
func (s tokenServer) errorf(refused bool, format string, args ...any) error {
	name := "the token server "
	if u, err := url.Parse(s.url); err == nil {
		name += "at " + u.Host + " "
	}
	return &loginError{text: name + fmt.Sprintf(format, args...), refused: refused}
}

// jwtExpiry returns the zero time for a token that is no JWT, or has no expiry.
func jwtExpiry(token string) time.Time {
	var claims struct {
		Exp float64 `json:"exp"`
	}
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return time.Time{}
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	if err != nil || json.Unmarshal(payload, &claims) != nil || claims.Exp <= 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(min(claims.Exp, 1e12) * 1000))
}
