package s3

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"

	"github.com/klease-io/klease/internal/testing/s3test"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/internal/formattest"
	"github.com/klease-io/klease/segment/segmenttest"
)

const (
	name  = "t/partition=0/t+0+0.test"
	small = 1_000
	large = partBytes + 1
)

func content(size int) []byte { return bytes.Repeat([]byte("0123456789"), size/10+1)[:size] }

func create(ctx context.Context, s segment.Store, data []byte) error {
	return s.Create(ctx, name, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

func listError(ctx context.Context, s segment.Store) (err error) {
	for _, err = range s.List(ctx, "", "") { //nolint:revive // only the last error matters
	}
	return err
}

// stored asks MinIO itself for the object, nil if there is none, and for the number of its open uploads.
func (p *proxy) stored() (data []byte, uploads int) {
	p.t.Helper()
	client, key := s3test.Client(p.t), "out/"+name
	open, err := client.ListMultipartUploads(p.t.Context(), &s3.ListMultipartUploadsInput{Bucket: &p.bucket, Prefix: &key})
	if err != nil {
		p.t.Fatal(err)
	}
	object, err := client.GetObject(p.t.Context(), &s3.GetObjectInput{Bucket: &p.bucket, Key: &key})
	if err == nil {
		defer func() { _ = object.Body.Close() }()
		data, err = io.ReadAll(object.Body)
	}
	if err != nil && status(err) != http.StatusNotFound {
		p.t.Fatal(err)
	}
	return data, len(open.Uploads)
}

func (p *proxy) mustHold(want []byte) {
	p.t.Helper()
	if got, uploads := p.stored(); !bytes.Equal(got, want) || (got == nil) != (want == nil) || uploads > 0 {
		p.t.Errorf("MinIO has %d bytes and %d open uploads, want %d bytes and none", len(got), uploads, len(want))
	}
}

// errUnknown stands for an error that claims nothing, and so makes a builder try again.
var errUnknown = errors.New("an error that matches nothing")

func mustBe(t *testing.T, err, want error) {
	t.Helper()
	claim := err
	if err != nil {
		claim = errUnknown
	}
	for _, known := range []error{fs.ErrExist, fs.ErrNotExist, fs.ErrPermission, fs.ErrInvalid, io.EOF, context.Canceled} {
		if errors.Is(err, known) {
			claim = known
		}
	}
	if !errors.Is(claim, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

// useEnvironment points the SDK's own configuration at MinIO and at nothing else.
func useEnvironment(t *testing.T) {
	t.Helper()
	endpoint, nowhere := s3test.Endpoint(t), filepath.Join(t.TempDir(), "none")
	if os.Getenv("AWS_ACCESS_KEY_ID") == "" || os.Getenv("AWS_SECRET_ACCESS_KEY") == "" {
		t.Fatal("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for the server in KLEASE_TEST_S3")
	}
	for key, value := range map[string]string{
		"AWS_ENDPOINT_URL": endpoint, "AWS_ENDPOINT_URL_S3": endpoint, "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": nowhere, "AWS_SHARED_CREDENTIALS_FILE": nowhere, "AWS_PROFILE": "", "AWS_REGION": "",
	} {
		t.Setenv(key, value)
	}
}

func TestStoreKeepsTheRules(t *testing.T) {
	useEnvironment(t)
	s, err := Open(t.Context(), "s3://"+s3test.Bucket(t)+"/some/prefix/")
	if err != nil {
		t.Fatal(err)
	}
	if err := segmenttest.CheckStore(t.Context(), s); err != nil {
		t.Fatal(err)
	}
}

func TestLocationGivesBucketAndPrefix(t *testing.T) {
	client := s3.New(s3.Options{})
	for location, want := range map[string]string{
		"s3://b": "b ", "s3://b/": "b ", "s3://b/p": "b p/", "s3://b/p/a+b%20/": "b p/a+b%20/",
		"": "", "b/p": "", "s3://": "", "s3:///p": "", "https://b/p": "", "s3://b/../p": "", "s3://b//p": "",
	} {
		got := ""
		if s, err := newStore(client, location, stallTimeout); err == nil {
			got = s.bucket + " " + s.prefix
		}
		if got != want {
			t.Errorf("%q gave %q, want %q", location, got, want)
		}
	}
}

func TestOpenNamesAMissingBucketOrARefusal(t *testing.T) {
	useEnvironment(t)
	bucket := s3test.Bucket(t)
	_, missing := Open(t.Context(), "s3://"+bucket+"-not")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	_, refused := Open(t.Context(), "s3://"+bucket)
	for want, err := range map[string]error{"the bucket does not exist": missing, "check the credentials": refused} {
		if !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), bucket) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestStoreThatCannotBeReachedNeverLooksEmpty(t *testing.T) {
	p := newProxy(t)
	gone := p.store(stallTimeout)
	gone.bucket += "-not"
	withCredentials := func(c aws.Credentials, err error) *store {
		return p.store(stallTimeout, func(o *s3.Options) {
			o.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return c, err })
		})
	}
	for s, want := range map[*store]error{
		gone: fs.ErrPermission,
		withCredentials(aws.Credentials{AccessKeyID: "who", SecretAccessKey: "wrong"}, nil): fs.ErrPermission,
		withCredentials(aws.Credentials{}, fs.ErrNotExist):                                  errUnknown,
	} {
		_, err := s.Open(t.Context(), name)
		mustBe(t, err, want)
		mustBe(t, listError(t.Context(), s), want)
		mustBe(t, create(t.Context(), s, content(small)), want)
		mustBe(t, create(t.Context(), s, content(large)), want)
	}
}

func TestNameCannotLeaveThePrefix(t *testing.T) {
	s := newProxy(t).store(stallTimeout)
	_, err := s.Open(t.Context(), "../x")
	mustBe(t, err, fs.ErrInvalid)
	mustBe(t, s.Create(t.Context(), "../x", func(io.Writer) error { return nil }), fs.ErrInvalid)
}

func TestCreateReportsOnlyWhatItKnows(t *testing.T) {
	conflict := refuse(http.StatusConflict, "ConditionalRequestConflict")
	for _, c := range []struct {
		name         string
		fault        fault
		times        int
		rival, blind bool // a rival has the name; the object cannot be looked at
		want         error
		lands        bool
	}{
		{name: "one conflict", fault: conflict, times: 1, lands: true},
		{name: "only conflicts", fault: conflict, times: attempts, want: errUnknown},
		{name: "conflicts with a winner", fault: conflict, times: attempts, rival: true, want: fs.ErrExist},
		{name: "one request lost", fault: dropBefore, times: 1, lands: true},
		{name: "all requests lost", fault: dropBefore, times: attempts, want: errUnknown},
		{name: "one answer lost", fault: dropAfter, times: 1, lands: true},
		{name: "all answers lost", fault: dropAfter, times: attempts, lands: true},
		{name: "all answers lost, to a loser", fault: dropAfter, times: attempts, rival: true, want: fs.ErrExist},
		{name: "all answers lost, and no look", fault: dropAfter, times: attempts, blind: true, want: errUnknown, lands: true},
		{name: "taken, and no look", rival: true, blind: true, want: fs.ErrExist},
		{name: "taken by nothing", fault: refuse(http.StatusPreconditionFailed, "PreconditionFailed"), times: 1, want: errUnknown},
		{name: "refused", fault: refuse(http.StatusForbidden, "AccessDenied"), times: 1, want: fs.ErrPermission},
		{name: "no conditional writes", fault: refuse(http.StatusNotImplemented, "NotImplemented"), times: 1, want: fs.ErrPermission},
	} {
		for operation, size := range map[string]int{"PUT": small, "complete": large} {
			t.Run(c.name+"/"+operation, func(t *testing.T) {
				p := newProxy(t)
				s := p.store(stallTimeout)
				var want []byte
				if c.rival {
					want = []byte("the rival's")
					mustBe(t, create(t.Context(), s, want), nil)
				}
				if c.lands {
					want = content(size)
				}
				if c.blind {
					p.plan("HEAD", attempts, dropBefore)
				}
				p.plan(operation, c.times, c.fault)
				mustBe(t, create(t.Context(), s, content(size)), c.want)
				p.mustHold(want)
			})
		}
	}
}

func TestServerThatIgnoresTheConditionOnMultipartUploadsIsRefused(t *testing.T) {
	large := content(partBytes + 1)
	for _, ignores := range []bool{false, true} {
		p := newProxy(t)
		s := p.store(time.Minute, s3.WithAPIOptions(func(stack *middleware.Stack) error {
			return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("ignore",
				func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
					if complete, ok := in.Parameters.(*s3.CompleteMultipartUploadInput); ok && ignores {
						complete.IfNoneMatch = nil
					}
					return next.HandleInitialize(ctx, in)
				}), middleware.Before)
		}))
		s.multipartChecked.Store(false)
		if err := create(t.Context(), s, large); ignores {
			mustBe(t, err, fs.ErrPermission)
			p.mustHold(nil)
		} else {
			mustBe(t, err, nil)
			p.mustHold(large)
		}
		for listed, err := range s.List(t.Context(), "", "") {
			if listed != name || err != nil {
				t.Errorf("%q is listed: %v", listed, err)
			}
		}
	}
}

