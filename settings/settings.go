package settings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/klease-io/klease/internal/brokers"
	reader "github.com/klease-io/klease/internal/settings"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// Settings are one cluster's client settings, from [Load] or [Parse]. They are safe for concurrent use.
type Settings struct {
	Brokers string // bootstrap.servers, for a key's Cluster; may be empty
	Group   string // group.id, for a key's Group; may be empty

	read       *reader.Settings
	startTaken atomic.Bool
}

// An Option changes how settings are read.
type Option struct{ apply func(*reader.Sources) }

// Set gives a key a value, which beats the file's. An empty one cancels the file's. An unknown key is an error.
func Set(key, value string) Option {
	return Option{func(src *reader.Sources) { src.Pairs = append(src.Pairs, key+"="+value) }}
}

// Logger gets the warnings about the file, such as of an unknown key, and later those about
// a token that cannot be renewed. The default is slog.Default().
func Logger(log *slog.Logger) Option {
	return Option{func(src *reader.Sources) { src.Log = log }}
}

// Load reads and checks a file, and the files that it names. It dials nothing. Its error has a line for each fault.
func Load(path string, options ...Option) (*Settings, error) {
	if path == "" {
		return nil, errors.New("settings: the file's path is empty")
	}
	return load(reader.Sources{File: path}, options)
}

// Parse is [Load] for a file's content.
func Parse(text []byte, options ...Option) (*Settings, error) {
	return load(reader.Sources{Text: text}, options)
}

func load(src reader.Sources, options []Option) (*Settings, error) {
	src.Library, src.Environ = true, os.Environ()
	for _, option := range options {
		if option.apply != nil {
			option.apply(&src)
		}
	}
	src.Log = cmp.Or(src.Log, slog.Default())
	read, err := reader.Load(src)
	if err != nil {
		return nil, err
	}
	for _, warning := range read.Warnings {
		src.Log.Warn("a client setting may not do what was meant", "warning", warning)
	}
	return &Settings{Brokers: read.Brokers, Group: read.Group, read: read}, nil
}

// Cluster is for [pool.Config.Cluster]. It gives the same options, and so the same credentials, whatever
// the cluster. It fetches the token or the AWS credentials that a login needs. Tokens are renewed, and
// certificate files are read again for each connection.
//
// No client option can carry auto.offset.reset. So if that is other than earliest, Cluster fails
// until [Settings.Consumer] or [Settings.Start] has been called: the pool would begin in the wrong place.
func (s *Settings) Cluster(ctx context.Context, cluster string) ([]kgo.Opt, error) {
	// The pool takes a scheme for mere spelling, so SSL:// alone would connect in plain text.
	protocol := cmp.Or(s.read.Protocol, "PLAINTEXT")
	if list, err := brokers.Parse(cluster); err == nil && list.Scheme != "" && list.Scheme != protocol {
		return nil, fmt.Errorf("settings: the key's cluster says %s://, but security.protocol is %s; change one of them", list.Scheme, protocol)
	}
	// A pool calls its Consumer before its Cluster.
	if !s.startTaken.Load() && s.read.Start() != lease.Earliest() {
		return nil, fmt.Errorf(`settings: %s would be ignored; give Settings.Consumer to pool.Config too, or cancel it with settings.Set("auto.offset.reset", "")`, s.read.ResetOrigin)
	}
	return s.read.Cluster(ctx, cluster)
}

// Consumer is for [pool.Config.Consumer]. It sets only Start.
func (s *Settings) Consumer(context.Context, pool.Key) (pool.ConsumerConfig, error) {
	return pool.ConsumerConfig{Start: s.Start()}, nil
}

// Start returns what auto.offset.reset says, for a Consumer function of your own. Call it there, since
// by_duration counts back from now. Unlike in Java it never skips a gap: see [pool.ConsumerConfig.SkipGaps].
func (s *Settings) Start() lease.Start {
	s.startTaken.Store(true)
	return s.read.Start()
}

// Registry checks the schema registry's keys and returns a client for package typed, or nil if there
// is no schema.registry.url. It dials nothing.
func (s *Settings) Registry() (*sr.Client, error) { return s.read.Registry("") }
