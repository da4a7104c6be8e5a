package rest

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

const (
	expiresSetting = "s3.session-token-expires-at-ms"
	// unknownLifetime is assumed for keys that do not say when they expire. AWS grants none for less.
	unknownLifetime = 15 * time.Minute
	// renewPause follows a renewal that has failed, while the old keys still serve.
	renewPause = 10 * time.Second
)

// vendedKeys are the keys that a catalog hands out for one table's files. The SDK asks for them before each request.
// Every load of the table brings new ones. A commit does not, so between loads they renew themselves.
type vendedKeys struct {
	fetch func(context.Context) (settings, error)
	now   func() time.Time

	asking gate
	held   atomic.Pointer[heldKeys]
}

type heldKeys struct {
	keys           aws.Credentials
	renew, expires time.Time
}

func (c *catalog) newVendedKeys(s *session, name, location string) *vendedKeys {
	fetch := func(ctx context.Context) (settings, error) {
		// Not every catalog has the endpoint for credentials alone.
		answer, err := call[access](ctx, c.client, s.request(tablePath(name), nil))
		if err != nil {
			return nil, fmt.Errorf("catalog %s: renewing the keys to the table %q: %w", c.url, c.namespace+"."+name, err)
		}
		offered := answer.at(location)
		if !offered.keysOf("s3").HasKeys() {
			return nil, fmt.Errorf("catalog %s: it no longer hands out keys to the table %q", c.url, c.namespace+"."+name)
		}
		return offered, nil
	}
	return &vendedKeys{fetch: fetch, now: c.now, asking: make(gate, 1)}
}

func (v *vendedKeys) take(offered settings) {
	now := v.now()
	held := &heldKeys{keys: offered.keysOf("s3"), renew: now.Add(renewAhead), expires: now.Add(unknownLifetime)}
	if ms, err := strconv.ParseInt(offered[expiresSetting], 10, 64); err == nil {
		held.expires = time.UnixMilli(ms)
		held.renew = now.Add(lifeOf(held.expires.Sub(now)))
	}
	v.held.Store(held)
}

// Retrieve makes this an aws.CredentialsProvider.
func (v *vendedKeys) Retrieve(ctx context.Context) (aws.Credentials, error) {
	if held := v.held.Load(); v.now().Before(held.renew) {
		return held.keys, nil
	}
	if err := v.asking.enter(ctx); err != nil {
		return aws.Credentials{}, err
	}
	defer v.asking.leave()
	held := v.held.Load()
	if v.now().Before(held.renew) {
		return held.keys, nil
	}
	offered, err := v.fetch(ctx)
	switch {
	case err == nil:
		v.take(offered)
	case v.now().Add(renewPause).Before(held.expires):
		v.held.CompareAndSwap(held, &heldKeys{held.keys, v.now().Add(renewPause), held.expires})
	default:
		return aws.Credentials{}, err
	}
	return v.held.Load().keys, nil
}
