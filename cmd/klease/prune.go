package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/klease-io/klease/internal/cli/duration"
	"github.com/klease-io/klease/internal/cli/location"
	"github.com/klease-io/klease/internal/cli/prune"
)

func (a *app) pruneCommand() *cobra.Command {
	var store storeFlags
	var age time.Duration
	var yes, asJSON bool
	cmd := &cobra.Command{
		Use:   "prune DIR|s3://BUCKET/PREFIX --older-than DURATION",
		Short: "Delete old segments, safely beside running writers",
		Long: `Print the segments that were written longer ago than --older-than, and with --yes delete them.
Each partition loses its oldest first and keeps its newest, so writers go on and no chain gets a hole.`,
		Example: `  klease prune ./segments --older-than 30d
  klease prune s3://lake/raw -t orders --older-than 30d --yes`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if age == 0 {
				return wrongf("no age: give --older-than, such as 30d")
			}
			if yes && cmd.Flags().Lookup("yes").Annotations[fromEnviron] != nil {
				yes = false // What is typed as a dry run must stay one.
				a.log.Warn("KLEASE_YES is ignored: only --yes on the command line deletes")
			}
			openDir := location.ToRead
			if yes {
				openDir = location.ToDelete
			}
			c, err := store.open(a, args[0], openDir)
			if err != nil {
				return err
			}
			switch segments, err := prune.Run(a.stopping, c, time.Now().Add(-age), yes); {
			case err != nil && len(segments) == 0:
				return err
			case asJSON:
				return errors.Join(err, prune.PrintJSON(cmd.OutOrStdout(), segments))
			default:
				return errors.Join(err, prune.PrintTable(cmd.OutOrStdout(), segments))
			}
		},
	}
	flags := cmd.Flags()
	flags.Func("older-than", "the least age of a file, a `DURATION` such as 30d", func(text string) (err error) {
		if age, err = duration.Parse(text); err != nil || age <= 0 {
			return errors.New("use a duration above zero, such as 12h, 30d or 2w")
		}
		return nil
	})
	flags.BoolVar(&yes, "yes", false, "delete; without it nothing is changed")
	store.register(cmd)
	flags.BoolVar(&asJSON, "json", false, "print a JSON object on a line for each segment")
	return cmd
}
