package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/check"
)

// tortureOnce makes one run and prints its verdict.
func tortureOnce(ctx context.Context, o options) error {
	dir, err := os.MkdirTemp("", "klease-torture-")
	if err != nil {
		return err
	}
	brokers, store := "kfake", "a directory"
	if o.kafka > 0 {
		brokers = fmt.Sprintf("%d-broker Apache Kafka", o.kafka)
	}
	if o.minio {
		store = "MinIO"
	}
	fmt.Printf("seed %d: %d workers for %v on %s and %s, %s groups, in %s\n", o.seed, o.workers, o.duration, brokers, store, o.protocol, dir)

	began := time.Now()
	evidence, err := runTrial(ctx, o, dir)
	if err == nil {
		report := check.Run(evidence)
		printFigures(evidence, report)
		if printViolations(report); len(report.Broken) > 0 {
			err = errors.New("promises were broken")
		}
	}
	if err != nil {
		return fmt.Errorf("seed %d: %w; the history, the logs and the store are in %s", o.seed, err, dir)
	}
	fmt.Printf("passed in %v\n", time.Since(began).Round(time.Second))
	if o.keep {
		return nil
	}
	return os.RemoveAll(dir)
}

func printFigures(e check.Evidence, r *check.Report) {
	for _, name := range slices.Sorted(maps.Keys(r.Faults)) {
		fmt.Printf("%8d  %s\n", r.Faults[name], name)
	}
	fmt.Printf("producer: %d records acknowledged and %d aborted, in %d partitions\n", e.Acknowledged.Len(), e.Aborted.Len(), len(e.Acknowledged))
	fmt.Printf("segments: %d records in %d files; %d lost, %d repeated, %d altered\n", r.Stored, len(e.Segments), r.Lost, r.Repeated, r.Altered)
	fmt.Printf("leases:   %d records delivered under %d leases and %d claims\n", r.Delivered, r.Leases, r.Claims)
	fmt.Printf("commits:  %d accepted; the longest stall was %.1fs, and the wait at the end %.1fs\n", r.Commits, r.LongestStall.Seconds(), e.Drained.Seconds())
	fmt.Printf("errors:   %d given to the workers\n", r.Errors)
}

func printViolations(r *check.Report) {
	for _, rule := range slices.Sorted(maps.Keys(r.Broken)) {
		fmt.Printf("BROKEN %s, %d times\n", rule, r.Broken[rule])
		for _, example := range r.Examples[rule] {
			fmt.Println("   ", example)
		}
	}
}
