package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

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
			client, err := a.connect(&kafka, kgo.KeepControlRecords(), kgo.FetchMaxBytes(8<<20))
			if err != nil {
				return err
			}
			defer client.Close()
			var draft infer.Draft
			var framed int
			unfinished, err := infer.Sample(a.stopping, client, topic, sample, func(r *kgo.Record) {
				if draft.Add(r.Value); len(r.Value) >= 5 && r.Value[0] <= 1 {
					framed++
				}
			})
			if err != nil {
				return err
			}
			if len(unfinished) > 0 {
				a.log.Warn("the sample lacks the newest records of some partitions; they may have no leader, or be compacted", "partitions", unfinished)
			}
			schema, err := a.finishDraft(&draft, topic, framed)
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

// finishDraft says what the sample held. framed counts the values that start as a schema ID does.
func (a *app) finishDraft(draft *infer.Draft, topic string, framed int) ([]byte, error) {
	switch {
	case draft.JSON == 0 && framed > 0:
		return nil, fmt.Errorf("the records of topic %q seem to have schema IDs, so they need no file: use --format typed with -r", topic)
	case draft.JSON == 0 && draft.Other > 0:
		return nil, fmt.Errorf("none of the %d values read from topic %q is JSON", draft.Other, topic)
	case draft.JSON == 0:
		return nil, fmt.Errorf("topic %q has no values to read", topic)
	}
	a.log.Info(fmt.Sprintf("saw %d records", draft.JSON+draft.Tombstones+draft.Other), "topic", topic, "json", draft.JSON, "tombstones", draft.Tombstones)
	if draft.Other > 0 {
		a.log.Warn("some values are not JSON, and will have a kafka_error", "records", draft.Other)
	}
	schema, warnings := draft.Schema()
	for _, warning := range warnings {
		a.log.Warn(warning)
	}
	return schema, nil
}
