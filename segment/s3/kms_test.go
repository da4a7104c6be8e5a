package s3

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/klease-io/klease/internal/testing/s3test"
)

func TestFilesOfAnySizeAreEncryptedWithTheKMSKey(t *testing.T) {
	t.Parallel()
	key := os.Getenv("KLEASE_TEST_S3_KMS_KEY")
	if key == "" {
		t.Skip("KLEASE_TEST_S3_KMS_KEY is not set")
	}
	for _, size := range []int{small, large} {
		p := newProxy(t)
		client, location := s3test.Client(t), "s3://"+p.bucket+"/out"
		_, err := Config{KMSKey: "absent"}.New(t.Context(), client, location)
		mustSay(t, err, "the KMS key cannot be used")

		s, err := Config{KMSKey: key}.New(t.Context(), client, location)
		if err != nil {
			t.Fatal(err)
		}
		open, err := client.ListMultipartUploads(t.Context(), &s3.ListMultipartUploadsInput{Bucket: &p.bucket, Prefix: new("out/" + probeName)})
		if err != nil || len(open.Uploads) > 0 {
			t.Errorf("the check of the key left an upload, or: %v", err)
		}
		mustBe(t, create(t.Context(), s, content(size)), nil)
		mustBe(t, create(t.Context(), s, content(size+1)), fs.ErrExist)
		p.mustHold(content(size))
		head, err := client.HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: &p.bucket, Key: new("out/" + name)})
		if err != nil || head.ServerSideEncryption != types.ServerSideEncryptionAwsKms || !strings.HasSuffix(aws.ToString(head.SSEKMSKeyId), key) {
			t.Errorf("MinIO says %+v, %v", head, err)
		}

		f, err := s.Open(t.Context(), name)
		mustBe(t, err, nil)
		tail := make([]byte, 10)
		if _, err := f.ReadAt(tail, int64(size-10)); err != nil || string(tail) != string(content(size)[size-10:]) {
			t.Errorf("the tail is %q, %v", tail, err)
		}
	}
}

func TestAServerThatIgnoresTheKMSKeyIsRefused(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer(http.StatusOK, "<Result><UploadId>1</UploadId></Result>")(nil, w, r)
	}))
	defer server.Close()
	_, err := Config{KMSKey: "key"}.New(t.Context(), storeAt(t, server.URL).client, "s3://bucket")
	mustSay(t, err, "does not confirm that it encrypts")
}

func TestAKMSKeyWithSpaceInItIsRefusedAsSuch(t *testing.T) {
	t.Parallel()
	for _, key := range []string{" ", "alias/lake\r"} {
		_, err := Config{KMSKey: key}.New(t.Context(), storeAt(t, "http://127.0.0.1:1").client, "s3://bucket")
		mustSay(t, err, "space or a line break")
	}
}
