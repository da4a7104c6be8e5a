package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

const megabytes = "MB"

// typedSize sets the command's files of orders against DuckDB's copies of them, which have the same columns and codec.
// The same rows give the same sizes, so it takes one round.
func (b *bench) typedSize(ctx context.Context) error {
	duck, err := findDuckDB()
	if err != nil {
		fmt.Fprintln(os.Stderr, "typedsize is left out, since DuckDB is neither on the path nor in KLEASE_TEST_DUCKDB")
		return nil //nolint:nilerr // The other measures do not need it.
	}
	const title = "Orders with --drop-raw, as files"
	return withCommand(ctx, func(c command) error {
		return b.withOrders(ctx, jsonCodec(order), partitions*leaseRecords, func(t *topic, flags []string) error {
			r := results{}
			for _, codec := range []string{"snappy", "zstd"} {
				if _, err := b.store(ctx, c, t, append(flags, "--compression", codec)...); err != nil {
					return err
				}
				ours, theirs, err := c.sizeBeside(ctx, duck, codec)
				if err != nil {
					return err
				}
				r.add(codec+", klease", figures{megabytes: ours})
				r.add(codec+", DuckDB", figures{megabytes: theirs})
				b.report.add(title+": DuckDB's size with "+codec, theirs, ours, 1/1.05)
			}
			r.print(title)
			return nil
		})
	})
}

// sizeBeside returns the megabytes of the latest run's segments, and of DuckDB's copy of each.
func (c command) sizeBeside(ctx context.Context, duck, codec string) (ours, theirs float64, _ error) {
	segments, err := filepath.Glob(filepath.Join(c.out(), "*", "*", "[^+]*.parquet"))
	if err != nil || len(segments) == 0 {
		return 0, 0, errors.Join(errors.New("there are no segments"), err)
	}
	copied := filepath.Join(c.dir, "copy.parquet")
	for _, segment := range segments {
		query := fmt.Sprintf("COPY (FROM read_parquet('%s', hive_partitioning = false)) TO '%s' (COMPRESSION %s)", segment, copied, codec)
		if err := runTool(ctx, duck, "-c", query); err != nil {
			return 0, 0, err
		}
		our, ourErr := os.Stat(segment)
		their, theirErr := os.Stat(copied)
		if err := errors.Join(ourErr, theirErr); err != nil {
			return 0, 0, err
		}
		ours, theirs = ours+float64(our.Size())/1e6, theirs+float64(their.Size())/1e6
	}
	return ours, theirs, nil
}

// withOrders runs work on a topic of orders, with the flags that store them as columns.
func (b *bench) withOrders(ctx context.Context, c codec, records int, work func(t *topic, flags []string) error) error {
	values, err := c.samples(order, 50_021)
	if err != nil {
		return err
	}
	registry := c.register()
	defer registry.Close()
	return b.withValues(ctx, values, records, func(t *topic) error { return work(t, typedFlags("-r", registry.URL())) })
}
