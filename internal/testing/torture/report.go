package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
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
	fmt.Printf("seed %d: %d workers for %v on %s and %s, %s, in %s\n", o.seed, o.workers, o.duration, brokers, store, o.modes(), dir)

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

// modes says what the workers do.
func (o options) modes() string {
	modes := []string{string(o.protocol) + " groups"}
	for mode, on := range map[string]bool{
		"static members": o.static, fmt.Sprint(o.commands, " commands"): o.commands > 0,
		fmt.Sprint("a grace of ", o.grace): o.grace > 0, "a controller": o.controlled, "turns": o.turns, "typed columns": o.typed,
		"a table": o.table, "a REST catalog": o.catalog, fmt.Sprint("snapshots kept for ", o.snapshotAge): o.snapshotAge > 0,
		"package retry": o.retry, "retention": o.retention, "compaction": o.compaction, "prune": o.prune > 0, "late commits": o.lateCommits,
		fmt.Sprint("a backlog of ", o.backlog, " MiB"): o.backlog > 0, fmt.Sprint(o.topics, " further topics"): o.topics > 0,
	} {
		if on {
			modes = append(modes, mode)
		}
	}
	slices.Sort(modes[1:])
	return strings.Join(modes, ", ")
}

func printFigures(e check.Evidence, r *check.Report) {
	for _, name := range slices.Sorted(maps.Keys(r.Counts)) {
		fmt.Printf("%8d  %s\n", r.Counts[name], name)
	}
	fmt.Printf("producer: %d records acknowledged and %d aborted, in %d partitions\n", e.Acknowledged.Len(), e.Aborted.Len(), len(e.Acknowledged))
	for _, reading := range e.Readings {
		fmt.Printf("table:    %d rows by %s\n", reading.Rows.Len(), reading.Reader)
	}
	if len(e.Readings) > 0 {
		fmt.Printf("readers:  together they found %d lost, %d repeated, %d altered\n", r.Lost, r.Repeated, r.Altered)
	} else {
		fmt.Printf("segments: %d records in %d files; %d lost, %d repeated, %d altered\n", r.Stored, len(e.Segments), r.Lost, r.Repeated, r.Altered)
	}
	if e.Controlled {
		fmt.Printf("ranges:   %d finished, repeats included\n", r.Ranges)
	}
	fmt.Printf("leases:   %d records delivered under %d leases and %d claims\n", r.Delivered, r.Leases, r.Claims)
	fmt.Printf("commits:  %d accepted; the longest stall was %.1fs, and the wait at the end %.1fs\n", r.Commits, r.LongestStall.Seconds(), e.Drained.Seconds())
	if e.LateCommits {
		fmt.Printf("mends:    the slowest took %.1fs\n", r.SlowestMend.Seconds())
	}
	fmt.Printf("lives:    %d of the workers, and %d of them got a partition\n", r.Lives, r.WorkingLives)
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
