package main

import (
	"github.com/spf13/cobra"

	"github.com/klease-io/klease/internal/cli/runner"
)

func (a *app) runCommand() *cobra.Command {
	var f ingestFlags
	var job runner.Job
	var partitions partitionList
	var end moment
	cmd := &cobra.Command{
		Use:   "run -b BROKERS -t TOPIC... -G GROUP --out DIR|s3://BUCKET/PREFIX",
		Short: "Store topics as segments, every record once",
		Long: `Store topics as segments, every record once, until a signal, --exit-at-end or --end.

Several processes with one group and one output share the topics. A broker that is away after
the start is waited for, and so is a catalog.

With --format iceberg each topic is a table: in --out, or in the --namespace of a REST --catalog.`,
		Example: `  klease run -b localhost:9092 -t events -G archive --out ./segments --exit-at-end
  klease run -F client.properties -t orders -t refunds -G archive --out s3://lake/raw --listen :9464
  klease run -b localhost:9092 -t '^orders\..*' -G archive --out ./segments
  klease run -b localhost:9092 -t events --partitions 0-3,7 --end 2026-02-01 --out ./segments
  klease run -b localhost:9092 -t orders -G tables --format iceberg --out ./warehouse -r https://registry:8081
  klease run -b localhost:9092 -t orders -G tables --format iceberg --catalog https://catalog/api --namespace kafka`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.complete(a); err != nil {
				return err
			}
			job.Ingest, job.PartitionList, job.Partitions = f.cfg, partitions.text, partitions.ids
			if end.given {
				job.End = &end.Time
			}
			job.Progress = func(count func() runner.Counts) func() {
				return a.showProgress("reading records", "finished reading", count)
			}
			return job.Run(cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&job.Topics, "topic", "t", nil, "a `TOPIC` to store, or a pattern that begins with ^; repeat it, or list several with commas")
	flags.StringVarP(&f.kafka.Group, "group", "G", "", "the consumer `GROUP`")
	flags.Var(&partitions, "partitions", "read these, such as 0-3,7, or all, and join no group; -G then only keeps the offsets")
	f.register(cmd)
	flags.BoolVar(&job.ExitAtEnd, "exit-at-end", false, "exit when the topics are stored up to their ends as of the start")
	flags.Var(&end, "end", "store each partition up to where its records go on being from this time on, and exit; joins no group")
	flags.BoolVar(&job.KeepGoing, "keep-going", false, "try a topic that fails again while the others go on, as under a pattern")
	return cmd
}