func TestFailedPartPublishesNothingEvenIfWriteHidesIt(t *testing.T) {
	p := newProxy(t)
	p.plan("part", attempts, dropBefore)
	mustBe(t, p.store(stallTimeout).Create(t.Context(), name, func(w io.Writer) error {
		_, _ = w.Write(content(large))
		_, _ = w.Write(content(small))
		return nil
	}), errUnknown)
	p.mustHold(nil)
}

func TestTheNextPartIsWrittenWhileOneIsSent(t *testing.T) {
	p, written := newProxy(t), make(chan struct{})
	p.plan("part", 1, func(p *proxy, w http.ResponseWriter, r *http.Request) {
		<-written
		pass(p, w, r)
	})
	data := content(3 * partBytes)
	mustBe(t, p.store(stallTimeout).Create(t.Context(), name, func(w io.Writer) error {
		_, first := w.Write(data[:2*partBytes])
		close(written)
		_, second := w.Write(data[2*partBytes:])
		return errors.Join(first, second)
	}), nil)
	p.mustHold(data)
	if sent := p.count("part"); sent != 3 {
		t.Errorf("%d parts were sent, want 3 with none retried", sent)
	}
}

func TestCancelledUploadIsAborted(t *testing.T) {
	p := newProxy(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	mustBe(t, p.store(stallTimeout).Create(ctx, name, func(w io.Writer) error {
		defer cancel()
		_, err := w.Write(content(large))
		return err
	}), context.Canceled)
	p.mustHold(nil)
}

func TestUploadOfAKilledWriterIsAbortedByTheNext(t *testing.T) {
	p := newProxy(t)
	s := p.store(stallTimeout)
	killed := &upload{store: s, ctx: t.Context(), key: s.prefix + name, token: "killed"}
	if _, err := killed.Write(content(large)); err != nil {
		t.Fatal(err)
	}
	if _, uploads := p.stored(); uploads != 1 {
		t.Fatalf("%d open uploads", uploads)
	}
	mustBe(t, create(t.Context(), s, content(small)), nil)
	p.mustHold(content(small))
}

func TestLiveUploadEndsOnlyWhenItHasLost(t *testing.T) {
	nothing := func(io.Writer) error { return nil }
	for _, c := range []struct {
		name, rival string
		write       func(io.Writer) error
		want        error
		holds       []byte
	}{
		{"a rival fails", name, func(io.Writer) error { return errUnknown }, nil, content(large)},
		{"a shorter name is created", name[:len(name)-1], nothing, nil, content(large)},
		{"a rival wins", name, nothing, fs.ErrExist, []byte{}},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := newProxy(t)
			s := p.store(stallTimeout)
			mustBe(t, s.Create(t.Context(), name, func(w io.Writer) error {
				_, err := w.Write(content(large))
				mustBe(t, w.(*upload).sending.Wait(), nil) // MinIO may go on listing an upload that is aborted while a part arrives.
				mustBe(t, s.Create(t.Context(), c.rival, c.write), c.write(nil))
				return err
			}), c.want)
			p.mustHold(c.holds)
		})
	}
}

