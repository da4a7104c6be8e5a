package main

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/jsonl"
	"github.com/klease-io/klease/segment/parquet"
	"github.com/klease-io/klease/segment/s3"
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

func (f *storeFlags) open(a *app, location string, openDir func(string) (segment.Store, error)) (*catalog.Catalog, error) {
	for _, name := range []string{"topic", "partitions"} { // In a writer's container these are the writer's.
		if flag := f.flags.Lookup(name); flag.Annotations[fromEnviron] != nil {
			a.log.Warn("a variable selects a part of the store, and the rest is left out", "name", variable(flag))
		}
	}
	store, err := openStore(a.stopping, location, openDir)
	return &catalog.Catalog{Store: store, Formats: slices.Collect(maps.Values(formats())), Only: f.only}, err
}

func openStore(ctx context.Context, location string, openDir func(string) (segment.Store, error)) (segment.Store, error) {
	switch scheme, _, isURL := strings.Cut(location, "://"); {
	case !isURL && strings.HasPrefix(strings.ToLower(location), "s3:"):
		return nil, wrongf("%s: write it as s3://BUCKET/PREFIX", location)
	case !isURL:
		return openDir(location)
	case scheme == "s3":
		return s3.Open(ctx, location)
	default:
		return nil, wrongf("%s:// is not supported: give a folder, or s3://BUCKET/PREFIX", scheme)
	}
}

func formats() map[string]segment.Format {
	return map[string]segment.Format{"parquet": parquet.Format{}, "jsonl": jsonl.Format{}}
}
