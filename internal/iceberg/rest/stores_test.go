package rest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/testing/s3test"
)

func put(t *testing.T, table *meta.Table, name string) error {
	return errorOf(table.Files.Create(t.Context(), table.Location+"/data/"+name, func(w io.Writer) error { return errorOf(io.WriteString(w, name)) }))
}

// A vendor has the catalog hand out MinIO's temporary keys, which cannot list. A front before MinIO refuses all others,
// and these too after an hour of the rig's clock.
type vendor struct {
	*rig
	minio    *front
	partSeen chan struct{} // has a value once the front has judged a part of an upload

	mu      sync.Mutex
	expires map[string]time.Time // by access key
}

var accessKey = regexp.MustCompile(`Credential=([^/]+)/`)

func newVendor(t *testing.T) *vendor {
	v := &vendor{rig: newRig(t), partSeen: make(chan struct{}, 100), expires: map[string]time.Time{}}
	v.minio = newFront(t, httptest.NewServer, s3test.Endpoint(t))
	v.minio.set(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		v.mu.Lock()
		expires := v.expires[accessKey.FindStringSubmatch(r.Header.Get("Authorization"))[1]]
		v.mu.Unlock()
		valid := v.clock.Now().Before(expires)
		if r.URL.Query().Has("partNumber") {
			v.partSeen <- struct{}{}
		}
		if valid {
			next.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	return v
}

// keys returns the members of a JSON object with new keys.
func (v *vendor) keys(saysExpiry bool) string {
	client := sts.New(sts.Options{BaseEndpoint: new(s3test.Endpoint(v.t)), Region: "us-east-1", Credentials: s3test.Client(v.t).Options().Credentials})
	role, err := client.AssumeRole(v.t.Context(), &sts.AssumeRoleInput{
		RoleArn: new("arn:xxx:xxx:xxx:xxxx"), RoleSessionName: new("test"),
		Policy: new(`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":["s3:GetObject","s3:PutObject","s3:DeleteObject"],"Resource":["arn:aws:s3:::warehouse/` + v.namespace.Name + `/*"]}]}`),
	})
	if err != nil {
		panic(err)
	}
	keys, expires := role.Credentials, v.clock.Now().Add(time.Hour)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.expires[*keys.AccessKeyId] = expires
	members := fmt.Sprintf(`"s3.access-key-id":%q,"s3.secret-access-key":%q,"s3.session-token":%q`, *keys.AccessKeyId, *keys.SecretAccessKey, *keys.SessionToken)
	if saysExpiry {
		members += fmt.Sprintf(`,%q:"%d"`, expiresSetting, expires.UnixMilli())
	}
	return members
}

// vend amends loads and creations that ask for it. As in the specification, a commit's answer has no keys.
func (v *vendor) vend(members func() string) {
	v.set(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Header.Get(delegationHeader) != "vended-credentials" || r.Method == http.MethodPost && !strings.HasSuffix(r.URL.Path, "/tables") {
			next.ServeHTTP(w, r)
		} else {
			amend(members)(w, r, next)
		}
	})
}

func TestVendedKeysAreRenewedInTheMiddleOfAnUpload(t *testing.T) {
	const wrong = `"s3.access-key-id":"wrong","s3.secret-access-key":"wrong"`
	for name, members := range map[string]func(*vendor) string{
		"in the config, with no expiry": func(v *vendor) string {
			return fmt.Sprintf(`{"config":{"s3.endpoint":%q,%s}}`, v.minio.URL, v.keys(false))
		},
		"under the longest prefix": func(v *vendor) string {
			return fmt.Sprintf(`{"config":{"s3.endpoint":%q,%s},"storage-credentials":[{"prefix":"s3","config":{%[2]s}},`+
				`{"prefix":"s3://warehouse/%s/t/","config":{%s}},{"prefix":"s3://warehouse/%[3]s/table","config":{%[2]s}},{"prefix":"s3://w","config":{%[2]s}}]}`,
				v.minio.URL, wrong, v.namespace.Name, v.keys(true))
		},
	} {
		t.Run(name, func(t *testing.T) {
			v := newVendor(t)
			v.vend(func() string { return members(v) })
			c := v.openOnly(nil)
			made := create(t, c, "t")
			table := advance(t, c, load(t, c, "t"))
			if table.Files.Store != made.Files.Store || v.minio.count("") > 0 {
				t.Errorf("a load opened the store anew, or made %d requests of it", v.minio.count(""))
			}

			path, part := table.Location+"/data/large", bytes.Repeat([]byte("klease.."), 1<<20+1)
			must(t, errorOf(table.Files.Create(t.Context(), path, func(w io.Writer) error {
				_, err := w.Write(part)
				if err == nil {
					<-v.partSeen
					v.clock.Advance(2 * time.Hour)
					_, err = w.Write(part)
				}
				return err
			})))
			if got, err := table.Files.Read(t.Context(), path); err != nil || !bytes.Equal(got, append(part, part...)) {
				t.Errorf("the file has %d bytes, %v", len(got), err)
			}
			must(t, table.Files.Delete(t.Context(), path))
			if _, err := table.Files.Open(t.Context(), path); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("opening a missing file gave %v", err)
			}
			lists, probes := v.minio.count("prefix="), v.minio.count("probe")
			if loads := v.count("GET /v1/namespaces/" + v.namespace.Name + "/tables/t"); lists+probes > 0 || loads != 2 {
				t.Errorf("there were %d listings, %d probes and %d loads", lists, probes, loads)
			}
		})
	}
}

