package rest

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/klease-io/klease/internal/iceberg/meta"
)

func TestTablesOfAnyNameAreMadeFoundAndListed(t *testing.T) {
	r := newRig(t)
	c := r.open(nil)
	if r.count("") > 0 {
		t.Error("New made a request")
	}
	names := []string{"a b", "a%20b", "a+b", "a.b-c_D", "a?b#c;d", "é"}
	for _, name := range names {
		mustBe(t, errorOf(c.Load(t.Context(), name)), noTable)
		made := advance(t, c, create(t, c, name))
		mustBe(t, errorOf(c.Create(t.Context(), name, definition())), conflict)
		if found := load(t, c, name); found.UUID != made.UUID || found.File != made.File || found.Name != name {
			t.Errorf("%q is %+v, and not %+v", name, found, made)
		}
	}
	if got, err := c.Names(t.Context()); err != nil || !slices.Equal(got, names) || r.count("/v1/config") != 1 {
		t.Errorf("the names are %q, %v, after %d requests for settings", got, err, r.count("/v1/config"))
	}

	for _, name := range []string{"", "..", "../a", "a\n"} {
		mustBe(t, errorOf(c.Load(t.Context(), name)), permanent, "--table TOPIC=NAME")
	}
	r.set(always(http.StatusBadRequest, "The specified table name is not valid"))
	mustBe(t, errorOf(c.Load(t.Context(), "A")), permanent, "--table TOPIC=NAME", "is not valid")
	mustBe(t, errorOf(c.Create(t.Context(), "A", definition())), permanent, "--table TOPIC=NAME")
}

func TestAMissingNamespaceIsNoMissingTableAndIsNotMade(t *testing.T) {
	r := newRig(t)
	early := r.open(nil)
	must(t, errorOf(early.ID(t.Context())))
	r.direct(http.MethodDelete, "/"+r.namespace.Name, "")
	for _, c := range []*catalog{early, r.open(nil)} {
		mustBe(t, errorOf(c.Load(t.Context(), "t")), permanent, "no namespace", r.namespace.Name)
		mustBe(t, errorOf(c.Create(t.Context(), "t", definition())), permanent, "no namespace")
		mustBe(t, errorOf(c.Names(t.Context())), permanent, "no namespace")
	}
}

func TestALoginNeedsNoRightToTheNamespaceItself(t *testing.T) {
	r := newRig(t)
	r.set(func(w http.ResponseWriter, q *http.Request, next http.Handler) {
		if strings.HasSuffix(q.URL.Path, r.namespace.Name) {
			refuse(w, http.StatusForbidden, "")
		} else {
			next.ServeHTTP(w, q)
		}
	})
	c := r.open(nil)
	mustBe(t, errorOf(c.Load(t.Context(), "t")), noTable)
	create(t, c, "t")
}

