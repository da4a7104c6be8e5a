package settings

import (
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
)

const (
	minTokenTimeout = 10 * time.Second
	// unknownLifetime is assumed for a token that does not say when it expires.
	unknownLifetime = 2 * time.Minute
)

// A tokenServer grants tokens for client credentials (RFC 6749, section 4.4).
//
// golang.org/x/oauth2 does not fit: it always URL-encodes the secret, which Java and librdkafka
// do not, and its errors quote the server's answer, which may repeat the secret.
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
	status, body, err := s.post(ctx)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err // without the URL's query
	}
	if err != nil {
		return "", 0, s.errorf(false, "cannot be reached: %v", err)
	}

	var answer struct {
		Token     string      `json:"access_token"`
		ExpiresIn json.Number `json:"expires_in"` // Some servers quote it.
		Error     string      `json:"error"`
	}
	_ = json.Unmarshal(body, &answer) // What matters is which fields came.
	said := fmt.Sprint(status, " ", http.StatusText(status))
	// Only the RFC's own words are repeated. Any other text may hold the secret.
	if inList(answer.Error, "invalid_request invalid_client invalid_grant unauthorized_client unsupported_grant_type invalid_scope access_denied") {
		said += ", " + answer.Error
	}
	switch {
	case status == http.StatusBadRequest || status == http.StatusUnauthorized:
		return "", 0, s.errorf(true, "refused the client (%s); check the client ID, its secret and the scope", said)
	case status != http.StatusOK:
		return "", 0, s.errorf(false, "answered %s", said)
	case !tokenShape.MatchString(answer.Token):
		return "", 0, s.errorf(false, "answered with no access_token that can be used; check its URL")
	}

	// A broker goes by the token's own expiry, which counts here unless the clocks plainly differ.
	seconds, _ := answer.ExpiresIn.Float64()
	lifetime = time.Duration(min(seconds, 1e9) * float64(time.Second))
	if left := time.Until(jwtExpiry(answer.Token)); left > 0 && (lifetime <= 0 || left < lifetime) {
		lifetime = left
	}
	if lifetime <= 0 {
		lifetime = unknownLifetime
	}
	return answer.Token, lifetime, nil
}

func (s tokenServer) post(ctx context.Context) (status int, body []byte, err error) {
	form := url.Values{"grant_type": {"client_credentials"}}
	for name, value := range map[string]string{"scope": s.scope, "audience": s.audience} {
		if value != "" {
			form.Set(name, value)
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, strings.NewReader(form.Encode()))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Accept", "application/json")
	if s.urlEncode {
		request.SetBasicAuth(url.QueryEscape(s.clientID), url.QueryEscape(s.secret))
	} else {
		request.SetBasicAuth(s.clientID, s.secret)
	}

	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if s.tls != nil {
		if transport.TLSClientConfig, err = s.tls.config(); err != nil {
			return 0, nil, err
		}
	}
	// No redirect is followed: the secret goes to the URL that the user gave, and to no other.
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxFileBytes))
	return response.StatusCode, body, err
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
