package main

import (
	"context"
	"errors"
	"fmt"
)

const (
	wideValues = 40_000_000 // more than --memory holds, in any encoding
	perValue   = "CPU ns/value"
)

// wide runs the command, with its defaults, on the same number of values in 10 columns and in 1,000.
func (b *bench) wide(ctx context.Context) error {
	return withCommand(ctx, func(klease command) error {
		narrow, narrowErr := codecsOf(ctx, flatRecord(10))
		wide, wideErr := codecsOf(ctx, flatRecord(1000))
		err := errors.Join(narrowErr, wideErr)
		for i := 0; i < len(narrow) && err == nil; i++ {
			if !b.wants(narrow[i], narrow) {
				continue
			}
			err = b.withColumns(ctx, klease, narrow[i], 10, func(ten contender) error {
				return b.withColumns(ctx, klease, wide[i], 1000, func(thousand contender) error {
					title := "Typed Parquet by width, " + narrow[i].name
					r, err := b.race(ctx, title, ten, thousand)
					b.report.add(title+": CPU for a value, 10 columns against 1,000", r.median(ten.name, perValue), r.median(thousand.name, perValue), 0.85)
					b.report.add(title+": --memory plus 256 MiB against the peak", 512, max(r.median(ten.name, peakRSS), r.median(thousand.name, peakRSS)), 1)
					return err
				})
			})
		}
		return err
	})
}

func (b *bench) withColumns(ctx context.Context, klease command, c codec, columns int, work func(contender) error) error {
	values, err := c.samples(flatRecord(columns), 500_000/columns|1)
	if err != nil {
		return err
	}
	registry := c.register()
	defer registry.Close()
	return b.withValues(ctx, values, wideValues/columns, func(t *topic) error {
		return work(contender{fmt.Sprintf("%s, %d columns", c.name, columns), func(ctx context.Context) (figures, error) {
			f, err := b.store(ctx, klease, t, typedFlags("-r", registry.URL())...)
			return figures{perValue: f[cpuSeconds] * 1e9 / float64(t.records*columns), peakRSS: f[peakRSS]}, err
		}})
	})
}