func TestCreateHoldsAboutTwoParts(t *testing.T) {
	s, err := New(t.Context(), s3test.Client(t), "s3://"+s3test.Bucket(t))
	if err != nil {
		t.Fatal(err)
	}
	piece := content(64 << 10)
	for pieces, limit := range map[int]uint64{1: 1 << 20, 640: 3 * partBytes} {
		allocated := formattest.Allocated(func() {
			mustBe(t, s.Create(t.Context(), fmt.Sprint(pieces), func(w io.Writer) (err error) {
				for i := 0; i < pieces && err == nil; i++ {
					_, err = w.Write(piece)
				}
				return err
			}), nil)
		})
		if allocated > limit {
			t.Errorf("a file of %d bytes allocated %d", pieces*len(piece), allocated)
		}
	}
}

func TestDeadConnectionBecomesAnError(t *testing.T) {
	p := newProxy(t)
	mustBe(t, create(t.Context(), p.store(stallTimeout), content(100_000)), nil)
	s := p.store(100 * time.Millisecond)
	mustStall := func(err error) {
		t.Helper()
		mustBe(t, err, errUnknown)
		if err != nil && !strings.Contains(err.Error(), "stalled") {
			t.Errorf("got %v", err)
		}
	}

	p.plan("GET", attempts, halfway(blackHole))
	_, err := (&file{ctx: t.Context(), store: s, key: s.prefix + name, size: 100_000}).ReadAt(make([]byte, 100_000), 0)
	mustStall(err)

	for _, operation := range []string{"PUT", "HEAD", "list", "part"} {
		p.plan(operation, 100, blackHole)
	}
	_, err = s.Open(t.Context(), name)
	mustStall(err)
	mustStall(listError(t.Context(), s))
	mustStall(create(t.Context(), s, content(small)))
	mustStall(create(t.Context(), s, content(large)))
}

