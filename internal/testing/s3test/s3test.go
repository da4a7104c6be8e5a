// Package s3test gives a test a bucket of its own on the MinIO server that KLEASE_TEST_S3 names.
package s3test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// Endpoint returns the server's URL. It skips the test if there is no server.
func Endpoint(tb testing.TB) string {
	tb.Helper()
	endpoint := os.Getenv("KLEASE_TEST_S3")
	if endpoint == "" {
		tb.Skip("KLEASE_TEST_S3 is not set")
	}
	return endpoint
}

// Client returns a client of the server. Its keys are static, so it looks for credentials nowhere else.
func Client(tb testing.TB, options ...func(*s3.Options)) *s3.Client {
	tb.Helper()
	return clientOf(Endpoint(tb), options...)
}

func clientOf(endpoint string, options ...func(*s3.Options)) *s3.Client {
	return s3.New(s3.Options{
		BaseEndpoint: &endpoint, UsePathStyle: true, Region: "us-east-1",
		Credentials: credentials.NewStaticCredentialsProvider(os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"), ""),
	}, options...)
}

// Bucket makes an empty bucket, which goes with all that it holds when the test ends.
func Bucket(tb testing.TB) string {
	tb.Helper()
	client := Client(tb)
	bucket, err := makeBucket(tb.Context(), client)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := removeBucket(context.Background(), client, bucket); err != nil {
			tb.Log(err)
		}
	})
	return bucket
}

func makeBucket(ctx context.Context, client *s3.Client) (string, error) {
	bucket := "test-" + strings.ToLower(rand.Text())
	if _, err := client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &bucket}); err != nil {
		return "", fmt.Errorf("making a bucket: %w", err)
	}
	return bucket, nil
}

func removeBucket(ctx context.Context, client *s3.Client, bucket string) error {
	force := s3.WithAPIOptions(smithyhttp.SetHeaderValue("X-Minio-Force-Delete", "true"))
	if _, err := client.DeleteBucket(ctx, &s3.DeleteBucketInput{Bucket: &bucket}, force); err != nil {
		return fmt.Errorf("removing bucket %s: %w", bucket, err)
	}
	return nil
}
