package rest

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
)

const (
	requestTimeout  = time.Minute
	maxRefusalBytes = 1 << 20

	delegationHeader = "X-Iceberg-Access-Delegation"
)

// A client makes requests of a catalog, logged in.
type client struct {
	http    *http.Client
	login   *login
	signer  *signer // nil without SigV4
	secrets []string
}

// newHTTPClient follows no redirect, so that a login goes only where the user has said, and a commit goes once.
func newHTTPClient(caFile string) (*http.Client, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 16, IdleConnTimeout: 20 * time.Second}
	// Without pings, HTTP/2 would send every later request down a connection that has died in silence.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 15 * time.Second}
	if caFile != "" {
		text, err := os.ReadFile(caFile)
		if err != nil {
			return nil, fmt.Errorf("the file of the setting ssl.cabundle cannot be read: %w", errors.Unwrap(err))
		}
		roots, err := x509.SystemCertPool() // The token server may be a public one.
		if err != nil {
			return nil, fmt.Errorf("reading the system's certificates: %w", err)
		}
		if !roots.AppendCertsFromPEM(bytes.TrimPrefix(text, []byte("\ufeff"))) {
			return nil, errors.New("the file of the setting ssl.cabundle has no certificate in PEM")
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: transport, Timeout: requestTimeout, CheckRedirect: stay}, nil
}

// secretsIn returns the values that no error may repeat.
func secretsIn(s settings) (secrets []string) {
	for key, value := range s {
		switch {
		case key == "credential":
			_, secret := splitCredential(value)
			secrets = append(secrets, secret)
		case strings.HasSuffix(key, "token"), strings.HasSuffix(key, "secret-access-key"),
			strings.HasPrefix(key, headerPrefix) && !strings.EqualFold(key, headerPrefix+delegationHeader):
			secrets = append(secrets, value)
		}
	}
	return secrets
}

// A request is a GET, or a POST if it has a body.
type request struct {
	url     string
	headers http.Header
	body    []byte
}

// call is send, and sends once more with a new token if the last is refused.
func call[Answer any](ctx context.Context, c *client, r request) (*Answer, error) {
	answer, err := send[Answer](ctx, c, r)
	if refusalIn(err).wantsLogin() && c.login.renews() {
		return send[Answer](ctx, c, r)
	}
	return answer, err
}

// send makes a request once, and decodes its answer.
func send[Answer any](ctx context.Context, c *client, r request) (*Answer, error) {
	token, err := c.login.token(ctx)
	if err != nil {
		return nil, err
	}
	sent, err := c.prepare(ctx, r, token)
	if err != nil {
		return nil, err
	}
	secrets := append(slices.Clip(c.secrets), token, sent.Header.Get("X-Amz-Security-Token"))
	if _, signature, ok := strings.Cut(sent.Header.Get("Authorization"), "Signature="); ok {
		secrets = append(secrets, signature)
	}
	body, err := c.exchange(sent, secrets)
	if refusalIn(err).wantsLogin() {
		c.login.forget(token)
	}
	if err != nil {
		return nil, err
	}
	answer := new(Answer)
	err = json.Unmarshal(body, answer)
	if _, notJSON := errors.AsType[*json.SyntaxError](err); notJSON {
		return nil, awayf("%w: it is not JSON", errForeign)
	} else if err != nil {
		return nil, chain.Permanentf("its answer does not follow Iceberg's specification: %s", quotable(err.Error(), secrets))
	}
	return answer, nil
}

func (c *client) prepare(ctx context.Context, r request, token string) (*http.Request, error) {
	method := http.MethodGet
	if r.body != nil {
		method = http.MethodPost
	}
	sent, err := http.NewRequestWithContext(ctx, method, r.url, bytes.NewReader(r.body))
	if err != nil {
		return nil, chain.Permanentf("no URL can be made of the catalog's prefix, the namespace and the name")
	}
	sent.Header = http.Header{"Accept": {"application/json"}, "Content-Type": {"application/json"}, "User-Agent": {"klease"}}
	maps.Copy(sent.Header, r.headers)
	if token != "" {
		sent.Header.Set("Authorization", "Bearer "+token)
	}
	if c.signer != nil {
		return sent, c.signer.sign(sent, r.body)
	}
	return sent, nil
}

// exchange returns the body of a success.
func (c *client) exchange(sent *http.Request, secrets []string) ([]byte, error) {
	answer, err := c.http.Do(sent)
	if err != nil {
		return nil, noAnswer(sent.Context(), "it", err, secrets)
	}
	defer answer.Body.Close() //nolint:errcheck // It is only read.
	if answer.StatusCode >= http.StatusMultipleChoices {
		body, _ := io.ReadAll(io.LimitReader(answer.Body, maxRefusalBytes)) // The status says enough without it.
		return nil, refused(answer, body, secrets)
	}
	var body []byte
	if answer.ContentLength <= meta.MaxBytes {
		if body, err = io.ReadAll(io.LimitReader(answer.Body, meta.MaxBytes+1)); err != nil {
			return nil, noAnswer(sent.Context(), "it", err, secrets)
		}
	}
	if max(answer.ContentLength, int64(len(body))) > meta.MaxBytes {
		return nil, chain.Permanentf("its answer is over the limit of %d bytes; expire the table's snapshots", meta.MaxBytes)
	}
	return body, nil
}

// A gate lets one goroutine through at a time. It is for work that asks a server, so a wait at it has an end.
type gate chan struct{}

func (g gate) enter(ctx context.Context) error {
	select {
	case g <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(requestTimeout):
		return awayf("it did not answer in %v", requestTimeout)
	}
}

func (g gate) leave() { <-g }
