package rest

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode"
)

const clientSecret = "hunter2+/=:and more"

// A guard grants tokens for an hour, and lets only the newest through.
type guard struct {
	mu      sync.Mutex
	token   string
	granted int
	status  int  // for another token
	noPosts bool // no token will do for a commit
}

func (g *guard) change(do func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	do()
}

func (g *guard) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case !strings.HasSuffix(r.URL.Path, "/tokens"):
		if r.Header.Get("Authorization") != "Bearer "+g.token || g.noPosts && r.Method == http.MethodPost {
			refuse(w, g.status, "bad token "+r.Header.Get("Authorization"))
		} else {
			next.ServeHTTP(w, r)
		}
	case r.PostFormValue("client_id") != "id" || r.PostFormValue("client_secret") != clientSecret || r.PostFormValue("grant_type") != "client_credentials":
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, r.PostForm.Encode()+" "+r.PostFormValue("client_secret"))
	default:
		g.token, g.granted = rand.Text()+"."+r.PostFormValue("scope")+"."+r.Header.Get("Realm"), g.granted+1
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"access_token":%q,"token_type":"bearer","expires_in":3600}`, g.token)
	}
}

func (g *guard) mustHaveGranted(t *testing.T, n int, suffix string) {
	t.Helper()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.granted != n || !strings.HasSuffix(g.token, suffix) {
		t.Fatalf("%d tokens were granted and not %d, the last being %s", g.granted, n, g.token)
	}
}

func TestAFixedTokenIsSentAndItsRefusalIsFinal(t *testing.T) {
	r := newRig(t)
	g := &guard{token: "right", status: http.StatusUnauthorized}
	r.set(g.serve)
	mustBe(t, errorOf(r.open(settings{"token": "wrong"}).ID(t.Context())), denied, "the setting token")
	c := r.open(settings{"token": "bearer right"})
	table := advance(t, c, create(t, c, "t"))
	g.change(func() { g.token = "other" })
	mustBe(t, errorOf(c.Commit(t.Context(), table, change(table))), denied)
}

func TestATokenIsRenewedBeforeItExpiresAndWhenItIsRefused(t *testing.T) {
	r := newRig(t)
	g := new(guard)
	r.set(g.serve)
	c := r.open(settings{"credential": "id:" + clientSecret, "header.realm": "blue"})
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if _, err := c.Names(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	r.clock.Advance(50 * time.Minute)
	table := create(t, c, "t")
	g.mustHaveGranted(t, 1, ".catalog.blue")
	r.clock.Advance(6 * time.Minute)
	table = advance(t, c, table)
	g.mustHaveGranted(t, 2, "")

	for i, status := range []int{http.StatusUnauthorized, statusLoginExpired} {
		revoke := func() { g.token, g.status = "revoked", status }
		g.change(revoke)
		load(t, c, "t")
		g.change(revoke)
		r.set(g.serve)
		mustBe(t, errorOf(c.Commit(t.Context(), table, change(table))), away)
		if sent := r.count("/tables/t"); sent != 1 {
			t.Errorf("the commit was sent %d times", sent)
		}
		table = advance(t, c, table)
		g.mustHaveGranted(t, 4+2*i, "")
	}

	g.change(func() { g.noPosts = true })
	mustBe(t, errorOf(c.Commit(t.Context(), table, change(table))), away)
	mustBe(t, errorOf(c.Commit(t.Context(), table, change(table))), denied)
}

func TestATokenServerOfItsOwnGetsTheScopeAndNoHeaders(t *testing.T) {
	r := newRig(t)
	g := new(guard)
	r.set(g.serve)
	server := newFront(t, httptest.NewServer, r.namespace.URL)
	given := settings{"credential": "id:" + clientSecret, "header.realm": "blue", "scope": "PRINCIPAL_ROLE:ALL", "oauth2-server-uri": server.URL + "/tokens"}
	c := r.open(given)
	server.set(always(http.StatusServiceUnavailable, ""))
	mustBe(t, errorOf(c.ID(t.Context())), away, "token server")
	server.set(always(http.StatusNotFound, ""))
	mustBe(t, errorOf(c.ID(t.Context())), permanent, "oauth2-server-uri")
	server.set(g.serve)
	create(t, c, "t")
	g.mustHaveGranted(t, 1, ".PRINCIPAL_ROLE:ALL.")

	given["credential"] = "other:" + clientSecret
	_, err := r.open(given).ID(t.Context())
	if mustBe(t, err, denied, "invalid_client"); strings.Contains(err.Error(), "hunter") {
		t.Errorf("the error has the secret: %v", err)
	}
}

func TestNoLoginFollowsARedirect(t *testing.T) {
	t.Parallel()
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other host had a request") }))
	defer other.Close()
	server := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	defer server.Close()
	for _, given := range []settings{{"token": "a"}, {"credential": "a:b"}} {
		mustBe(t, errorOf(open(t, Config{URL: server.URL, Namespace: "n", Settings: given}).ID(t.Context())), permanent, "307")
	}
}

func TestAServersTextIsShortPrintableAndHasNoSecret(t *testing.T) {
	t.Parallel()
	secrets := settings{"token": rand.Text(), "header.x-key": "k+" + rand.Text(), "rest.session-token": rand.Text()}
	signatures := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, signature, _ := strings.Cut(r.Header.Get("Authorization"), "Signature=")
		signatures <- signature
		refuse(w, http.StatusForbidden, fmt.Sprint("\x1b[2J\n\u202e", r.Header.Get("Original-Authorization")[:20], "… ", url.QueryEscape(r.Header.Get("X-Key")), " ",
			r.Header.Get("X-Amz-Security-Token"), " ", signature, " after ", strings.Repeat("long ", 10_000)))
	}))
	defer server.Close()
	given := merge(secrets, settings{"rest.signing-region": "eu-west-1", "rest.access-key-id": "id", "rest.secret-access-key": "secret"})
	_, err := open(t, Config{URL: server.URL, Namespace: "n", Settings: given}).ID(t.Context())
	mustBe(t, err, denied, "Bearer [hidden]", "after long")
	secrets["signature"] = <-signatures
	for key, secret := range secrets {
		if strings.Contains(err.Error(), secret[2:10]) {
			t.Errorf("the error has the %s: %v", key, err)
		}
	}
	if len(err.Error()) > 600 || strings.ContainsFunc(err.Error(), func(r rune) bool { return !unicode.IsPrint(r) }) {
		t.Errorf("the error is %q", err)
	}
}

var signedForm = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=id/(\S+), SignedHeaders=(\S+), Signature=(\w+)$`)

