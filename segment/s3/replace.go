package s3

import (
	"bytes"
	"context"
	"io/fs"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// Replace stores a small object, whether or not there is one of that name. It is no part of segment.Store: a table's version hint needs it.
func (s *store) Replace(ctx context.Context, name string, content []byte) error {
	u := upload{store: s, key: s.prefix + name}
	if !validName(name) {
		return s.verdict("replace", u.key, fs.ErrInvalid)
	}
	_, err := s.client.PutObject(ctx, &s3.PutObjectInput{
		Bucket: &s.bucket, Key: &u.key, Body: bytes.NewReader(content), ServerSideEncryption: u.encryption(), SSEKMSKeyId: s.kmsKey,
	})
	if err != nil {
		return s.fail("replace", u.key, err)
	}
	return nil
}
