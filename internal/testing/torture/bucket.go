package main

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/klease-io/klease/internal/testing/torture/worker"
)

func (k *kafka) createBucket(ctx context.Context) (*worker.Bucket, error) {
	b := &worker.Bucket{Endpoint: k.env["KLEASE_TEST_S3"], User: k.env["AWS_ACCESS_KEY_ID"], Password: k.env["AWS_SECRET_ACCESS_KEY"], Name: "torture"}
	_, err := b.Client().CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &b.Name})
	return b, err
}

// download copies a bucket into dir, where the checker reads it and it outlasts MinIO.
func download(ctx context.Context, b *worker.Bucket, dir string) error {
	client := b.Client()
	for pages := s3.NewListObjectsV2Paginator(client, &s3.ListObjectsV2Input{Bucket: &b.Name}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return err
		}
		for _, object := range page.Contents {
			got, err := client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.Name, Key: object.Key})
			if err != nil {
				return err
			}
			data, err := io.ReadAll(got.Body)
			path := filepath.Join(dir, filepath.FromSlash(*object.Key))
			if err := errors.Join(err, got.Body.Close(), os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, data, 0o600)); err != nil {
				return err
			}
		}
	}
	return nil
}
