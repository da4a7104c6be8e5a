package s3

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// A failure to clean up costs only storage, and must not change what Create reports.
const cleanUpTimeout = 5 * time.Second

func (u *upload) cleanUpContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(u.ctx), cleanUpTimeout)
}

// abandon aborts this upload if it is open.
func (u *upload) abandon() {
	if _ = u.sending.Wait(); u.id != nil && !u.landed {
		u.abort(*u.id)
	}
}

// findOthers lists the key's open uploads while this one is published, which saves a round trip. sweep aborts
// them if the object exists, for then none can succeed. That needs no clock and harms no live writer. It finds
// what a killed process left, since the next segment of a chain has the same name whoever writes it.
func (u *upload) findOthers() (sweep func(exists bool)) {
	if u.uniqueNames {
		return func(bool) {}
	}
	ctx, cancel := u.cleanUpContext()
	found := make(chan *s3.ListMultipartUploadsOutput, 1)
	go func() {
		defer cancel()
		open, _ := u.client.ListMultipartUploads(ctx, &s3.ListMultipartUploadsInput{Bucket: &u.bucket, Prefix: &u.key})
		found <- open
	}()
	return func(exists bool) {
		if !exists {
			cancel()
		}
		open := <-found
		if open == nil || !exists {
			return
		}
		var others []string
		for _, other := range open.Uploads {
			if id := aws.ToString(other.UploadId); aws.ToString(other.Key) == u.key && id != aws.ToString(u.id) {
				others = append(others, id)
			}
		}
		u.abort(others...)
	}
}

func (u *upload) abort(ids ...string) {
	ctx, cancel := u.cleanUpContext()
	defer cancel()
	for _, id := range ids {
		_, _ = u.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &u.bucket, Key: &u.key, UploadId: &id})
	}
}
