package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/klease-io/klease/internal/cli/ls"
)

func (a *app) lsCommand() *cobra.Command {
	var store inspectFlags
	var kafka kafkaFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "ls DIR|s3://BUCKET/PREFIX|--catalog URL",
		Short: "Show what is stored of each partition",
		Long: `Show each partition's segments, offsets, rows, bytes, times and skipped ranges. No record is read.
Of an Iceberg table, show its rows, files, bytes and days, and where each partition ends.
With -b, -F or -X, also show the lag: how many offsets Kafka has past the last segment.`,
		Example: `  klease ls ./segments
  klease ls s3://lake/raw -t orders -b localhost:9092 --json
  klease ls --catalog https://catalog/api --namespace kafka`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := store.check(args); err != nil {
				return err
			}
			client, err := a.connectIfAsked(cmd, &kafka)
			if err != nil {
				return err
			}
			if client != nil {
				defer client.Close()
			}
			c, err := store.open(a, args)
			if err != nil {
				return err
			}
			switch found, err := ls.Run(a.stopping, c, client); {
			case err != nil && len(found.Partitions)+len(found.Tables) == 0:
				return err
			case asJSON:
				return errors.Join(err, found.PrintJSON(cmd.OutOrStdout()))
			default:
				return errors.Join(err, found.Print(cmd.OutOrStdout(), client != nil))
			}
		},
	}
	store.register(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON object on a line for each partition and each table")
	kafka.register(cmd)
	return cmd
}
