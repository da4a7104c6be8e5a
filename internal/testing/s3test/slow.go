package s3test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/klease-io/klease/internal/backoff"
)

// A Slow is a new bucket behind a proxy that holds requests back.
type Slow struct {
	Bucket string
	Direct *s3.Client // goes past the proxy
	proxy  *httptest.Server
}

// NewSlow delays each request by latency, and by the time that its body takes at rate bytes a second.
func NewSlow(ctx context.Context, latency time.Duration, rate float64) (*Slow, error) {
	endpoint := os.Getenv("KLEASE_TEST_S3")
	target, err := url.Parse(endpoint)
	if err != nil || target.Host == "" {
		return nil, errors.New("KLEASE_TEST_S3 must be the URL of a MinIO server; internal/testing/services/services.sh starts one")
	}
	s := &Slow{Direct: clientOf(endpoint)}
	if s.Bucket, err = makeBucket(ctx, s.Direct); err != nil {
		return nil, err
	}
	forward := httputil.NewSingleHostReverseProxy(target) // It keeps the Host header, which is signed.
	s.proxy = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sending := time.Duration(float64(max(r.ContentLength, 0)) / rate * float64(time.Second))
		if backoff.Sleep(r.Context(), latency+sending) == nil {
			forward.ServeHTTP(w, r)
		}
	}))
	return s, nil
}

// Client returns a client of the proxy.
func (s *Slow) Client() *s3.Client { return clientOf(s.proxy.URL) }

// Environ points a child's AWS SDK at the proxy, and nowhere else.
func (s *Slow) Environ() []string {
	return append(os.Environ(), "AWS_ENDPOINT_URL="+s.proxy.URL, "AWS_ENDPOINT_URL_S3="+s.proxy.URL, "AWS_EC2_METADATA_DISABLED=true")
}

// Remove stops the proxy, and removes the bucket with all that it holds.
func (s *Slow) Remove(ctx context.Context) error {
	s.proxy.Close()
	return removeBucket(ctx, s.Direct, s.Bucket)
}
