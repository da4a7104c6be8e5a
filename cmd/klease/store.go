package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/cli/format"
	"github.com/klease-io/klease/internal/cli/location"
	"github.com/klease-io/klease/internal/cli/usage"
	"github.com/klease-io/klease/internal/iceberg/catalogs"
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
	f.warnOfVariables(a)
	store, err := location.Open(a.stopping, where, openDir)
	if err != nil {
		return nil, err
	}
	tables, err := catalogs.Config{Store: store, Log: a.log, ReadOnly: true}.Open()
	return &catalog.Catalog{Store: store, Formats: format.Readers(), Only: f.only, Tables: tables}, err
}

func (f *storeFlags) warnOfVariables(a *app) {
	for _, name := range []string{"topic", "partitions"} { // In a writer's container these are the writer's.
		if flag := f.flags.Lookup(name); flag.Annotations[fromEnviron] != nil {
			a.log.Warn("a variable selects a part of the store, and the rest is left out", "name", variable(flag))
		}
	}
}

// inspectFlags choose a part of a store or of a catalog's namespace, for the commands that read tables as well as segments.
type inspectFlags struct {
	store   storeFlags
	catalog catalogFlags
}

func (f *inspectFlags) register(cmd *cobra.Command) {
	f.store.register(cmd)
	f.catalog.register(cmd)
}

// check makes sure that the call names one place.
func (f *inspectFlags) check(args []string) error {
	if len(args) == 1 {
		// In a writer's container the variables are the writer's, and the place that was typed wins.
		typed := func(name string) bool { return f.store.flags.Lookup(name).Annotations[fromEnviron] == nil }
		if !typed("catalog") || f.catalog.url == "" && !typed("namespace") {
			f.catalog = catalogFlags{}
		}
	}
	switch err := f.catalog.check(); {
	case err != nil:
		return err
	case len(args) == 0 && f.catalog.url == "":
		return wrongf("accepts 1 arg, DIR or s3://BUCKET/PREFIX, or else --catalog")
	case len(args) > 0 && f.catalog.url != "":
		return wrongf("give a folder or a bucket, or --catalog, and not both")
	}
	return nil
}

func (f *inspectFlags) open(a *app, args []string) (c *catalog.Catalog, err error) {
	if len(args) > 0 {
		if c, err = f.store.open(a, args[0], location.ToRead); err == nil {
			c.TableNames = f.catalog.tables
		}
		return c, err
	}
	f.store.warnOfVariables(a)
	tables, err := catalogs.Config{Catalog: f.catalog.url, Namespace: f.catalog.namespace, Settings: f.catalog.settings, Log: a.log, ReadOnly: true}.Open()
	if err != nil {
		return nil, usage.Error{Err: err}
	}
	return &catalog.Catalog{Only: f.store.only, Tables: tables, TableNames: f.catalog.tables}, nil
}
