package main

import (
	"errors"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/klease-io/klease/internal/cli/cat"
	"github.com/klease-io/klease/internal/cli/location"
)

func (a *app) catCommand() *cobra.Command {
	var store storeFlags
	var from, until cat.Bound
	cmd := &cobra.Command{
		Use:   "cat DIR|s3://BUCKET/PREFIX",
		Short: "Print stored records as JSON Lines",
		Long: `Print records by topic, partition and offset, with the fields of a JSON Lines segment, whatever the
format. A value that --drop-raw left out is shown by its columns, as value_columns.`,
		Example: `  klease cat ./segments -t orders --partitions 3 --from 1200 --until 1300
  klease cat s3://lake/raw -t orders --from 2026-01-31T08:00:00Z | jq -r .value`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if (from.Offset != nil && until.Offset != nil && *from.Offset > *until.Offset) ||
				(from.Time != nil && until.Time != nil && from.Time.After(*until.Time)) {
				return wrongf("--from is after --until")
			}
			c, err := store.open(a, args[0], location.ToRead)
			if err != nil {
				return err
			}
			if err := cat.Run(a.stopping, c, cmd.OutOrStdout(), from, until); !errors.Is(err, syscall.EPIPE) {
				return err
			}
			return nil // The reader, such as head, has had enough.
		},
	}
	store.register(cmd)
	cmd.Flags().Func("from", "begin at this `OFFSET|TIME`", boundParser(&from))
	cmd.Flags().Func("until", "stop before this `OFFSET|TIME`", boundParser(&until))
	return cmd
}

func boundParser(b *cat.Bound) func(string) error {
	return func(text string) error {
		if n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 63); err == nil {
			*b = cat.Bound{Offset: new(int64(n))}
			return nil
		}
		var m moment
		if m.Set(text) != nil {
			return errors.New("use an offset, " + momentForms)
		}
		*b = cat.Bound{Time: &m.Time}
		return nil
	}
}
