package rest

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/storage/dirstore"
	"github.com/klease-io/klease/internal/storage/disk"
	"github.com/klease-io/klease/segment/s3"
)

// access is what a catalog says of the way to a table's files.
type access struct {
	Config      settings `json:"config"`
	Credentials []struct {
		Prefix string
		Config settings
	} `json:"storage-credentials"`
}

// at returns the settings for a location. The credentials with the longest prefix of it outrank the config.
func (a access) at(location string) settings {
	var best settings
	longest := -1
	for _, c := range a.Credentials {
		if prefix := meta.Canonical(c.Prefix); strings.HasPrefix(location+"/", prefix) && len(prefix) > longest {
			best, longest = c.Config, len(prefix)
		}
	}
	all := merge(a.Config, best)
	if best.keysOf("s3").HasKeys() { // The config's token and expiry belong to its own keys.
		all["s3.session-token"], all[expiresSetting] = best["s3.session-token"], best[expiresSetting]
	}
	return all
}

// A place has all that a store is opened with. While it stays the same, a table keeps its store.
type place struct {
	location                            string // canonical
	endpoint, region, pathStyle, kmsKey string
	keys                                aws.Credentials // that do not change
	vended                              bool
}

type tableStore struct {
	place  place
	store  meta.Store
	vended *vendedKeys // nil unless place.vended
}

// ownKeys returns the keys for S3 that the user has given, if any.
func (c *catalog) ownKeys() aws.Credentials { return c.given.keysOf("s3", "client") }

// open returns a table that was loaded or created, with its Files.
func (c *catalog) open(ctx context.Context, s *session, name string, answer *loaded) (*meta.Table, error) {
	t, err := answer.table(name)
	if err != nil {
		return nil, err
	}
	location := meta.Canonical(t.Location)
	offered := answer.at(location)
	p, err := c.placeOf(s, location, offered)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	kept := c.stores[name]
	c.mu.Unlock()
	if kept.place != p {
		kept = tableStore{place: p}
		if p.vended {
			kept.vended = c.newVendedKeys(s, name, location)
		}
		if filepath.IsAbs(location) {
			kept.store, err = c.openFolder(location, t.File)
		} else {
			kept.store, err = c.openBucket(ctx, kept)
		}
		if err != nil {
			return nil, err
		}
	}
	if kept.vended != nil {
		kept.vended.take(offered)
	}
	c.mu.Lock()
	c.stores[name] = kept
	c.mu.Unlock()
	t.Files = meta.Files{Store: kept.store, Location: t.Location}
	return t, nil
}

// placeOf lets what the catalog offers for a table outrank its general settings, and not the user's.
// A catalog often knows the store by a name that only it can resolve.
func (c *catalog) placeOf(s *session, location string, offered settings) (place, error) {
	if filepath.IsAbs(location) {
		return place{location: location}, nil
	}
	if !strings.HasPrefix(location, "s3://") {
		scheme, _, _ := strings.Cut(location, "/")
		return place{}, chain.Permanentf("its files are at %q, and klease reaches only s3:// and folders", quotable(scheme, nil)+"//…")
	}
	setting := func(keys ...string) string {
		for _, layer := range []settings{c.given, offered, s.settings} {
			for _, key := range keys {
				if value := layer[key]; value != "" {
					return value
				}
			}
		}
		return ""
	}
	p := place{
		location: location, endpoint: setting("s3.endpoint"), pathStyle: strings.ToLower(setting("s3.path-style-access")),
		region: cmp.Or(setting("s3.region", "client.region"), c.given["rest.signing-region"]), keys: c.ownKeys(),
	}
	if _, ok := webURL(p.endpoint); !ok && p.endpoint != "" {
		return p, chain.Permanentf("the catalog's s3.endpoint is not a URL such as https://HOST; give that setting yourself")
	}
	switch key := setting("s3.sse.key", "s3.sse-kms-key-id"); strings.ToLower(setting("s3.sse.type")) {
	case "":
		p.kmsKey = key
	case "kms":
		p.kmsKey = cmp.Or(key, "alias/aws/s3")
	case "none":
		p.kmsKey = c.given.kmsKey()
	default:
		return p, chain.Permanentf("the catalog asks for an s3.sse.type other than kms, which klease lacks; to use the bucket's own encryption, set s3.sse.type=none")
	}

	if p.vended = !p.keys.HasKeys() && offered.keysOf("s3").HasKeys(); !p.vended && !p.keys.HasKeys() {
		p.keys = s.settings.keysOf("s3")
	}
	if !p.vended && !p.keys.HasKeys() && strings.EqualFold(setting("s3.remote-signing-enabled"), "true") {
		return p, chain.Permanentf("the catalog offers only remote signing for its files, which klease lacks; " +
			"have it vend credentials, or give the settings s3.access-key-id and s3.secret-access-key")
	}
	return p, nil
}

func (c *catalog) openFolder(location, metadataFile string) (meta.Store, error) {
	// The catalog may be on another machine, or in a container. Files that are written here would then be lost to all readers.
	if _, err := os.Stat(meta.Canonical(metadataFile)); errors.Is(err, fs.ErrNotExist) {
		return nil, chain.Permanentf("it is in the folder %q, but its metadata is not there on this machine; mount the catalog's folder at the same path", location)
	}
	if c.readOnly {
		return dirstore.OpenReadOnly(disk.OS{}, location)
	}
	store, err := dirstore.Open(disk.OS{}, location)
	if err == nil {
		store.AllowDelete()
	}
	return store, err
}

// loadSDK reads the AWS SDK's usual places. It makes no request.
func loadSDK() (aws.Config, error) {
	sdk, err := config.LoadDefaultConfig(context.Background(), config.WithHTTPClient(awshttp.NewBuildableClient()))
	if err != nil {
		return sdk, chain.Permanentf("reading the AWS SDK's settings: %w", err)
	}
	// Otherwise each table's client would make a copy, with connections of its own.
	sdk.HTTPClient = sdk.HTTPClient.(*awshttp.BuildableClient).Freeze()
	return sdk, nil
}

func (c *catalog) openBucket(ctx context.Context, t tableStore) (meta.Store, error) {
	sdk, err := c.sdk()
	if err != nil {
		return nil, err
	}
	p := t.place
	client := awss3.NewFromConfig(sdk, func(o *awss3.Options) {
		o.Region = cmp.Or(p.region, o.Region, "us-east-1")
		if p.endpoint != "" {
			o.BaseEndpoint = &p.endpoint
		}
		o.UsePathStyle = p.pathStyle == "true" || p.pathStyle == "" && o.BaseEndpoint != nil
		if p.vended {
			o.Credentials = t.vended
		} else if p.keys.HasKeys() {
			o.Credentials = credentials.StaticCredentialsProvider{Value: p.keys}
		}
	})
	store, err := s3.Config{KMSKey: p.kmsKey, UniqueNames: true}.New(ctx, client, p.location)
	if err != nil {
		return nil, chain.Permanentf("%w", err)
	}
	return store.(meta.Store), nil
}
