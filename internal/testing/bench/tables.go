package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"
)

// tableCost runs the command on the same orders into a table with no catalog, and into a typed folder with the table's codec.
func (b *bench) tableCost(ctx context.Context) error {
	const title, folder, table = "A table beside a typed folder, with zstd", "typed folder", "table"
	t, err := b.topic(ctx, 200, 2_400_000)
	if err != nil {
		return err
	}
	return withCommand(ctx, func(c command) error {
		typed, typedErr := c.eventFlags()
		iceberg, err := c.eventTableFlags()
		if err := errors.Join(typedErr, err); err != nil {
			return err
		}
		r, err := b.race(ctx, title, b.storing(folder, c, t, append(typed, "--compression", "zstd")...), b.storing(table, c, t, iceberg...))
		b.report.add(title+": the folder's CPU", r.median(folder, cpuSeconds), r.median(table, cpuSeconds), 1/1.15)
		b.report.add(title+": the memory allowed", allowedRSS, quantile(r[table][peakRSS], 1), 1)
		return err
	})
}

// tableMemory runs the command on orders that go to many tables, and to many days of one. No catalog is used.
// Memory does not depend on a warm machine, so every round counts.
func (b *bench) tableMemory(ctx context.Context) error {
	const title, tables, days = "Orders in many tables, or over many days", 100, 1000
	records, samples := int(20*b.scale+0.5)*100_000, events(50_021, 200)
	many, manyErr := b.family(ctx, tables, records, samples)
	random, now := rand.New(rand.NewPCG(1, days)), time.Now()
	for i := range samples {
		samples[i].Timestamp = now.AddDate(0, 0, -random.IntN(days))
	}
	spread, err := b.fill(ctx, "days", 200, records, samples)
	if err := errors.Join(manyErr, err); err != nil {
		return err
	}
	return withCommand(ctx, func(c command) error {
		flags, err := c.eventTableFlags()
		if err != nil {
			return err
		}
		fmt.Fprintln(os.Stderr, title)
		r := results{}
		for _, input := range []struct {
			name  string
			topic *topic
		}{{"100 tables", many.all()}, {"1,000 days, at random", spread}} {
			for range b.rounds {
				f, err := b.store(ctx, c, input.topic, flags...)
				files, globErr := filepath.Glob(filepath.Join(c.out(), "*", "data", "*", "*.parquet"))
				// The files are kept, since ext4 is slow to make new ones just after thousands were deleted.
				if err := errors.Join(err, globErr, os.Rename(c.out(), fmt.Sprint(c.out(), b.groups))); err != nil {
					return fmt.Errorf("%s: %w", input.name, err)
				}
				f[dataFiles] = float64(len(files))
				r.add(input.name, f)
			}
			b.report.add(title+": the memory allowed, for "+input.name, allowedRSS, quantile(r[input.name][peakRSS], 1), 1)
		}
		r.print(title)
		return nil
	})
}
