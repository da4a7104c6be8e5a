package s3

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// Stat returns an object's size, and when it was written. A missing one gives fs.ErrNotExist.
// It is no part of segment.Store: the builder and the command's tools ask for it.
func (s *store) Stat(ctx context.Context, name string) (size int64, written time.Time, _ error) {
	key := s.prefix + name
	if !validName(name) {
		return 0, written, s.verdict("look at", key, fs.ErrInvalid)
	}
	head, err := s.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &s.bucket, Key: &key})
	switch {
	case status(err) == http.StatusNotFound:
		return 0, written, s.verdict("look at", key, fs.ErrNotExist)
	case err != nil:
		return 0, written, s.fail("look at", key, err)
	case head.LastModified == nil: // The zero time would pass for old.
		return 0, written, s.verdict("look at", key, errNoTime)
	}
	// The server gives whole seconds. Rounding up never makes an object older than it is.
	return aws.ToInt64(head.ContentLength), head.LastModified.Add(time.Second), nil
}

var errNoTime = errors.New("the server did not say when it was written")

// Delete removes an object, if it is there. It is no part of segment.Store either.
func (s *store) Delete(ctx context.Context, name string) error {
	key := s.prefix + name
	if !validName(name) {
		return s.verdict("delete", key, fs.ErrInvalid)
	}
	if _, err := s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &s.bucket, Key: &key}); err != nil {
		return s.fail("delete", key, err)
	}
	return nil
}
