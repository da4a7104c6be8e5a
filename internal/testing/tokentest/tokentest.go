// Package tokentest is an OAuth token server on loopback, whose tokens the tests' Apache Kafka takes.
package tokentest

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// The one client that a Server knows. The secret changes if it is URL-encoded.
const (
	ClientID = "ingest"
	Secret   = "hunter2+/="
)

// A Server grants tokens for client credentials. Its refusals repeat the secret, as careless servers do.
type Server struct {
	*httptest.Server
	Down atomic.Bool // it hangs up on every request

	t        testing.TB
	lifetime time.Duration
	key      *rsa.PrivateKey // nil without Apache Kafka

	mu     sync.Mutex
	tokens []string
	scope  string
}

// Start starts a server with start, which is httptest.NewServer or NewTLSServer.
func Start(t testing.TB, start func(http.Handler) *httptest.Server, lifetime time.Duration) *Server {
	t.Helper()
	s := &Server{t: t, lifetime: lifetime}
	if path := os.Getenv("KLEASE_TEST_KAFKA_TOKEN_KEY"); path != "" {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		block, _ := pem.Decode(text)
		key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
		if err != nil {
			t.Fatal(err)
		}
		s.key = key.(*rsa.PrivateKey)
	}
	s.Server = start(s)
	t.Cleanup(s.Close)
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.Down.Load() {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", "application/json")
	if id, secret, _ := r.BasicAuth(); id != ClientID || secret != Secret || r.PostFormValue("grant_type") != "client_credentials" {
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, "not "+secret)
		return
	}
	token := s.Token(s.lifetime)
	s.mu.Lock()
	s.tokens, s.scope = append(s.tokens, token), r.PostFormValue("scope")
	s.mu.Unlock()
	_, _ = fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":%d}`, token, s.lifetime/time.Second)
}

// Token returns a JWT for a user who may do anything.
func (s *Server) Token(lifetime time.Duration) string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub":"klease","iss":"klease-test","aud":"kafka","jti":%q,"iat":%d,"exp":%d}`,
		rand.Text(), time.Now().Add(-time.Hour).Unix(), time.Now().Add(lifetime).Unix())
	signed := encode([]byte(`{"alg":"RS256","kid":"test"}`)) + "." + encode(claims)
	digest := sha256.Sum256([]byte(signed))
	signature := digest[:]
	if s.key != nil {
		var err error
		if signature, err = rsa.SignPKCS1v15(nil, s.key, crypto.SHA256, digest[:]); err != nil {
			s.t.Error(err)
		}
	}
	return signed + "." + encode(signature)
}

// Granted returns the tokens so far, and the scope that the last was asked for.
func (s *Server) Granted() (tokens []string, scope string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.tokens), s.scope
}