func TestTheCatalogsSettingsShapeEveryLaterRequest(t *testing.T) {
	r := newRig(t)
	r.direct(http.MethodPost, "", fmt.Sprintf(`{"namespace":[%q,"in ner"]}`, r.namespace.Name))
	stranger := newFront(t, httptest.NewServer, r.namespace.URL)
	const arn = "arn%3Aaws%3As3tables%3Abucket%2Flake"
	for i, test := range []struct{ config, prefix, path string }{
		{`{"defaults":{"prefix":"` + arn + `"},"overrides":{}}`, "", "/v1/" + arn + "/namespaces/NS%1Fin%20ner"},
		{`{"defaults":{"prefix":"no"},"overrides":{"namespace-separator":"%2E"}}`, "/a b/c/", "/v1/a%20b/c/namespaces/NS%2Ein%20ner"},
		{`{"overrides":{"prefix":"catalogs/1:2","uri":"` + r.URL + `/moved/"}}`, "no", "/moved/v1/catalogs/1:2/namespaces/NS%1Fin%20ner"},
		{`{"overrides":{"uri":"` + stranger.URL + `"}}`, "", "/v1/namespaces/NS%1Fin%20ner"},
	} {
		path := strings.Replace(test.path, "NS", r.namespace.Name, 1)
		r.set(func(w http.ResponseWriter, q *http.Request, next http.Handler) {
			switch {
			case q.Header.Get("X-Realm") != "Blue":
				refuse(w, http.StatusForbidden, "no realm")
			case q.URL.Path == "/v1/config" && q.URL.Query().Get("warehouse") == "a&b c+":
				_, _ = io.WriteString(w, test.config)
			case strings.HasPrefix(q.RequestURI, path):
				q.URL.Path, q.URL.RawPath = "/v1"+q.URL.Path[strings.Index(q.URL.Path, "/namespaces/"):], ""
				next.ServeHTTP(w, q)
			default:
				refuse(w, http.StatusBadRequest, q.RequestURI)
			}
		})
		given := merge(r.namespace.Settings)
		given["\ufeff Warehouse "], given["HEADER.x-realm"] = " a&b c+\r\n", "Blue"
		if test.prefix != "" {
			given["prefix"] = test.prefix
		}
		c := open(t, Config{URL: r.URL + "/", Namespace: r.namespace.Name + ".in ner", Settings: given})
		advance(t, c, create(t, c, strconv.Itoa(i)))
		if id, err := c.ID(t.Context()); err != nil || id != r.URL+path || stranger.count("") > 0 {
			t.Errorf("the ID is %s, %v, and another host had %d requests", id, err, stranger.count(""))
		}
	}
}

func TestAllPagesAreListed(t *testing.T) {
	r := newRig(t)
	c := r.open(nil)
	must(t, errorOf(c.ID(t.Context())))
	pages := func(next map[string]string) hook {
		return func(w http.ResponseWriter, q *http.Request, _ http.Handler) {
			token := q.URL.Query().Get("pageToken")
			_, _ = fmt.Fprintf(w, `{"identifiers":[{"name":"t%s"}],"next-page-token":%s}`, token, next[token])
		}
	}
	r.set(pages(map[string]string{"": `"b+&"`, "b+&": `"a"`, "a": "null"}))
	if got, err := c.Names(t.Context()); err != nil || !slices.Equal(got, []string{"t", "ta", "tb+&"}) {
		t.Errorf("the names are %q, %v", got, err)
	}
	r.set(pages(map[string]string{"": `"a"`, "a": `"a"`}))
	mustBe(t, errorOf(c.Names(t.Context())), "", "no end")
}

func TestEachFailureSaysWhetherToTryAgain(t *testing.T) {
	r := newRig(t)
	c := r.open(nil)
	table := create(t, c, "t")
	page := func(status int, body string) hook {
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Location", "https://user:secret@other.example/login?secret")
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}
	}
	for _, test := range []struct {
		hook         hook
		first, later verdict // on the first request of all, and once the catalog has been found
		says         string
	}{
		{always(500, "broken"), away, away, "500 Internal Server Error: broken"},
		{always(429, "slow"), away, away, "slow"},
		{page(503, "<html>"), away, away, "503"},
		{page(400, `{"error":{"type":"ThrottlingException"}}`), away, away, "busy"},
		{func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }, away, away, "cannot be reached"},
		{always(401, "who"), denied, denied, "refused the login"},
		{always(419, "old"), denied, denied, "refused the login"},
		{page(403, `{"message":"no right"}`), denied, denied, "no right"},
		{always(400, "unknown warehouse"), permanent, permanent, "unknown warehouse"},
		{page(404, "<html>"), permanent, away, "not an Iceberg catalog's"},
		{page(200, "<html>"), permanent, away, "not an Iceberg catalog's"},
		{page(200, "{}"), permanent, away, "not an Iceberg catalog's"},
		{page(200, "[]"), permanent, permanent, "specification"},
		{page(302, ""), permanent, away, "to https://other.example/login)"},
		{func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Content-Length", strconv.Itoa(meta.MaxBytes+1))
		}, permanent, permanent, "over the limit"},
	} {
		r.set(test.hook)
		fresh := r.open(nil)
		mustBe(t, errorOf(fresh.Load(t.Context(), "t")), test.first, test.says, r.URL)
		mustBe(t, errorOf(c.Load(t.Context(), "t")), test.later, test.says, "loading the table")
		mustBe(t, errorOf(c.Commit(t.Context(), table, change(table))), test.later, test.says, "committing to the table")
		r.set(nil)
		load(t, fresh, "t")
	}
	r.set(always(404, "no such warehouse"))
	mustBe(t, errorOf(r.open(nil).ID(t.Context())), permanent, "check the setting warehouse")
	r.set(nil)
	mustBe(t, errorOf(open(t, Config{URL: r.URL + "/v1", Namespace: "n"}).ID(t.Context())), permanent, "ends before /v1")
	mustBe(t, errorOf(open(t, Config{URL: strings.Replace(r.URL, "http", "https", 1), Namespace: "n"}).ID(t.Context())), permanent, "speaks http")
	r.Close()
	mustBe(t, errorOf(c.Load(t.Context(), "t")), away, "cannot be reached")
}