func TestReadAtGivesTheRightBytesOrAnError(t *testing.T) {
	p := newProxy(t)
	mustBe(t, create(t.Context(), p.store(stallTimeout), content(small)), nil)
	s := p.store(stallTimeout) // It has no spare connection, on which net/http would make a retry of its own.
	f, err := s.Open(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	read := func() error {
		_, err := f.ReadAt(make([]byte, 100), 1)
		return err
	}
	mustBe(t, read(), nil)
	p.plan("GET", 1, halfway(dropBefore))
	mustBe(t, read(), errUnknown)
	p.plan("GET", attempts, dropBefore)
	mustBe(t, read(), errUnknown)
	p.plan("GET", 1, answer(http.StatusOK, string(content(small)))) // a server that ignores the range
	mustBe(t, read(), errUnknown)

	replacement := &s3.PutObjectInput{Bucket: &p.bucket, Key: new(s.prefix + name), Body: bytes.NewReader(make([]byte, small))}
	if _, err := s3test.Client(t).PutObject(t.Context(), replacement); err != nil {
		t.Fatal(err)
	}
	mustBe(t, read(), errUnknown)
}

func TestListingThatCannotBeTrustedIsAnError(t *testing.T) {
	p := newProxy(t)
	for _, body := range []string{
		"<Contents><Key>out/b</Key></Contents><Contents><Key>out/a</Key></Contents>",
		"<IsTruncated>true</IsTruncated>",
	} {
		p.plan("list", 1, answer(http.StatusOK, "<ListBucketResult>"+body+"</ListBucketResult>"))
		mustBe(t, listError(t.Context(), p.store(stallTimeout)), errUnknown)
	}
}

func TestListAfterANameTakesOneRequest(t *testing.T) {
	p := newProxy(t)
	s := p.store(stallTimeout)
	segmentAt := func(i int) string { return fmt.Sprintf("t/partition=0/t+0+%020d", i) }
	for i := range 10 {
		mustBe(t, s.Create(t.Context(), segmentAt(i), func(io.Writer) error { return nil }), nil)
	}
	// The server does the skipping: names that it sent needlessly would be an error for being out of order.
	var got []string
	for name, err := range s.List(t.Context(), "t/partition=0/t+0+", segmentAt(8)) {
		mustBe(t, err, nil)
		got = append(got, name)
	}
	if len(got) != 1 || got[0] != segmentAt(9) || p.count("list") != 1 {
		t.Fatalf("%q in %d requests", got, p.count("list"))
	}
}
