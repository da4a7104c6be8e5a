package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/klease-io/klease/internal/backoff"
)

// A slowStore is a new bucket on the tests' MinIO, behind a proxy that holds requests back.
type slowStore struct {
	bucket string
	proxy  *httptest.Server
	admin  *s3.Client
}

// newSlowStore delays each request by latency, and by the time that its body takes at rate bytes a second.
func newSlowStore(ctx context.Context, latency time.Duration, rate float64) (*slowStore, error) {
	endpoint := os.Getenv("KLEASE_TEST_S3")
	target, err := url.Parse(endpoint)
	if err != nil || target.Host == "" {
		return nil, errors.New("KLEASE_TEST_S3 must be the URL of a MinIO server; internal/testing/services/services.sh starts one")
	}
	s := &slowStore{bucket: "soak-" + strings.ToLower(rand.Text())}
	s.admin = s3.New(s3.Options{
		BaseEndpoint: &endpoint, UsePathStyle: true, Region: "us-east-1",
		Credentials: credentials.NewStaticCredentialsProvider(os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"), ""),
	})
	if _, err := s.admin.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &s.bucket}); err != nil {
		return nil, fmt.Errorf("making a bucket: %w", err)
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

// environ points a child's AWS SDK at the proxy, and nowhere else.
func (s *slowStore) environ() []string {
	return append(os.Environ(), "AWS_ENDPOINT_URL="+s.proxy.URL, "AWS_ENDPOINT_URL_S3="+s.proxy.URL, "AWS_EC2_METADATA_DISABLED=true")
}

func (s *slowStore) remove(ctx context.Context) error {
	s.proxy.Close()
	force := s3.WithAPIOptions(smithyhttp.SetHeaderValue("X-Minio-Force-Delete", "true"))
	if _, err := s.admin.DeleteBucket(ctx, &s3.DeleteBucketInput{Bucket: &s.bucket}, force); err != nil {
		return fmt.Errorf("removing bucket %s: %w", s.bucket, err)
	}
	return nil
}