func TestACatalogThatHangsIsAway(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cancel") != "" {
			cancel()
		}
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	defer server.Close()
	c := open(t, Config{URL: server.URL, Namespace: "n"})
	if c.client.http.Timeout == 0 {
		t.Fatal("a request has no time limit")
	}
	c.client.http.Timeout = 50 * time.Millisecond
	mustBe(t, errorOf(c.ID(ctx)), away)

	c = open(t, Config{URL: server.URL, Namespace: "n", Settings: settings{"header.cancel": "yes"}})
	if _, err := c.ID(ctx); !errors.Is(err, context.Canceled) || errors.Is(err, meta.ErrAway) {
		t.Errorf("a request that was called off gave %v", err)
	}
}

func TestAPrivateCAIsTrustedOnlyIfItIsGiven(t *testing.T) {
	r := newRig(t)
	r.front = newFront(t, httptest.NewTLSServer, r.namespace.URL)
	mustBe(t, errorOf(r.open(nil).ID(t.Context())), permanent, "ssl.cabundle")

	file := filepath.Join(t.TempDir(), "ca.pem")
	saved := strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.Certificate().Raw})), "\n", "\r\n")
	must(t, os.WriteFile(file, []byte("\ufeff"+saved), 0o600))
	create(t, r.open(settings{"ssl.cabundle": file}), "t")
}

func TestWrongSettingsAreNamedAndNotQuoted(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	for says, cfg := range map[string]Config{
		`the nearest is "credential"`:       {Settings: settings{"credentials": secret}},
		`the nearest is "s3.endpoint"`:      {Settings: settings{"endpoint": secret}},
		`the nearest is "s3.access-key-id"`: {Settings: settings{"S3_ACCESS_KEY_ID": secret}},
		"it is not shown":                   {Settings: settings{"token " + secret: "x"}},
		"token is empty":                    {Settings: settings{"token": " "}},
		"line break":                        {Settings: settings{"header.a": secret + "\r\nb: c"}},
		"given twice":                       {Settings: settings{"token": secret, "Token": "other"}},
		"true, false":                       {Settings: settings{"rest.sigv4-enabled": secret}},
		"give both s3.access-key-id":        {Settings: settings{"s3.secret-access-key": secret}},
		"s3.endpoint is not a URL":          {Settings: settings{"s3.endpoint": "http://u:" + secret + "@127.0.0.1"}},
		"needs credential":                  {Settings: settings{"oauth2-server-uri": "http://127.0.0.1/" + secret}},
		"ssl.cabundle cannot be read":       {Settings: settings{"ssl.cabundle": secret}},
		"with no user, password":            {URL: "http://u:" + secret + "@127.0.0.1"},
		"the namespace":                     {Namespace: "."},
	} {
		if cfg.Namespace += "n"; cfg.URL == "" {
			cfg.URL = "http://127.0.0.1"
		}
		if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), secret) {
			t.Errorf("the error should say %q, and is %v", says, err)
		}
	}
}
