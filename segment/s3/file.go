package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/klease-io/klease/segment"
)

func (s *store) Open(ctx context.Context, name string) (segment.File, error) {
	key := s.prefix + name
	if !validName(name) {
		return nil, s.verdict("open", key, fs.ErrInvalid)
	}
	head, err := s.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &s.bucket, Key: &key})
	if status(err) == http.StatusNotFound && !s.uniqueNames {
		// A missing bucket gives the same answer.
		if err = s.probe(ctx); err == nil {
			return nil, s.verdict("open", key, fs.ErrNotExist)
		}
	} else if status(err) != 0 {
		// The answer to a HEAD request has no body to say what is wrong.
		if getErr := (&file{ctx: ctx, store: s, key: key}).fill(make([]byte, 1), 0); status(getErr) == status(err) {
			err = getErr
		}
		if _, missing := errors.AsType[*types.NoSuchKey](err); missing {
			return nil, s.verdict("open", key, fs.ErrNotExist)
		}
	}
	if err != nil {
		return nil, s.fail("open", key, err)
	}
	return &file{ctx: ctx, store: s, key: key, etag: head.ETag, size: aws.ToInt64(head.ContentLength)}, nil
}

// A file makes a request for each read.
type file struct {
	ctx   context.Context // ReadAt takes none
	store *store
	key   string
	etag  *string // so that an object that someone replaces is never read half and half
	size  int64
}

func (f *file) Size() int64 { return f.size }

func (f *file) Close() error { return nil }

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, f.store.verdict("read", f.key, fs.ErrInvalid)
	}
	n := int(min(int64(len(p)), max(0, f.size-offset)))
	if n > 0 {
		err := f.fill(p[:n], offset)
		if _, deleted := errors.AsType[*types.NoSuchKey](err); deleted {
			return 0, f.store.verdict("read", f.key, fmt.Errorf("it was deleted while it was read: %w", fs.ErrNotExist))
		}
		if status(err) == http.StatusPreconditionFailed {
			err = fmt.Errorf("it was replaced while it was read: %w", err)
		}
		if err != nil {
			return 0, f.store.fail("read", f.key, err)
		}
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *file) fill(p []byte, offset int64) error {
	span := fmt.Sprintf("%d-%d", offset, offset+int64(len(p))-1)
	object, err := f.store.client.GetObject(f.ctx, &s3.GetObjectInput{
		Bucket: &f.store.bucket, Key: &f.key, IfMatch: f.etag, Range: new("bytes=" + span),
	})
	if err != nil {
		return err
	}
	defer func() { _ = object.Body.Close() }() // every byte is in by then, or there is an error already
	if got := aws.ToString(object.ContentRange); offset > 0 && !strings.HasPrefix(got, "bytes "+span+"/") {
		return fmt.Errorf("asked for bytes %s, and got %q", span, got)
	}
	_, err = io.ReadFull(object.Body, p)
	return err
}
