// Package rest is a client of Iceberg's REST catalogs, with only what klease needs.
//
//   - A commit is sent once, and holds only if the table is as it was read.
//   - A catalog that cannot be reached, is failing or is busy gives meta.ErrAway. One that refuses the login or
//     the deed gives fs.ErrPermission. A wrong URL, warehouse, namespace or name gives another permanent error.
//   - No error has a secret in it, even if a server repeats one. No redirect is followed.
//   - Keys that the catalog hands out for a table's files are renewed before they expire, in the middle of an upload too.
//   - A writer never lists a bucket, and never makes a namespace.
package rest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
)

// Config says where a catalog is.
type Config struct {
	URL       string            // up to, and without, /v1
	Namespace string            // dots part its levels
	Settings  map[string]string // under Iceberg's names
	ReadOnly  bool              // nothing is made or changed in a table's folder
	Log       *slog.Logger      // may be nil
}

// A catalog is one namespace of a REST catalog.
type catalog struct {
	url       *url.URL
	namespace string
	given     settings
	readOnly  bool
	log       *slog.Logger
	now       func() time.Time
	client    *client
	sdk       func() (aws.Config, error)

	connecting gate
	session    atomic.Pointer[session] // nil until the catalog has first answered

	mu     sync.Mutex // guards the maps; never held across a request
	stores map[string]tableStore
	// loginRefused has the tables whose last commit was refused for its token.
	loginRefused map[string]bool
}

// New checks the settings. It makes no request.
func New(cfg Config) (meta.Catalog, error) {
	u, ok := webURL(strings.TrimRight(trim(cfg.URL), "/"))
	if !ok || strings.ContainsAny(cfg.URL, "@?#") {
		return nil, errors.New("the catalog's URL must be as https://HOST/PATH, with no user, password or query; give the login in the setting token or credential")
	}
	u.Host = strings.ToLower(u.Host)
	c := &catalog{
		url: u, namespace: trim(cfg.Namespace), readOnly: cfg.ReadOnly, log: cmp.Or(cfg.Log, slog.New(slog.DiscardHandler)), now: time.Now,
		sdk: sync.OnceValues(loadSDK), connecting: make(gate, 1), stores: map[string]tableStore{}, loginRefused: map[string]bool{},
	}
	if slices.ContainsFunc(c.levels(), unfit) {
		return nil, fmt.Errorf("catalog %s: the namespace %q is not a name, or names with dots between them", u, c.namespace)
	}
	var err error
	if c.given, err = readSettings(cfg.Settings); err != nil {
		return nil, fmt.Errorf("catalog %s: %w", u, err)
	}
	web, err := newHTTPClient(c.given["ssl.cabundle"])
	if err != nil {
		return nil, fmt.Errorf("catalog %s: %w", u, err)
	}
	login := newLogin(u, c.given, web, func() time.Time { return c.now() })
	c.client = &client{http: web, login: login, signer: newSigner(c.given, c.sdk), secrets: secretsIn(c.given)}
	return c, nil
}

func (c *catalog) levels() []string { return strings.Split(c.namespace, ".") }

// A session is what the catalog has said of itself.
type session struct {
	settings  settings // the user's, between the catalog's defaults and its overrides
	headers   http.Header
	namespace string // its URL
}

func (s *session) request(path string, body []byte) request {
	return request{url: s.namespace + path, headers: s.headers, body: body}
}

// connect asks the catalog for its settings and the namespace, until that has once succeeded.
func (c *catalog) connect(ctx context.Context) (*session, error) {
	if s := c.session.Load(); s != nil {
		return s, nil
	}
	if err := c.connecting.enter(ctx); err != nil {
		return nil, err
	}
	defer c.connecting.leave()
	if s := c.session.Load(); s != nil {
		return s, nil
	}
	s, err := c.configure(ctx)
	if err == nil {
		_, err = c.namespaceProperties(ctx, s)
	}
	// Later on, such an answer is a proxy's during an outage. At the start it means that the URL is wrong.
	if errors.Is(err, errForeign) {
		return nil, chain.Permanentf("%s; check the URL, which ends before /v1, and the settings warehouse and prefix", err.Error())
	}
	if err == nil {
		c.session.Store(s)
	}
	return s, err
}

func (c *catalog) configure(ctx context.Context) (*session, error) {
	base := c.url.String()
	r := request{url: base + "/v1/config", headers: c.given.headers()}
	if warehouse := c.given["warehouse"]; warehouse != "" {
		r.url += "?warehouse=" + escape(warehouse)
	}
	config, err := call[struct{ Defaults, Overrides settings }](ctx, c.client, r)
	switch refusal := refusalIn(err); {
	case refusal.missing() || refusal.status == http.StatusBadRequest && !errors.Is(err, meta.ErrAway):
		return nil, fmt.Errorf("asking for its settings: %w; check the setting warehouse, and the URL, which ends before /v1", err)
	case err != nil:
		return nil, fmt.Errorf("asking for its settings: %w", err)
	case config.Defaults == nil && config.Overrides == nil:
		return nil, errForeign
	}

	all := merge(config.Defaults, c.given, config.Overrides)
	if moved, ok := webURL(strings.TrimRight(merge(config.Overrides)["uri"], "/")); ok {
		if moved.Scheme == c.url.Scheme && strings.EqualFold(moved.Host, c.url.Host) {
			base = c.url.Scheme + "://" + c.url.Host + moved.EscapedPath()
		} else {
			c.log.Info("the catalog names another host as its own; klease sends its login only to the one it was given",
				"catalog", base, "other", quotable(moved.Host, c.client.secrets))
		}
	}
	base += "/v1"
	for part := range strings.SplitSeq(all["prefix"], "/") {
		if part != "" {
			base += "/" + escapeOnce(part)
		}
	}
	levels := c.levels()
	for i, level := range levels {
		levels[i] = escape(level)
	}
	s := &session{settings: all, headers: all.headers()}
	s.namespace = base + "/namespaces/" + strings.Join(levels, escapeOnce(cmp.Or(all["namespace-separator"], "%1F")))
	if s.headers.Get(delegationHeader) == "" && !c.ownKeys().HasKeys() {
		s.headers.Set(delegationHeader, "vended-credentials")
	}
	return s, nil
}

// escape spells a name for a path or a query. Servers differ on what a bare plus means, so there is none.
func escape(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "+", "%20") }

// escapeOnce is for a catalog's own text, which most have escaped already.
func escapeOnce(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return (&url.URL{Path: plain, RawPath: text}).EscapedPath()
	}
	return escape(text)
}

// namespaceProperties fails if there is no such namespace. It returns none to a login that may use the tables and not look at it.
func (c *catalog) namespaceProperties(ctx context.Context, s *session) (map[string]string, error) {
	answer, err := call[struct{ Properties map[string]string }](ctx, c.client, s.request("", nil))
	switch refusal := refusalIn(err); {
	case refusal.missing():
		return nil, c.noNamespace(refusal)
	case refusal.status == http.StatusForbidden:
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("looking for the namespace %q: %w", c.namespace, err)
	}
	return answer.Properties, nil
}

func (c *catalog) noNamespace(r refusal) error {
	return chain.Permanentf("there is no namespace %q (%s); create it, since klease does not, or check the setting warehouse", c.namespace, r.Error())
}

// ID returns the namespace's URL.
func (c *catalog) ID(ctx context.Context) (string, error) {
	s, err := c.connect(ctx)
	if err != nil {
		return "", fmt.Errorf("catalog %s: %w", c.url, err)
	}
	return s.namespace, nil
}
