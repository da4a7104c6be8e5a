package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/cli/verify"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/storage/dirstore/readonly"
)

func (a *app) verifyCommand() *cobra.Command {
	var kafka kafkaFlags
	cmd := &cobra.Command{
		Use:   "verify DIR|s3://BUCKET/PREFIX",
		Short: "Check that segments are whole, with no hole or overlap",
		Long: `Read every segment, and check that each partition's chain has no hole or overlap, that offsets
rise and that each segment's Info matches its rows. Offsets that were skipped are listed.
With -b, -F or -X, also compare the records with those still in Kafka. Nothing is changed.`,
		Example: `  klease verify ./segments
  klease verify s3://lake/raw -F client.properties`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			v := &verify.Verifier{Formats: slices.Collect(maps.Values(formats()))}
			if cmd.Flags().Changed("brokers") || kafka.File != "" || len(kafka.Pairs) > 0 {
				if v.Kafka, err = a.connect(&kafka); err != nil {
					return err
				}
				defer v.Kafka.Close()
			}
			if v.Store, err = openStore(a.stopping, args[0], readonly.Open); err != nil {
				return err
			}
			stop := a.showProgress(v.Progress)
			report, err := v.Run(a.stopping)
			stop()
			if err != nil {
				return err
			}
			return report.Print(cmd.OutOrStdout())
		},
	}
	kafka.register(cmd)
	return cmd
}

// connect returns a client that joins no group.
func (a *app) connect(f *kafkaFlags) (*kgo.Client, error) {
	s, err := f.load(a.log)
	if err != nil {
		return nil, err
	}
	theirs, err := s.Options()
	if err != nil {
		return nil, err
	}
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(strings.Split(s.Brokers, ",")...),
		kgo.ClientID("klease"),
		kgo.WithLogger(kafka.ClientLog(a.log)),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	}, theirs...)...)
}