// signedFor works a request's signature out anew, without the SDK, and returns its region and service if it is right.
func signedFor(r *http.Request, secret string) string {
	found := signedForm.FindStringSubmatch(r.Header.Get("Authorization"))
	if found == nil {
		return ""
	}
	scope, names := strings.Split(found[1], "/"), found[2]
	r.Header.Set("Host", r.Host)
	path := strings.Split(r.URL.EscapedPath(), "/")
	for i := range path {
		path[i] = url.QueryEscape(path[i]) // For every service but S3, a path is escaped twice.
	}
	lines := []string{r.Method, strings.Join(path, "/"), r.URL.RawQuery}
	for name := range strings.SplitSeq(names, ";") {
		lines = append(lines, name+":"+r.Header.Get(name))
	}
	lines = append(lines, "", names, fmt.Sprintf("%x", sha256.Sum256(peek(r))))
	signed := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), found[1], sha256.Sum256([]byte(strings.Join(lines, "\n"))))
	key := []byte("AWS4" + secret)
	for _, part := range append(scope, signed) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	if fmt.Sprintf("%x", key) != found[3] {
		return ""
	}
	return scope[1] + " " + scope[2]
}

func TestRequestsAreSignedUnderEitherSpelling(t *testing.T) {
	r := newRig(t)
	for want, given := range map[string]settings{
		"eu-west-1 s3tables": {
			"rest.auth.type": "SigV4", "rest.signing-name": "s3tables", "rest.signing-region": "eu-west-1",
			"rest.access-key-id": "id", "rest.secret-access-key": "secret", "rest.session-token": "session",
		},
		"us-west-2 execute-api": {"rest.sigv4-enabled": "True", "client.region": "us-west-2", "client.access-key-id": "id", "client.secret-access-key": "secret"},
		"us-east-2 glue":        {"rest.signing-name": "glue", "rest.signing-region": "us-east-2", "rest.access-key-id": "id", "rest.secret-access-key": "secret"},
	} {
		r.set(func(w http.ResponseWriter, q *http.Request, next http.Handler) {
			switch got := signedFor(q, "secret"); {
			case got != want || q.Header.Get("X-Amz-Security-Token") != given["rest.session-token"]:
				refuse(w, http.StatusForbidden, "signed for "+got)
			case strings.HasSuffix(q.URL.Path, "/tables") && strings.Contains(string(peek(q)), `"location":"s3://`) != strings.HasSuffix(want, "glue"):
				refuse(w, http.StatusBadRequest, "Glue needs a location, and the others choose their own")
			default:
				next.ServeHTTP(w, q)
			}
		})
		given["warehouse"] = "arn:aws:s3tables:eu-west-1:1:bucket/a lake"
		c := r.open(given)
		create(t, c, want)
		advance(t, c, load(t, c, want))
	}
}
