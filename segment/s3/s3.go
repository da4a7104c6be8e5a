// Package s3 keeps segments in Amazon S3, or in a store like it that honours "If-None-Match: *", such as MinIO.
//
//   - Of all writers of one name, one wins, whether the file goes up in one request or in parts.
//   - Create reports success or fs.ErrExist only when it knows. If an answer is lost it looks at the object,
//     and tells its own from a rival's by a random token in the object's metadata.
//   - Create holds two parts of 8 MiB, or less for a small file: it sends one while the next is written.
//     A file can have 10,000 parts.
//   - A request on which no byte moves for 20 seconds fails, and is retried as the client is set to.
//   - An error that trying again will not cure, such as a refusal or a missing bucket, matches fs.ErrPermission.
//     It is never taken for a missing file.
//   - A failed upload is aborted. One that a killed process left is aborted by the next Create of its name.
//
// A File reads under the context that it was opened with. The permissions are in docs/segment-format.md.
package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path"
	"regexp"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/klease-io/klease/segment"
)

const openTimeout = 15 * time.Second

// Open returns the store at location, which is "s3://bucket" or "s3://bucket/prefix".
// It fails within 15 seconds if the bucket is missing, out of reach or may not be listed.
//
// Credentials and the region come from the AWS SDK's usual places, and the region defaults to us-east-1.
// If an endpoint is set, as with AWS_ENDPOINT_URL, the bucket goes in the path and not in the host name.
func Open(ctx context.Context, location string) (segment.Store, error) {
	return Config{}.Open(ctx, location)
}

// New is [Open] with a client of your own, which it does not change.
func New(ctx context.Context, client *s3.Client, location string) (segment.Store, error) {
	return Config{}.New(ctx, client, location)
}

// Config has the settings of a store. The zero value is what [Open] and [New] use.
type Config struct {
	// KMSKey is the ID, ARN or alias of the KMS key with which the server encrypts each new file.
	// Opening fails unless the key can be used for that. The default is the bucket's own encryption.
	KMSKey string

	// UniqueNames is for a writer that never uses a name twice, as in a table of a catalog. Only List then needs the right to list.
	// Opening makes no request, and KMSKey is checked at the first Create. Nothing checks that the server keeps rivals
	// apart, and no killed process's upload is aborted. It is not for a folder of segments.
	UniqueNames bool
}

// Open is the function [Open] with these settings.
func (c Config) Open(ctx context.Context, location string) (segment.Store, error) {
	cfg, err := config.LoadDefaultConfig(ctx, config.WithDefaultRegion("us-east-1"))
	if err != nil {
		return nil, fmt.Errorf("s3: open %s: %w", location, err)
	}
	return c.New(ctx, s3.NewFromConfig(cfg, func(o *s3.Options) { o.UsePathStyle = o.BaseEndpoint != nil }), location)
}

// New is the function [New] with these settings.
func (c Config) New(ctx context.Context, client *s3.Client, location string) (segment.Store, error) {
	if strings.ContainsFunc(c.KMSKey, unicode.IsSpace) {
		return nil, fmt.Errorf("s3: the KMS key %q has a space or a line break in it", c.KMSKey)
	}
	s, err := newStore(client, location, stallTimeout)
	if err != nil {
		return nil, err
	}
	if c.KMSKey != "" {
		s.kmsKey = &c.KMSKey
	}
	if s.uniqueNames = c.UniqueNames; s.uniqueNames {
		return s, nil
	}
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	if err = s.probe(ctx); err == nil {
		err = s.checkKey(ctx)
	}
	if err != nil {
		return nil, s.fail("open", s.prefix, err)
	}
	return s, nil
}

type store struct {
	client *s3.Client
	bucket string
	prefix string  // empty, or ends in a slash
	kmsKey *string // nil for none

	uniqueNames bool

	keyChecked, multipartChecked atomic.Bool
}

// Location returns the store's URL. A bucket is the same from every host.
func (s *store) Location() (host, path string) {
	return "", strings.TrimSuffix("s3://"+s.bucket+"/"+s.prefix, "/")
}

// withCredentials matches Hadoop's old way of writing them, s3://KEY:SECRET@bucket. A secret may have slashes.
var withCredentials = regexp.MustCompile(`://[^/:]+:[^:@]*@`)

func newStore(client *s3.Client, location string, stall time.Duration) (*store, error) {
	path, isS3 := strings.CutPrefix(location, "s3://")
	bucket, prefix, _ := strings.Cut(path, "/")
	prefix = strings.TrimRight(prefix, "/")
	if withCredentials.MatchString(location) {
		return nil, errors.New("s3: the location has credentials in it; give them in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	if !isS3 || bucket == "" || prefix != "" && !validName(prefix) {
		return nil, fmt.Errorf("s3: open %q: write it as s3://bucket or s3://bucket/prefix", location)
	}
	if prefix != "" {
		prefix += "/"
	}
	client = s3.New(client.Options(), func(o *s3.Options) {
		o.HTTPClient = watchedClient{o.HTTPClient, stall}
		// These are the ways to say 409: another write of the name was under way.
		o.Retryer = retry.AddWithErrorCodes(o.Retryer, "ConditionalRequestConflict", "OperationAborted")
		if retryer, ok := o.Retryer.(aws.RetryerV2); ok {
			o.Retryer = unlimitedRetries{retryer}
		}
		// A range has no checksum, which the SDK would log on every read.
		o.DisableLogOutputChecksumValidationSkipped = true
	})
	return &store{client: client, bucket: bucket, prefix: prefix}, nil
}

// validName refuses what a proxy or a server might resolve to a key outside the prefix.
func validName(name string) bool { return fs.ValidPath(name) && name != "." }

// probe lists, because the answer to a HEAD request has no body to say what is wrong.
func (s *store) probe(ctx context.Context) error {
	_, err := s.client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: &s.prefix, MaxKeys: new(int32(1))})
	return err
}

func (s *store) List(ctx context.Context, prefix, after string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if err := s.list(ctx, prefix, after, yield); err != nil {
			yield("", s.fail("list", s.prefix+prefix, err))
		}
	}
}

// list yields names until yield or an error stops it.
func (s *store) list(ctx context.Context, prefix, after string, yield func(string, error) bool) error {
	request := s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: new(s.prefix + prefix)}
	// Every match sorts after a name below the prefix, and not every server takes such a one.
	if after != "" && after >= prefix {
		if !strings.HasPrefix(after, prefix) {
			return nil
		}
		request.StartAfter = new(s.prefix + after)
	}
	for {
		page, err := s.client.ListObjectsV2(ctx, &request)
		if err != nil {
			return err
		}
		for _, object := range page.Contents {
			name := strings.TrimPrefix(aws.ToString(object.Key), s.prefix)
			if name == "" || strings.HasSuffix(name, "/") || path.Base(name) == probeName { // a console's marker for a folder, or our own
				continue
			}
			if name <= after {
				return fmt.Errorf("%q came after %q; use a bucket that lists in order, which a directory bucket does not", name, after)
			}
			if after = name; !yield(name, nil) {
				return nil
			}
		}
		if !aws.ToBool(page.IsTruncated) {
			return nil
		}
		if next := aws.ToString(page.NextContinuationToken); next == "" || next == aws.ToString(request.ContinuationToken) {
			return errors.New("the listing is incomplete, and has no next page")
		}
		request.ContinuationToken = page.NextContinuationToken
	}
}
