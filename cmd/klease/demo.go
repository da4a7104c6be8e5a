package main

import (
	"github.com/spf13/cobra"

	"github.com/klease-io/klease/internal/cli/demo"
)

func (a *app) demoCommand() *cobra.Command {
	var cfg demo.Config
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Show klease beside a plain consumer, on a broker of its own",
		Long: `Start a broker in this process, and hand out assignments while it refuses commits for a stretch.
Then read the segments back, compare them with what was produced, and do the same work with a
consumer that is closed after each task. Every figure is measured in this run. Last, show the
records as a typed table.`,
		Example: `  klease demo
  klease demo --input events.jsonl --out ./segments`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return demo.Run(a.stopping, cfg, cmd.OutOrStdout()) },
	}
	cmd.Flags().StringVar(&cfg.Input, "input", "", "produce each line of `FILE` as a record's value")
	cmd.Flags().StringVar(&cfg.Out, "out", "", "keep the segments in `DIR`")
	return cmd
}
