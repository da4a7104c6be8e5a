package metrics_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/klease-io/klease/metrics"
	"github.com/klease-io/klease/pool"
)

func Example() {
	p, err := pool.New(pool.Config{})
	if err != nil {
		log.Fatal(err)
	}
	registry := prometheus.NewRegistry() // or prometheus.DefaultRegisterer
	if err := metrics.Register(registry, p); err != nil {
		log.Fatal(err)
	}
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{}) // Serve this at /metrics.

	ctx, page := context.Background(), httptest.NewRecorder()
	handler.ServeHTTP(page, httptest.NewRequestWithContext(ctx, http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.HasPrefix(line, "klease_consumers{") {
			fmt.Print(line)
		}
	}
	if err := p.Close(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// klease_consumers{state="closing"} 0
	// klease_consumers{state="held"} 0
	// klease_consumers{state="idle"} 0
	// klease_consumers{state="opening"} 0
}