func TestKeysThatStillServeOutlastTheCatalog(t *testing.T) {
	v := newVendor(t)
	members := func() string { return fmt.Sprintf(`{"config":{"s3.endpoint":%q,%s}}`, v.minio.URL, v.keys(true)) }
	v.vend(members)
	table := create(t, v.openOnly(nil), "t")
	v.set(always(http.StatusServiceUnavailable, ""))
	v.clock.Advance(57 * time.Minute)
	must(t, errors.Join(put(t, table, "a"), put(t, table, "b")))
	if asked := v.count(""); asked != 1 {
		t.Errorf("the catalog was asked %d times", asked)
	}
	v.clock.Advance(4 * time.Minute)
	mustBe(t, put(t, table, "c"), away, "renewing the keys")
	v.vend(members)
	must(t, put(t, table, "c"))
}

func TestTheUsersWayToTheFilesOutranksTheCatalogs(t *testing.T) {
	r := newRig(t)
	offer := amend(text(`{"config":{"s3.endpoint":"` + r.URL + `","s3.access-key-id":"a","s3.secret-access-key":"b","s3.session-token":"c"}}`))
	r.set(func(w http.ResponseWriter, q *http.Request, next http.Handler) {
		if q.Header.Get(delegationHeader) != "" {
			t.Error("a client with keys of its own asked for others")
		}
		offer(w, q, next)
	})
	must(t, put(t, create(t, r.open(nil), "t"), "a"))
}

func TestWithNoKeysTheSDKsUsualPlacesServe(t *testing.T) {
	r := newRig(t)
	s3test.Endpoint(t)
	must(t, put(t, create(t, r.openOnly(nil), "t"), "a"))
}

func TestFilesAreEncryptedAsTheCatalogAsks(t *testing.T) {
	r := newRig(t)
	key := os.Getenv("KLEASE_TEST_S3_KMS_KEY")
	r.set(amend(text(`{"config":{"s3.sse.type":"kms","s3.sse.key":"` + key + `"}}`)))
	must(t, put(t, create(t, r.open(nil), "t"), "a"))
	head, err := s3test.Client(t).HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: new("warehouse"), Key: new(r.namespace.Name + "/t/data/a")})
	if err != nil || !strings.HasSuffix(aws.ToString(head.SSEKMSKeyId), key) {
		t.Errorf("MinIO says %+v, %v", head, err)
	}
	mustBe(t, put(t, load(t, r.open(settings{"s3.sse.key": "absent"}), "t"), "b"), denied, "KMS key")
}

func TestFilesThatCannotBeReachedAreRefusedAtOnce(t *testing.T) {
	r := newRig(t)
	create(t, r.open(nil), "t")
	at := func(location string) string {
		return fmt.Sprintf(`{"metadata-location":"%s/metadata/1.json","metadata":{"format-version":1,"location":%[1]q}}`, location)
	}
	for says, members := range map[string]string{
		`"gs://`:          at("gs://bucket/t"),
		`"abfss://`:       at("abfss://box@account/t"),
		"on this machine": at("file://" + t.TempDir()),
		"remote signing":  `{"config":{"s3.remote-signing-enabled":"true"}}`,
		"s3.sse.type":     `{"config":{"s3.sse.type":"custom","s3.sse.key":"secret"}}`,
	} {
		r.set(amend(text(members)))
		mustBe(t, errorOf(r.openOnly(nil).Load(t.Context(), "t")), permanent, says)
	}
}

func TestATableMayBeInAFolder(t *testing.T) {
	r := newRig(t)
	dir := t.TempDir()
	r.direct(http.MethodPost, "/"+r.namespace.Name+"/tables",
		`{"name":"t","location":"file:`+dir+`","schema":{"type":"struct","fields":[{"id":1,"name":"a","type":"long","required":false}]}}`)
	c := r.openOnly(nil)
	table := advance(t, c, load(t, c, "t"))
	must(t, put(t, table, "a"))
	if got, err := os.ReadFile(dir + "/data/a"); err != nil || string(got) != "a" {
		t.Errorf("the file has %q, %v", got, err)
	}
	must(t, table.Files.Delete(t.Context(), table.Location+"/data/a"))
	mustBe(t, put(t, load(t, open(t, Config{URL: r.URL, Namespace: r.namespace.Name, ReadOnly: true}), "t"), "b"), denied)
}
