package main

import (
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/s3test"
)

func TestEveryObjectOfARunIsEncryptedWithTheKMSKey(t *testing.T) {
	key := os.Getenv("KLEASE_TEST_S3_KMS_KEY")
	if key == "" {
		t.Skip("KLEASE_TEST_S3_KMS_KEY is not set")
	}
	topic, bucket, client := realTopic(t, 1), s3test.Bucket(t), s3test.Client(t)
	topic.Produce(10, 0)
	args := runArgs(topic, "s3://"+bucket, "--exit-at-end", "--s3-kms-key")
	launch(t, append(args, "absent")...).exits(1, "the KMS key cannot be used")
	launch(t, append(args, key, "--out", t.TempDir())...).exits(2, "--s3-kms-key needs")
	launch(t, append(args, key)...).exits(0, "10 rows")
	launch(t, "verify", "s3://"+bucket).exits(0, "ok: 10 rows")

	listed, err := client.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: &bucket})
	kt.Must(t, err)
	kt.Equal(t, "a manifest and a segment", len(listed.Contents) >= 2, true)
	for _, object := range listed.Contents {
		head, err := client.HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: &bucket, Key: object.Key})
		kt.Must(t, err)
		kt.Equal(t, *object.Key+" has the key", head.SSEKMSKeyId != nil && strings.HasSuffix(*head.SSEKMSKeyId, key), true)
	}
}
