package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/klease-io/klease/internal/cli/ingest"
	"github.com/klease-io/klease/internal/cli/worker"
)

func (a *app) workerCommand() *cobra.Command {
	var f ingestFlags
	cmd := &cobra.Command{
		Use:   "worker -b BROKERS --out DIR|s3://BUCKET/PREFIX",
		Short: "Take assignments from a controller, as lines of JSON",
		Long: `Take assignments on standard input and give results on standard output, one JSON object a line.

  {"id":"a1","topic":"events","group":"g","max_records":50000,"max_duration":"10m","stop_at_end":false}
  {"id":"a2","topic":"events","partitions":[0,1],"from":{"0":100},"until":{"0":200,"1":50}}
  {"status":"a2"}                              how far it has come
  {"pause":"a2"}                               stop reading, and say where
  {"unpause":"a2"}                             read on
  {"stop_at":"a2","until":{"0":150}}           read on, up to there
  {"stop":"a1"}                                seal that assignment now
  {"abort":"a1"}                               end it, and drop what is not yet published
  {"evict":{"topic":"events","group":"g"}}     the task has moved: leave the group

Assignments for one topic and group run in the order given, unless their partitions differ, and
others side by side. A stop, an abort or an evict with "ack":true is answered when it is done.
A failure or a bad line gets a result with "error", and the worker goes on. At the end of input
it finishes what it has, and exits.`,
		Example: `  echo '{"id":"a1","topic":"events","group":"g","stop_at_end":true}' | klease worker -b localhost:9092 --out ./segments`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case f.cfg.Pool.IdleTimeout <= 0:
				return wrongf("--idle-timeout %v must be above zero", f.cfg.Pool.IdleTimeout)
			case f.cfg.Pool.MaxConsumers < 0:
				return wrongf("--max-consumers %d is negative", f.cfg.Pool.MaxConsumers)
			}
			if err := f.complete(a); err != nil {
				return err
			}
			return f.cfg.With(func(in ingest.Ingest) error {
				w := worker.Config{Pool: in.Pool, Builder: in.Builder, Started: in.Started, Cluster: f.cfg.Settings.Brokers, Group: f.cfg.Settings.Group, Limit: a.shutdown.GivenUp}
				return worker.Serve(a.stopping, w, cmd.InOrStdin(), cmd.OutOrStdout())
			})
		},
	}
	f.register(cmd)
	f.cfg.Pool.IdleTimeout = time.Minute
	cmd.Flags().Var((*span)(&f.cfg.Pool.IdleTimeout), "idle-timeout", "how long a consumer stays in its group after an assignment")
	cmd.Flags().IntVar(&f.cfg.Pool.MaxConsumers, "max-consumers", 0, "keep at most `N` consumers open (default: no limit)")
	return cmd
}
