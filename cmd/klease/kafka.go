package main

import (
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/cli/usage"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/settings"
)

// kafkaFlags say how to reach a cluster. They mean what they mean in kcat.
type kafkaFlags struct {
	settings.Sources
	flags *pflag.FlagSet
}

func (f *kafkaFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.Brokers, "brokers", "b", "", "the bootstrap list, `HOST:PORT,...`")
	f.registerSettings(cmd)
}

// registerSettings is enough for a command that needs no broker, but may need a registry's login.
func (f *kafkaFlags) registerSettings(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.flags = flags
	flags.StringVarP(&f.File, "config", "F", "", "a `FILE` of client settings, as kcat or the Java tools read it")
	flags.StringArrayVarP(&f.Pairs, "set", "X", nil, "a client setting, `KEY=VALUE`; give secrets in the environment, as KLEASE_SASL_PASSWORD")
}

// load reads the settings, which must name the brokers.
func (f *kafkaFlags) load(log *slog.Logger) (*settings.Settings, error) {
	s, err := f.loadSettings(log)
	if err == nil && s.Brokers == "" {
		return nil, wrongf("no brokers: give -b, or bootstrap.servers in the settings")
	}
	return s, err
}

func (f *kafkaFlags) loadSettings(log *slog.Logger) (*settings.Settings, error) {
	f.Environ, f.Log = os.Environ(), log
	// Load reads these two variables itself, so that -X on the command line beats them.
	src := f.Sources
	for name, value := range map[string]*string{"brokers": &src.Brokers, "group": &src.Group} {
		if flag := f.flags.Lookup(name); flag != nil && flag.Annotations[fromEnviron] != nil {
			*value = ""
		}
	}
	s, err := settings.Load(src)
	if err != nil {
		return nil, usage.Error{Err: err}
	}
	for _, warning := range s.Warnings {
		log.Warn(warning)
	}
	return s, nil
}

// connectIfAsked returns nil unless -b, -F or -X was given.
func (a *app) connectIfAsked(cmd *cobra.Command, f *kafkaFlags) (*kgo.Client, error) {
	if !cmd.Flags().Changed("brokers") && f.File == "" && len(f.Pairs) == 0 {
		return nil, nil
	}
	return a.connect(f)
}

// connect returns a client that joins no group.
func (a *app) connect(f *kafkaFlags, ours ...kgo.Opt) (*kgo.Client, error) {
	s, err := f.load(a.log)
	if err != nil {
		return nil, err
	}
	theirs, err := s.Cluster(a.stopping, s.Brokers)
	if err != nil {
		return nil, err
	}
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(strings.Split(s.Brokers, ",")...),
		kgo.ClientID("klease"),
		kgo.WithLogger(kafka.ClientLog(a.log.With("cluster", s.Brokers))),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	}, append(ours, theirs...)...)...)
}
