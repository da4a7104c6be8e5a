package s3

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"
)

const (
	partBytes = 8 << 20
	maxParts  = 10_000

	probeName = "_klease.probe"
	tokenKey  = "klease-writer" // in an object's metadata
)

func (s *store) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	u := &upload{store: s, ctx: ctx, key: s.prefix + name, token: rand.Text()}
	if !validName(name) {
		return s.verdict("create", u.key, fs.ErrInvalid)
	}
	if err := s.checkKey(ctx); err != nil {
		return s.fail("create", u.key, err)
	}
	defer u.abandon()

	// u.err outranks write's error, which only repeats it or, worse, is nil.
	if err := write(u); err != nil && u.err == nil {
		return s.verdict("create", u.key, err)
	}
	sweep, exists := u.findOthers(), false
	defer func() { sweep(exists) }()
	if u.err == nil {
		u.err = u.publish()
	}
	if u.err == nil {
		exists = true
		return nil
	}

	// A request may have landed though its answer was lost, and then its retry was told that the name is taken.
	// And a rival that won has aborted this upload. Only the object can tell.
	if _, lasts := diagnose(u.err); !lasts {
		head, err := s.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &s.bucket, Key: &u.key})
		if exists = err == nil; exists && head.Metadata[tokenKey] == u.token {
			return nil
		}
		if exists || status(u.err) == http.StatusPreconditionFailed && status(err) != http.StatusNotFound {
			return s.verdict("create", u.key, fs.ErrExist)
		}
	}
	return s.fail("create", u.key, u.err)
}

// An upload is the writer of one Create. It turns to multipart when it is given more than one part.
type upload struct {
	*store
	ctx   context.Context // Write takes none
	key   string
	token string

	buffer []byte
	err    error // the first; after it nothing is published

	id     *string // of the multipart upload, once there is one
	landed bool

	// One part is sent while the next is written. Until sending has been waited for, it owns spare and parts.
	sending errgroup.Group
	spare   []byte
	parts   []types.CompletedPart
}

func (u *upload) Write(p []byte) (n int, _ error) {
	for n < len(p) && u.err == nil {
		if len(u.buffer) == partBytes {
			u.err = u.sendBuffer()
			continue
		}
		size := min(len(u.buffer)+len(p)-n, partBytes)
		if size > cap(u.buffer) {
			u.buffer = append(make([]byte, 0, min(max(size, 4*cap(u.buffer)), partBytes)), u.buffer...)
		}
		n += copy(u.buffer[len(u.buffer):size], p[n:])
		u.buffer = u.buffer[:size]
	}
	return n, u.err
}

// sendBuffer does not wait for its part, whose error comes from the next call or from publish.
func (u *upload) sendBuffer() error {
	if err := cmp.Or(u.sending.Wait(), u.begin()); err != nil {
		return err
	}
	u.buffer, u.spare = slices.Grow(u.spare[:0], partBytes), u.buffer
	u.sending.Go(func() error { return u.sendPart(u.spare) })
	return nil
}

func (u *upload) metadata() map[string]string { return map[string]string{tokenKey: u.token} }

// checksum follows the client's setting. The SDK does that itself for one request, but not across the parts of an upload.
func (u *upload) checksum() types.ChecksumAlgorithm {
	if u.client.Options().RequestChecksumCalculation == aws.RequestChecksumCalculationWhenRequired {
		return ""
	}
	return types.ChecksumAlgorithmCrc32
}

// begin starts the multipart upload, unless it has been.
func (u *upload) begin() error {
	if u.id != nil {
		return nil
	}
	if err := u.checkMultipart(); err != nil {
		return err
	}
	started, err := u.client.CreateMultipartUpload(u.ctx, &s3.CreateMultipartUploadInput{
		Bucket: &u.bucket, Key: &u.key, Metadata: u.metadata(), ChecksumAlgorithm: u.checksum(),
		ServerSideEncryption: u.encryption(), SSEKMSKeyId: u.kmsKey,
	})
	if err == nil {
		u.id = started.UploadId
	}
	return err
}

func (u *upload) sendPart(body []byte) error {
	number := int32(len(u.parts) + 1)
	if number > maxParts {
		return fmt.Errorf("the file is over %d parts of %d bytes; cut smaller segments", maxParts, partBytes)
	}
	part, err := u.client.UploadPart(u.ctx, &s3.UploadPartInput{
		Bucket: &u.bucket, Key: &u.key, UploadId: u.id, PartNumber: &number,
		Body: bytes.NewReader(body), ChecksumAlgorithm: u.checksum(),
	})
	if err != nil {
		return err
	}
	u.parts = append(u.parts, types.CompletedPart{PartNumber: &number, ETag: part.ETag, ChecksumCRC32: part.ChecksumCRC32})
	return nil
}

// checkMultipart makes sure, once, that the server applies the condition to multipart uploads too:
// some honour it only for single requests. It tries to overwrite a tiny object that is kept for the purpose.
func (u *upload) checkMultipart() error {
	key := u.prefix + probeName
	if u.key == key || u.uniqueNames || u.multipartChecked.Load() {
		return nil
	}
	probe := &upload{store: u.store, ctx: u.ctx, key: key, buffer: []byte("klease checks with this object that it cannot be overwritten.\n")}
	defer probe.abandon()
	if err := probe.publish(); err != nil && status(err) != http.StatusPreconditionFailed {
		return probeFailed(err)
	}
	switch err := probe.complete(); {
	case err == nil:
		return permanent{errors.New("the server ignores If-None-Match on multipart uploads, so it cannot keep rival writers apart; use another, or segments under 8 MiB")}
	case status(err) != http.StatusPreconditionFailed:
		return probeFailed(err)
	}
	u.multipartChecked.Store(true)
	return nil
}

func probeFailed(err error) error { return fmt.Errorf("writing %s: %w", probeName, err) }

func (u *upload) publish() error {
	if err := u.sending.Wait(); err != nil {
		return err
	}
	if u.id == nil {
		_, err := u.client.PutObject(u.ctx, &s3.PutObjectInput{
			Bucket: &u.bucket, Key: &u.key, IfNoneMatch: new("*"), Metadata: u.metadata(), Body: bytes.NewReader(u.buffer),
			ServerSideEncryption: u.encryption(), SSEKMSKeyId: u.kmsKey,
		})
		return err
	}
	return u.complete()
}

func (u *upload) complete() error {
	if err := u.begin(); err != nil {
		return err
	}
	if err := u.sendPart(u.buffer); err != nil {
		return err
	}
	_, err := u.client.CompleteMultipartUpload(u.ctx, &s3.CompleteMultipartUploadInput{
		Bucket: &u.bucket, Key: &u.key, IfNoneMatch: new("*"), UploadId: u.id,
		MultipartUpload: &types.CompletedMultipartUpload{Parts: u.parts},
	})
	u.landed = err == nil
	return err
}
