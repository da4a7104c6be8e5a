package s3

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/klease-io/klease/internal/testing/s3test"
)

// A proxy stands between a store and its bucket on MinIO, and brings faults on chosen requests.
type proxy struct {
	t      *testing.T
	bucket string
	url    string
	minio  *url.URL
	ended  <-chan struct{}

	mu       sync.Mutex
	faults   map[string][]fault // for the next requests of each operation
	requests map[string]int
}

type fault func(*proxy, http.ResponseWriter, *http.Request)

const attempts = 3 // the SDK's default

func newProxy(t *testing.T) *proxy {
	t.Helper()
	minio, err := url.Parse(s3test.Endpoint(t))
	if err != nil {
		t.Fatal(err)
	}
	p := &proxy{t: t, bucket: s3test.Bucket(t), minio: minio, ended: t.Context().Done(), faults: map[string][]fault{}, requests: map[string]int{}}
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

// store returns a store behind the proxy, which retries without waiting.
func (p *proxy) store(stall time.Duration, options ...func(*s3.Options)) *store {
	p.t.Helper()
	client := s3test.Client(p.t, append(options, func(o *s3.Options) {
		o.BaseEndpoint = &p.url
		o.Retryer = retry.AddWithMaxBackoffDelay(retry.NewStandard(), time.Millisecond)
	})...)
	s, err := newStore(client, "s3://"+p.bucket+"/out", stall)
	if err != nil {
		p.t.Fatal(err)
	}
	s.multipartChecked.Store(true) // So that faults meet the file's own requests.
	return s
}

func (p *proxy) plan(operation string, times int, f fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for range times {
		p.faults[operation] = append(p.faults[operation], f)
	}
}

func (p *proxy) count(operation string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.requests[operation]
}

func operation(r *http.Request) string {
	query := r.URL.Query()
	switch {
	case r.Method == http.MethodPost && query.Has("uploadId"):
		return "complete"
	case r.Method == http.MethodPut && query.Has("uploadId"):
		return "part"
	case query.Has("uploads"):
		return r.Method + " uploads"
	case query.Has("list-type"):
		return "list"
	}
	return r.Method
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	op, f := operation(r), fault(pass)
	p.mu.Lock()
	p.requests[op]++
	if planned := p.faults[op]; len(planned) > 0 {
		f, p.faults[op] = planned[0], planned[1:]
	}
	p.mu.Unlock()
	f(p, w, r)
}

// forward returns MinIO's body, having sent its status and headers to w.
func (p *proxy) forward(w http.ResponseWriter, r *http.Request) []byte {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r = r.Clone(r.Context())
	r.URL.Scheme, r.URL.Host, r.RequestURI, r.Close = p.minio.Scheme, p.minio.Host, "", true
	if r.Body = http.NoBody; len(body) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	response, err := (&http.Transport{}).RoundTrip(r)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer func() { _ = response.Body.Close() }()
	if body, err = io.ReadAll(response.Body); err != nil {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), response.Header)
	w.WriteHeader(response.StatusCode)
	return body
}

func pass(p *proxy, w http.ResponseWriter, r *http.Request) { _, _ = w.Write(p.forward(w, r)) }

func dropBefore(*proxy, http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func dropAfter(p *proxy, _ http.ResponseWriter, r *http.Request) {
	p.forward(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

func blackHole(p *proxy, _ http.ResponseWriter, _ *http.Request) {
	<-p.ended
	panic(http.ErrAbortHandler)
}

// halfway sends half of the answer's body before the fault.
func halfway(then fault) fault {
	return func(p *proxy, w http.ResponseWriter, r *http.Request) {
		body := p.forward(w, r)
		_, _ = w.Write(body[:len(body)/2])
		_ = http.NewResponseController(w).Flush()
		then(p, w, r)
	}
}

func answer(status int, body string) fault {
	return func(_ *proxy, w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func refuse(status int, code string) fault {
	return answer(status, fmt.Sprintf("<Error><Code>%s</Code></Error>", code))
}
