package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/klease-io/klease/internal/cli/location"
	"github.com/klease-io/klease/internal/cli/ls"
)

func (a *app) lsCommand() *cobra.Command {
	var store storeFlags
	var kafka kafkaFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "ls DIR|s3://BUCKET/PREFIX",
		Short: "Show what is stored of each partition",
		Long: `Show each partition's segments, offsets, rows, bytes, times and skipped ranges. No record is read.
With -b, -F or -X, also show the lag: how many offsets Kafka has past the last segment.`,
		Example: `  klease ls ./segments
  klease ls s3://lake/raw -t orders -b localhost:9092 --json`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := a.connectIfAsked(cmd, &kafka)
			if err != nil {
				return err
			}
			if client != nil {
				defer client.Close()
			}
			c, err := store.open(a, args[0], location.ToRead)
			if err != nil {
				return err
			}
			switch partitions, err := ls.Run(a.stopping, c, client); {
			case err != nil && len(partitions) == 0:
				return err
			case asJSON:
				return errors.Join(err, ls.PrintJSON(cmd.OutOrStdout(), partitions))
			default:
				return errors.Join(err, ls.PrintTable(cmd.OutOrStdout(), partitions, client != nil))
			}
		},
	}
	store.register(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON object on a line for each partition")
	kafka.register(cmd)
	return cmd
}
