// Package settings turns a user's Kafka client settings, in Java's or
// librdkafka's spelling, into franz-go options. The command uses it directly,
// and programs through the public package of the same name.
//
// A security setting is honoured or refused: none falls back to plain text.
// An error names where the setting came from. No error or warning quotes a
// value that could be a secret, which is nearly any: a stray backslash joins
// the password's line to the one above it.
package settings

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/brokers"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/lease"
)

// Sources are the places that settings come from. A dedicated flag beats
// Pairs, Pairs beat Environ, and Environ beats File.
type Sources struct {
	File    string   // -F: the path of a properties file, or ""
	Text    []byte   // a file's content, in place of File
	Pairs   []string // -X: KEY=VALUE
	Environ []string // as from os.Environ; KLEASE_SASL_PASSWORD is sasl.password
	Brokers string   // -b
	Group   string   // -G

	// Library says that the caller is not the command. Environ then serves only config providers,
	// and no message speaks of -X or a variable.
	Library bool

	Log *slog.Logger // told when a token cannot be renewed; may be nil
}

// Settings are checked client settings. They are safe for concurrent use.
type Settings struct {
	Brokers     string        // canonical and with no scheme; may be empty
	Protocol    string        // such as SASL_SSL; empty if none was named
	Group       string        // may be empty
	GroupIsFlag bool          // it is from -G or that flag's variable, and not from group.id
	OffsetReset string        // "", "earliest" or "latest"
	ResetAge    time.Duration // in place of OffsetReset: begin this long before now
	ResetOrigin string        // the setting that gave one of those two, and where it stands
	Warnings    []string      // for the caller to log

	opts    []kgo.Opt
	tls     *tlsSettings                // nil without TLS
	prepare func(context.Context) error // fetches what a login needs; nil if it needs nothing

	registry func() table // checked only when a registry is asked for
}

// Load reads and checks the settings, and the files that they name. It dials nothing.
// Its error has a line for each fault.
func Load(src Sources) (*Settings, error) {
	t, err := gather(src)
	if err != nil {
		return nil, fmt.Errorf("settings: %w", err)
	}
	s := load(t)
	for i, err := range t.errs {
		t.errs[i] = fmt.Errorf("settings: %w", err)
	}
	if err := errors.Join(t.errs...); err != nil {
		return nil, err
	}
	return s, nil
}

func load(t *table) *Settings {
	s := &Settings{Group: t.get(keyGroup).value}

	var list brokers.List
	if e := t.get(keyBrokers); e.value != "" {
		var err error
		if list, err = brokers.Parse(e.value); err != nil {
			t.failf(e, "%w", err)
		}
		s.Brokers = list.String()
	}
	s.GroupIsFlag = slices.Contains([]string{"-G", envPrefix + "GROUP"}, t.get(keyGroup).origin)
	s.OffsetReset, s.ResetAge = offsetReset(t)
	s.ResetOrigin = t.get(keyOffsetReset).String()
	s.opts = consumerOptions(t)
	if err := kgo.ValidateOpts(s.opts...); err != nil {
		t.errs = append(t.errs, err)
	}
	s.secure(t, list.Scheme)
	s.registry = t.setRegistryAside()
	s.Warnings = t.warnings
	return s
}

// Start returns where auto.offset.reset has a consumer begin that opens now.
func (s *Settings) Start() lease.Start {
	switch {
	case s.ResetAge > 0:
		return lease.Ago(s.ResetAge)
	case s.OffsetReset == "latest":
		return lease.Latest()
	}
	return lease.Earliest()
}

// Cluster is for pool.Config.Cluster. Before it returns the Options, it fetches the token or the AWS credentials
// that a login needs. A client would fetch them itself, but its error would read as if the broker were at fault.
func (s *Settings) Cluster(ctx context.Context, _ string) ([]kgo.Opt, error) {
	if s.prepare != nil {
		giveUp := time.Now().Add(2 * time.Second)
		if err := loginBackoff.Retry(ctx, func() error { return s.prepare(ctx) }, func(err error, _ int) bool {
			return !kafka.Refused(err) && time.Now().Before(giveUp)
		}); err != nil {
			return nil, err
		}
	}
	return s.Options()
}

// Options returns the options for one new client, with or without a group.
// They name no brokers and no group, and leave alone what the user did not
// set. Certificate files are checked now, and read again for each connection, so that renewed ones are used.
func (s *Settings) Options() ([]kgo.Opt, error) {
	opts := slices.Clone(s.opts)
	if s.tls == nil {
		return opts, nil
	}
	if _, err := s.tls.config(); err != nil {
		return nil, fmt.Errorf("settings: %w", err)
	}
	return append(opts, kgo.Dialer(s.dialTLS)), nil
}

func (s *Settings) dialTLS(ctx context.Context, network, address string) (net.Conn, error) {
	config, err := s.tls.config()
	if err != nil {
		return nil, fmt.Errorf("settings: %w", err)
	}
	return (&tls.Dialer{NetDialer: &net.Dialer{Timeout: kafka.DialTimeout}, Config: config}).DialContext(ctx, network, address)
}
