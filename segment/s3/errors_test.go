package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/klease-io/klease/internal/testing/s3test"
)

// storeAt returns a store at a loopback endpoint, which retries without waiting.
func storeAt(t *testing.T, endpoint string, options ...func(*s3.Options)) *store {
	t.Helper()
	s, err := newStore(s3.New(s3.Options{
		BaseEndpoint: &endpoint, UsePathStyle: true, Region: "us-east-1", Credentials: credentials.NewStaticCredentialsProvider("a", "b", ""),
		Retryer: retry.AddWithMaxBackoffDelay(retry.NewStandard(), time.Microsecond),
	}, options...), "s3://bucket", stallTimeout)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func mustSay(t *testing.T, err error, want string) {
	t.Helper()
	text := fmt.Sprint(err)
	if !strings.Contains(text, want) || strings.Contains(text, "permission denied") || strings.Contains(text, "retry quota") || strings.Contains(text, "hunter2") {
		t.Errorf("got %v\nwant %q, and no other cause", err, want)
	}
}

func TestEachDocumentedErrorIsCalledByItsCauseInEveryCall(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status              int
		code, message, want string
		is                  error
	}{
		{404, "NoSuchBucket", "", "the bucket does not exist", fs.ErrPermission},
		{400, "InvalidBucketName", "", "not a legal name", fs.ErrPermission},
		{301, "PermanentRedirect", "", "another region", fs.ErrPermission},
		{400, "AuthorizationHeaderMalformed", "", "another region", fs.ErrPermission},
		{400, "IllegalLocationConstraintException", "", "another region", fs.ErrPermission},
		{403, "AccessDenied", "", "check the credentials and their permissions", fs.ErrPermission},
		{403, "AccessDenied", "is not authorized to perform: kms:GenerateDataKey", "kms:GenerateDataKey and kms:Decrypt", fs.ErrPermission},
		{403, "InvalidAccessKeyId", "", "does not know the access key", fs.ErrPermission},
		{403, "SignatureDoesNotMatch", "", "the secret key", fs.ErrPermission},
		{403, "AllAccessDisabled", "", "disabled", fs.ErrPermission},
		{403, "InvalidObjectState", "", "archive storage class", fs.ErrPermission},
		{403, "RequestTimeTooSkewed", "", "clock", errUnknown},
		{400, "ExpiredToken", "", "session token has expired", errUnknown},
		{400, "KMS.DisabledException", "", "the KMS key", fs.ErrPermission},
		{400, "KMS.ThrottlingException", "", "fewer requests", errUnknown},
		{400, "KeyTooLongError", "", "1,024 bytes", fs.ErrPermission},
		{501, "NotImplemented", "KMS is not configured", "has no KMS", fs.ErrPermission},
		{503, "SlowDown", "", "fewer requests", errUnknown},
		{500, "InternalError", "", "the server is in trouble", errUnknown},
		{507, "XMinioStorageFull", "", "is full", errUnknown},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			answer(c.status, "<Error><Code>"+c.code+"</Code><Message>"+c.message+"</Message></Error>")(nil, w, r)
		}))
		s := storeAt(t, server.URL)
		_, openErr := s.Open(t.Context(), name)
		_, readErr := (&file{ctx: t.Context(), store: s, key: name, size: 1}).ReadAt(make([]byte, 1), 0)
		for _, err := range []error{openErr, readErr, listError(t.Context(), s), create(t.Context(), s, content(small)), create(t.Context(), s, make([]byte, large))} {
			mustSay(t, err, c.want)
			mustBe(t, err, c.is)
		}
		server.Close()
	}
}

func TestAServerThatStaysDownIsStillCalledUnreachable(t *testing.T) {
	t.Parallel()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	s := storeAt(t, "http://"+listener.Addr().String())
	for range 60 { // The SDK's ration of retries lasts for 50.
		err = listError(t.Context(), s)
	}
	mustSay(t, err, "the server cannot be reached")
}

func TestCredentialsThatCannotBeHadAreNamedButNotQuoted(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	for want, provider := range map[string]aws.CredentialsProvider{
		"credential_process": processcreds.NewProvider("echo hunter2"),
		"no AWS credentials": aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return aws.Credentials{}, errors.New("none") }),
	} {
		mustSay(t, listError(t.Context(), storeAt(t, server.URL, func(o *s3.Options) { o.Credentials = provider })), want)
	}
	mustSay(t, listError(t.Context(), storeAt(t, server.URL)), "not an S3 server's")
}

func TestAFileThatGoesWhileItIsReadSaysSo(t *testing.T) {
	p := newProxy(t)
	s, client, key := p.store(stallTimeout), s3test.Client(t), "out/"+name
	mustBe(t, create(t.Context(), s, content(small)), nil)
	f, err := s.Open(t.Context(), name)
	mustBe(t, err, nil)

	_, err = client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: &p.bucket, Key: &key, Body: strings.NewReader("other")})
	mustBe(t, err, nil)
	_, err = f.ReadAt(make([]byte, 1), 0)
	mustSay(t, err, "replaced while it was read")

	_, err = client.DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: &p.bucket, Key: &key})
	mustBe(t, err, nil)
	_, err = f.ReadAt(make([]byte, 1), 0)
	mustSay(t, err, "deleted while it was read")
	mustBe(t, err, fs.ErrNotExist)
}

// After a conflict S3 wants a new upload, and it may fail a completion after it has answered 200.
func TestAnUploadThatCannotBeCompletedIsAbortedAndTheNextLands(t *testing.T) {
	for want, faults := range map[string][]fault{
		"must begin again":         {refuse(http.StatusConflict, "ConditionalRequestConflict"), refuse(http.StatusNotFound, "NoSuchUpload")},
		"the server is in trouble": {refuse(http.StatusOK, "InternalError"), refuse(http.StatusOK, "InternalError"), refuse(http.StatusOK, "InternalError")},
	} {
		p := newProxy(t)
		s := p.store(stallTimeout)
		for _, f := range faults {
			p.plan("complete", 1, f)
		}
		err := create(t.Context(), s, content(large))
		mustSay(t, err, want)
		mustBe(t, err, errUnknown)
		p.mustHold(nil)
		mustBe(t, create(t.Context(), s, content(large)), nil)
		p.mustHold(content(large))
	}
}

func TestCredentialsInALocationAreNeitherSentNorRepeated(t *testing.T) {
	t.Parallel()
	for _, location := range []string{"s3://AKIA:hunter2@lake/raw", "s3://AKIA:a/hunter2+b@lake", "s3a://AKIA:hunter2@lake"} {
		_, err := New(t.Context(), storeAt(t, "http://127.0.0.1:1").client, location)
		mustSay(t, err, "AWS_SECRET_ACCESS_KEY")
	}
}
