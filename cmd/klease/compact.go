package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/cli/ingest"
	"github.com/klease-io/klease/internal/cli/location"
	"github.com/klease-io/klease/internal/iceberg/catalogs"
	"github.com/klease-io/klease/internal/iceberg/compact"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/internal/storage/layout"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/s3"
)

// A compaction is one call of the command.
type compaction struct {
	*app
	where   string // the warehouse, or empty with a catalog
	kmsKey  string
	catalog catalogFlags
	only    catalog.Selection
	named   []string // the topics that -t gives by name

	places catalogs.Config
}

func (a *app) compactCommand() *cobra.Command {
	c := &compaction{app: a}
	cmd := &cobra.Command{
		Use:   "compact DIR|s3://BUCKET/PREFIX",
		Short: "Merge the small files of Iceberg tables, safely beside running writers",
		Long: `Merge each day's small files in every table that klease writes, and remove the files that no
commit took and that are over three days old. Give the warehouse, or --catalog and --namespace.
It can be stopped at any point. Files that another program wrote, or deleted rows from, are left alone.`,
		Example: `  klease compact ./warehouse
  klease compact --catalog https://catalog/api --namespace kafka -t orders`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c.where = strings.Join(args, "")
			if err := c.check(); err != nil {
				return err
			}
			if flag := cmd.Flags().Lookup("topic"); flag.Annotations[fromEnviron] != nil { // In a writer's container it is the writer's.
				a.log.Warn("a variable selects some tables, and the rest are left out", "name", variable(flag))
			}
			ingest.LimitHeap()
			return c.run(a.stopping, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.FuncP("topic", "t", "only this `TOPIC`, or a pattern that begins with ^; repeat it, or list several with commas", func(list string) error {
		c.named = append(c.named, slices.DeleteFunc(catalog.SplitTopics(list), func(t string) bool { return strings.HasPrefix(t, "^") })...)
		return c.only.AddTopics(list)
	})
	flags.StringVar(&c.kmsKey, "s3-kms-key", "", "have S3 encrypt each file with this KMS `KEY`: an ID, an ARN or an alias")
	c.catalog.register(cmd)
	return cmd
}

func (c *compaction) check() error {
	switch err := c.catalog.check(); {
	case err != nil:
		return err
	case c.where == "" && c.catalog.url == "":
		return wrongf("no tables: give DIR or s3://BUCKET/PREFIX, or --catalog and --namespace")
	case c.where != "" && c.catalog.url != "":
		return wrongf("give a warehouse or --catalog, not both: a catalog says where its tables are")
	case c.kmsKey != "" && c.catalog.url != "":
		return wrongf("--s3-kms-key needs s3://BUCKET/PREFIX; with --catalog, give the bucket a default key")
	case c.kmsKey != "" && !strings.HasPrefix(c.where, "s3://"):
		return wrongf("--s3-kms-key needs s3://BUCKET/PREFIX; a folder is not encrypted")
	}
	return nil
}

// open gives a catalog that changes nothing if readOnly is set, and then a folder must exist.
func (c *compaction) open(ctx context.Context, readOnly bool) (_ meta.Catalog, err error) {
	c.places = catalogs.Config{
		Catalog: c.catalog.url, Namespace: c.catalog.namespace, Settings: c.catalog.settings, Tables: c.catalog.tables, Log: c.log, ReadOnly: readOnly,
	}
	switch {
	case c.where == "":
	case readOnly:
		c.places.Store, err = location.Open(ctx, c.where, location.ToRead)
	case c.kmsKey != "":
		c.places.Store, err = s3.Config{KMSKey: c.kmsKey}.Open(ctx, c.where)
	default:
		c.places.Store, err = location.Open(ctx, c.where, segment.OpenDir)
	}
	if err != nil {
		return nil, err
	}
	tables, err := c.places.Open()
	if err != nil {
		return nil, wrongf("%w", err)
	}
	return tables, nil
}

func (c *compaction) run(ctx context.Context, out io.Writer) error {
	jobs, failures := c.find(ctx)
	if len(jobs) == 0 {
		return errors.Join(failures...)
	}
	tables, err := c.open(ctx, false)
	if err != nil {
		return err
	}
	for _, job := range jobs {
		job.Catalog = tables
		done, err := job.Run(ctx)
		if err == nil || done != (compact.Result{}) {
			failures = append(failures, printCompacted(out, job.Name, done))
		}
		if err != nil && ctx.Err() != nil {
			return errors.Join(append(failures, fmt.Errorf("stopped in table %q; run it again to go on", job.Name))...)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("compacting table %q: %w", job.Name, err))
		}
	}
	return errors.Join(failures...)
}

func printCompacted(out io.Writer, name string, done compact.Result) error {
	if done.Note != "" {
		done.Note = "; " + done.Note
	}
	_, err := fmt.Fprintf(out, "%s: files merged %d, written %d, left alone %d, orphans removed %d%s\n",
		name, done.Merged, done.Written, done.LeftAlone, done.Orphans, done.Note)
	return err
}

// find returns a job, with no catalog yet, for each selected table. It changes nothing, so the tables of others stay as they are.
func (c *compaction) find(ctx context.Context) (jobs []compact.Job, failures []error) {
	tables, err := c.open(ctx, true)
	if err != nil {
		return nil, []error{err}
	}
	names, err := tables.Names(ctx)
	if err != nil {
		return nil, []error{fmt.Errorf("listing the tables: %w", err)}
	}
	for _, name := range names {
		switch topic, err := topicIn(ctx, tables, name); {
		case ctx.Err() != nil:
			return nil, []error{ctx.Err()}
		case err != nil && c.maySelect(name):
			failures = append(failures, fmt.Errorf("reading table %q: %w", name, err))
		case err != nil:
			c.log.Warn("passed over a table that cannot be read", "table", name, "error", err)
		case topic != "" && c.only.HasTopic(topic):
			jobs = append(jobs, compact.Job{Name: name, Topic: topic, Log: c.log})
		}
	}
	if len(names) == 0 && c.where != "" {
		return nil, []error{c.whyNoTables(ctx)}
	}
	for _, topic := range c.named {
		if len(failures) == 0 && !slices.ContainsFunc(jobs, func(j compact.Job) bool { return j.Topic == topic }) {
			failures = append(failures, fmt.Errorf("no table holds topic %q", topic))
		}
	}
	if len(jobs)+len(failures) == 0 {
		return nil, []error{errors.New("found no table that klease writes, or none that -t selects")}
	}
	return jobs, failures
}

// topicIn returns "" for a table that is not klease's, or has just been dropped.
func topicIn(ctx context.Context, tables meta.Catalog, name string) (string, error) {
	t, err := tables.Load(ctx, name)
	if errors.Is(err, meta.ErrNoTable) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	src, _, err := table.SourceOf(t.Metadata)
	return src.Topic, err
}

// maySelect goes by a table's name, for one that cannot say what its topic is.
func (c *compaction) maySelect(name string) bool {
	for topic, given := range c.catalog.tables {
		if given == name {
			return c.only.HasTopic(topic)
		}
	}
	return c.only.HasTopic(name)
}

// whyNoTables looks at the first files of a store that has no table.
func (c *compaction) whyNoTables(ctx context.Context) error {
	for _, prefix := range []string{"metadata/v", ""} {
		seen := 0
		for name, err := range c.places.Store.List(ctx, prefix, "") {
			switch {
			case err != nil:
				return err
			case prefix != "":
				return fmt.Errorf("%s is one table's folder; give the warehouse, which is the folder above it, and choose the table with -t", c.where)
			case path.Base(name) == layout.ManifestFile:
				return fmt.Errorf("%s has segments, and compact is for Iceberg tables; klease copy --format iceberg makes a table of them", c.where)
			}
			if seen++; seen == 1000 {
				break
			}
		}
	}
	return fmt.Errorf("%s has no tables; for those that a catalog keeps, give --catalog and --namespace", c.where)
}
