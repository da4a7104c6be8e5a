package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/cli/format"
	"github.com/klease-io/klease/internal/cli/location"
	"github.com/klease-io/klease/segment"
)

// storeFlags choose a part of a store, for the commands that look after one.
type storeFlags struct {
	only  catalog.Selection
	flags *pflag.FlagSet
}

func (f *storeFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.flags, flags.SortFlags = flags, false
	flags.FuncP("topic", "t", "only this `TOPIC`, or a pattern that begins with ^; repeat it, or list several with commas", f.only.AddTopics)
	flags.Func("partitions", "only these partitions, a `LIST` such as 0,2,4-7", f.only.AddPartitions)
}

func (f *storeFlags) open(a *app, where string, openDir func(string) (segment.Store, error)) (*catalog.Catalog, error) {
	for _, name := range []string{"topic", "partitions"} { // In a writer's container these are the writer's.
		if flag := f.flags.Lookup(name); flag.Annotations[fromEnviron] != nil {
			a.log.Warn("a variable selects a part of the store, and the rest is left out", "name", variable(flag))
		}
	}
	store, err := location.Open(a.stopping, where, openDir)
	return &catalog.Catalog{Store: store, Formats: format.Readers(), Only: f.only}, err
}
