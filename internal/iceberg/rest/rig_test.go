package rest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/jonboulle/clockwork"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/testing/icetest"
)

// A front is a proxy before a real server. Its hook sees each request first, and may pass it on to next.
type front struct {
	*httptest.Server

	mu       sync.Mutex
	hook     hook
	requests []string
}

type hook func(w http.ResponseWriter, r *http.Request, next http.Handler)

func newFront(t *testing.T, start func(http.Handler) *httptest.Server, target string) *front {
	to, err := url.Parse(target)
	must(t, err)
	next := httputil.NewSingleHostReverseProxy(to)
	next.Transport, next.ErrorLog = &http.Transport{DisableCompression: true, DisableKeepAlives: true}, log.New(io.Discard, "", 0)
	f := new(front)
	f.Server = start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		hook := f.hook
		f.requests = append(f.requests, r.Method+" "+r.RequestURI)
		f.mu.Unlock()
		if hook == nil {
			next.ServeHTTP(w, r)
		} else {
			hook(w, r, next)
		}
	}))
	t.Cleanup(f.Close)
	return f
}

// set changes the hook, and forgets the requests so far.
func (f *front) set(h hook) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hook, f.requests = h, nil
}

// count returns how many requests had the text in their method and URL.
func (f *front) count(text string) (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, request := range f.requests {
		if strings.Contains(request, text) {
			n++
		}
	}
	return n
}

// A rig is a namespace of the real catalog, behind a front.
type rig struct {
	*front
	t         *testing.T
	namespace icetest.Namespace
	clock     *clockwork.FakeClock
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	namespace := icetest.NewNamespace(t)
	return &rig{newFront(t, httptest.NewServer, namespace.URL), t, namespace, clockwork.NewFakeClockAt(time.Now())}
}

// open returns a client with MinIO's settings and those given.
func (r *rig) open(more settings) *catalog { return r.openOnly(merge(r.namespace.Settings, more)) }

func (r *rig) openOnly(s settings) *catalog {
	c := open(r.t, Config{URL: r.URL, Namespace: r.namespace.Name, Settings: s})
	c.now = r.clock.Now
	return c
}

func open(t *testing.T, cfg Config) *catalog {
	t.Helper()
	c, err := New(cfg)
	must(t, err)
	return c.(*catalog)
}

func schemaOf(id int, names ...string) *ice.Schema {
	fields := []ice.NestedField{{ID: 1, Name: "at", Type: ice.PrimitiveTypes.TimestampTz}}
	for i, name := range names {
		fields = append(fields, ice.NestedField{ID: i + 2, Name: name, Type: ice.PrimitiveTypes.Int64})
	}
	return ice.NewSchema(id, fields...)
}

func definition() meta.Definition {
	return meta.Definition{
		Schema: schemaOf(0, "a"), Properties: map[string]string{"made": "here"},
		Spec: ice.NewPartitionSpec(ice.PartitionField{SourceIDs: []int{1}, FieldID: 1000, Name: "at_day", Transform: ice.DayTransform{}}),
	}
}

func create(t *testing.T, c meta.Catalog, name string) *meta.Table {
	t.Helper()
	table, err := c.Create(t.Context(), name, definition())
	must(t, err)
	return table
}

func load(t *testing.T, c meta.Catalog, name string) *meta.Table {
	t.Helper()
	table, err := c.Load(t.Context(), name)
	must(t, err)
	return table
}

// change adds a snapshot whose list of manifests is never written. The catalog does not read it.
func change(base *meta.Table) meta.Change {
	id := rand.Int64()
	return meta.Change{Snapshot: &meta.Snapshot{
		ID: id, Parent: base.CurrentID, Sequence: base.LastSequence + 1, Time: time.Now().UnixMilli(), SchemaID: new(base.SchemaID),
		ManifestList: fmt.Sprintf("%s/metadata/snap-%d.avro", base.Location, id), Summary: json.RawMessage(`{"operation":"append"}`),
	}}
}

func advance(t *testing.T, c meta.Catalog, base *meta.Table) *meta.Table {
	t.Helper()
	table, err := c.Commit(t.Context(), base, change(base))
	must(t, err)
	return table
}

// direct sends the real catalog a request of another program's.
func (r *rig) direct(method, path, body string) {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.namespace.URL+"/v1/namespaces"+path, strings.NewReader(body))
	must(r.t, err)
	answer, err := http.DefaultClient.Do(request)
	must(r.t, err)
	defer answer.Body.Close() //nolint:errcheck // It is only read.
	if said, _ := io.ReadAll(answer.Body); answer.StatusCode >= 300 {
		r.t.Fatalf("%s %s: %.500s", method, path, said)
	}
}

func (r *rig) update(table, updates string) {
	r.t.Helper()
	r.direct(http.MethodPost, "/"+r.namespace.Name+"/tables/"+table, `{"requirements":[],"updates":[`+updates+`]}`)
}

// refuse answers as a catalog does.
func refuse(w http.ResponseWriter, status int, message string) {
	w.WriteHeader(status)
	text, _ := json.Marshal(message)
	_, _ = fmt.Fprintf(w, `{"error":{"type":"SomeException","code":%d,"message":%s}}`, status, text)
}

func always(status int, message string) hook {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { refuse(w, status, message) }
}

// amend passes a request on. In an answer that has a table, it sets the members of a JSON object.
func amend(members func() string) hook {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.Header.Del("Accept-Encoding")
		recorded := httptest.NewRecorder()
		next.ServeHTTP(recorded, r)
		body := recorded.Body.Bytes()
		var all, more map[string]json.RawMessage
		if json.Unmarshal(body, &all) == nil && all["metadata"] != nil {
			if err := json.Unmarshal([]byte(members()), &more); err != nil {
				panic(err)
			}
			maps.Copy(all, more)
			body, _ = json.Marshal(all)
		}
		w.WriteHeader(recorded.Code)
		_, _ = w.Write(body)
	}
}

func text(s string) func() string { return func() string { return s } }

// peek returns a request's body, and leaves it to be read again.
func peek(r *http.Request) []byte {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return body
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A verdict is what a caller makes of an error.
type verdict string

const (
	success   verdict = "a success"
	away      verdict = "away"
	denied    verdict = "denied"
	permanent verdict = "permanent"
	conflict  verdict = "a conflict"
	noTable   verdict = "no table"
)

func verdictOn(err error) verdict {
	var all []string
	for v, is := range map[verdict]bool{
		success: err == nil, away: errors.Is(err, meta.ErrAway), denied: errors.Is(err, fs.ErrPermission),
		permanent: chain.IsPermanent(err) && !errors.Is(err, fs.ErrPermission),
		conflict:  errors.Is(err, meta.ErrConflict), noTable: errors.Is(err, meta.ErrNoTable),
	} {
		if is {
			all = append(all, string(v))
		}
	}
	return verdict(strings.Join(all, " and "))
}

func mustBe(t *testing.T, err error, want verdict, words ...string) {
	t.Helper()
	if got := verdictOn(err); got != want {
		t.Fatalf("the error is %q and not %q: %v", got, want, err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("the error lacks %q: %v", word, err)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }
