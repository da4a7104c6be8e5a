package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/worker"
)

const (
	catalogKilled = "catalog restart by kill -9"
	answerLost    = "catalog's answer to a commit lost"
	sentTwice     = "commit sent to the catalog twice"
	landsLater    = "commit fails, and reaches the catalog later"
)

// A gate stands between the writers and the REST catalog, and does to their commits what a load balancer may.
type gate struct {
	*httptest.Server
	catalog string // its own URL
	log     *history.Log
	faults  bool
	late    sync.WaitGroup

	mu     sync.Mutex
	random *rand.Rand
}

// openGate also makes the run's namespace.
func openGate(ctx context.Context, catalog string, log *history.Log, random *rand.Rand, faults bool) (*gate, error) {
	g := &gate{catalog: catalog, log: log, random: random, faults: faults}
	request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/v1/namespaces", nil)
	request.Header.Set("Content-Type", "application/json")
	if answer := g.pass(request, fmt.Appendf(nil, `{"namespace":[%q]}`, worker.Namespace)); answer.Code != http.StatusOK {
		return nil, fmt.Errorf("making the namespace: status %d: %s", answer.Code, answer.Body)
	}
	g.Server = httptest.NewServer(g)
	return g, nil
}

// close returns once every commit that was held back has had its answer. It may be called again.
func (g *gate) close() {
	g.Close()
	g.late.Wait()
}

func (g *gate) roll(n int) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.random.IntN(n)
}

func (g *gate) strikes(percent int, fault string) bool {
	if g.roll(100) >= percent {
		return false
	}
	g.log.Add(history.Event{Kind: history.Fault, Text: fault})
	return true
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil { // Its sender was killed.
		return
	}
	switch {
	case !g.faults || r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/tables/"+worker.Topic):
	case g.strikes(4, "commit fails before the catalog"):
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	case g.strikes(5, answerLost):
		g.pass(r, body)
		panic(http.ErrAbortHandler)
	case g.strikes(5, sentTwice): // If the first lands, the second is refused as a conflict.
		g.pass(r, body)
	case g.strikes(5, landsLater):
		held, wait := r.Clone(r.Context()), time.Duration(g.roll(1000))*time.Millisecond
		g.late.Go(func() {
			time.Sleep(wait)
			g.pass(held, body)
		})
		w.WriteHeader(http.StatusGatewayTimeout)
		return
	}
	answer := g.pass(r, body)
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w) // Its sender may have been killed.
}

// pass sends a request to the catalog, even if its sender has gone. The answer is 502 if the catalog gives none.
func (g *gate) pass(r *http.Request, body []byte) *httptest.ResponseRecorder {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), time.Minute)
	defer cancel()
	answer, err := g.send(ctx, r, body)
	if err != nil {
		answer = httptest.NewRecorder()
		answer.WriteHeader(http.StatusBadGateway)
	}
	return answer
}

func (g *gate) send(ctx context.Context, r *http.Request, body []byte) (*httptest.ResponseRecorder, error) {
	request, err := http.NewRequestWithContext(ctx, r.Method, g.catalog+r.URL.RequestURI(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = r.Header.Clone()
	got, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	answer := httptest.NewRecorder()
	maps.Copy(answer.Header(), got.Header)
	answer.WriteHeader(got.StatusCode)
	_, err = io.Copy(answer, got.Body)
	return answer, errors.Join(err, got.Body.Close())
}
