// Package settings turns a user's Kafka client settings, in Java's or
// librdkafka's spelling, into franz-go options.
//
// A security setting is honoured or refused: none falls back to plain text.
// An error names where the setting came from. No error or warning quotes a
// value that could be a secret, which is nearly any: a stray backslash joins
// the password's line to the one above it.
package settings

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/brokers"
)

// Sources are the places that settings come from. A dedicated flag beats
// Pairs, Pairs beat Environ, and Environ beats File.
type Sources struct {
	File    string   // -F: the path of a properties file, or ""
	Pairs   []string // -X: KEY=VALUE
	Environ []string // as from os.Environ; KLEASE_SASL_PASSWORD is sasl.password
	Brokers string   // -b
	Group   string   // -G
}

// Settings are checked client settings. They are safe for concurrent use.
type Settings struct {
	Brokers     string   // canonical and with no scheme; may be empty
	Group       string   // may be empty
	InstanceID  string   // not in Options, because each key needs an ID of its own
	OffsetReset string   // "", "earliest" or "latest"
	Warnings    []string // for the caller to log

	opts []kgo.Opt
	tls  *tlsSettings // nil without TLS
}

// Load reads and checks the settings, and the certificates that they name.
func Load(src Sources) (*Settings, error) {
	s, err := load(src)
	if err != nil {
		return nil, fmt.Errorf("settings: %w", err)
	}
	return s, nil
}

func load(src Sources) (*Settings, error) {
	t, err := gather(src)
	if err != nil {
		return nil, err
	}
	s := &Settings{Group: t.get(keyGroup).value, InstanceID: t.get(keyInstanceID).value}

	var list brokers.List
	if e := t.get(keyBrokers); e.value != "" {
		if list, err = brokers.Parse(e.value); err != nil {
			return nil, e.errorf("%w", err)
		}
		s.Brokers = list.String()
	}
	if s.OffsetReset, err = offsetReset(t); err != nil {
		return nil, err
	}
	if s.opts, err = consumerOptions(t); err != nil {
		return nil, err
	}
	if err := s.secure(t, list.Scheme); err != nil {
		return nil, err
	}
	s.Warnings = t.warnings

	if s.tls != nil {
		if _, err := s.tls.config(); err != nil {
			return nil, err
		}
	}
	if err := kgo.ValidateOpts(s.opts...); err != nil {
		return nil, err
	}
	return s, nil
}

// Options returns the options for one new client, with or without a group.
// They name no brokers and no group, and leave alone what the user did not
// set. Certificate files are read on every call, so that renewed ones are used.
func (s *Settings) Options() ([]kgo.Opt, error) {
	opts := slices.Clone(s.opts)
	if s.tls != nil {
		config, err := s.tls.config()
		if err != nil {
			return nil, fmt.Errorf("settings: %w", err)
		}
		opts = append(opts, kgo.DialTLSConfig(config))
	}
	return opts, nil
}
