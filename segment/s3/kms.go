package s3

import (
	"context"
	"errors"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// encryption is "" if the bucket's default applies.
func (s *store) encryption() types.ServerSideEncryption {
	if s.kmsKey == nil {
		return ""
	}
	return types.ServerSideEncryptionAwsKms
}

// checkKey begins an upload and aborts it, once, which stores nothing. Without that, a wrong key would
// show only at the first segment, and a server that ignores the key would never show.
func (s *store) checkKey(ctx context.Context) error {
	if s.kmsKey == nil || s.keyChecked.Load() {
		return nil
	}
	u := &upload{store: s, ctx: ctx, key: s.prefix + probeName}
	started, err := s.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
		Bucket: &u.bucket, Key: &u.key, ServerSideEncryption: s.encryption(), SSEKMSKeyId: s.kmsKey,
	})
	if err != nil {
		return err
	}
	u.id = started.UploadId
	defer u.abandon()
	part, err := s.client.UploadPart(ctx, &s3.UploadPartInput{Bucket: &u.bucket, Key: &u.key, UploadId: u.id, PartNumber: new(int32(1)), Body: strings.NewReader("klease")})
	if err == nil && started.ServerSideEncryption != s.encryption() && part.ServerSideEncryption != s.encryption() {
		return permanent{errors.New("the server does not confirm that it encrypts with the KMS key")}
	}
	s.keyChecked.Store(err == nil)
	return err
}
