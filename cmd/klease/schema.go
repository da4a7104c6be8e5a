package main

import (
	"github.com/spf13/cobra"

	"github.com/klease-io/klease/internal/cli/infer"
)

func (a *app) schemaCommand() *cobra.Command {
	var kafka kafkaFlags
	var topic string
	var sample int64
	cmd := &cobra.Command{
		Use:   "schema -b BROKERS -t TOPIC",
		Short: "Draft a JSON Schema from a topic's newest records",
		Long: `Read a sample of a topic of JSON, from all its partitions, and print a JSON Schema for --schema.
A field with mixed types is left untyped, with a warning. No group is joined.

Read the draft before you use it: a price that is whole in every record of the sample is an integer in it.`,
		Example: `  klease schema -b localhost:9092 -t orders > order.json
  klease run -b localhost:9092 -t orders -G lake --out ./lake --format typed --schema order.json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case topic == "":
				return wrongf("no topic: give -t")
			case sample <= 0:
				return wrongf("--sample %d must be above zero", sample)
			}
			client, err := a.connect(&kafka, infer.ClientOptions()...)
			if err != nil {
				return err
			}
			defer client.Close()
			schema, err := infer.FromTopic(a.stopping, client, topic, sample, a.log)
			if err == nil {
				_, err = cmd.OutOrStdout().Write(schema)
			}
			return err
		},
	}
	kafka.register(cmd)
	cmd.Flags().StringVarP(&topic, "topic", "t", "", "the `TOPIC` to read")
	cmd.Flags().Int64Var(&sample, "sample", 10_000, "read about `N` records")
	return cmd
}
