package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/klease-io/klease/internal/cli/ingest"
	"github.com/klease-io/klease/internal/cli/runner"
	"github.com/klease-io/klease/internal/cli/verify"
)

func (a *app) verifyCommand() *cobra.Command {
	var store inspectFlags
	var kafka kafkaFlags
	var group string
	cmd := &cobra.Command{
		Use:   "verify DIR|s3://BUCKET/PREFIX|--catalog URL",
		Short: "Check that segments and tables are whole, with no hole or overlap",
		Long: `Read every segment, and check that each partition's chain has no hole or overlap, that offsets
rise and that each segment's Info matches its rows. Offsets that were skipped are listed.
Of an Iceberg table, read every file, and check that no offset is there twice, that no row is missing
and that it was not rolled back. Rows that another program may have deleted are counted, and no fault.
With -b, -F or -X, also compare the records with those still in Kafka, and check that no partition
lacks segments that the log or the group shows should be there. Nothing is changed.`,
		Example: `  klease verify ./segments
  klease verify s3://lake/raw -t orders -F client.properties -G archive
  klease verify --catalog https://catalog/api --namespace kafka -b localhost:9092`,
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
			} else if group != "" {
				a.log.Warn("the group is not checked without -b, -F or -X")
			}
			c, err := store.open(a, args)
			if err != nil {
				return err
			}
			ingest.LimitHeap()
			v := &verify.Verifier{Store: c.Store, Formats: c.Formats, Only: c.Only, Kafka: client, Group: group, Tables: c.Tables, TableNames: c.TableNames}
			stop := a.showProgress("checking segments", "finished checking", func() (c runner.Counts) {
				c.Rows, c.Segments = v.Progress()
				return c
			})
			report, err := v.Run(a.stopping)
			stop()
			if err != nil {
				return err
			}
			err = report.Print(cmd.OutOrStdout())
			if found, ok := errors.AsType[*verify.Faults](err); ok {
				return errors.New(found.Count()) // The report has named each.
			}
			return err
		},
	}
	store.register(cmd)
	kafka.register(cmd)
	cmd.Flags().StringVarP(&group, "group", "G", "", "the `GROUP` that writes the store (default: the one whose commits name it)")
	return cmd
}
