package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"
)

const (
	dataFiles     = "data files"
	sharedColumns = "MB without the columns that Connect lacks"

	ourTable     = "klease"
	connectStart = "Connect's start"
	connectFirst = "Connect, after its start"
	connectAgain = "Connect, a second time in that JVM"
)

// connect races the command against Iceberg's own sink for Kafka Connect. Both write to a REST catalog
// and MinIO, whose CPU counts for neither. It is run by hand, on Apache Kafka.
func (b *bench) connect(ctx context.Context) error {
	if !haveCatalog() {
		return errors.New("KLEASE_TEST_CATALOG is not set; start the test services, and take their variables")
	}
	jars, err := installConnect(ctx)
	if err != nil {
		return err
	}
	// No order repeats, since Connect mixes partitions in one file, where a codec would find the repeats.
	// None has a key, since Connect would not store it.
	orders := events(b.scaled(2_000_000), 200)
	for i := range orders {
		orders[i].Key = nil
	}
	few, fewErr := b.fill(ctx, "few", 200, partitions, orders)
	t, err := b.fill(ctx, "distinct", 200, len(orders), orders)
	if err := errors.Join(fewErr, err); err != nil {
		return err
	}
	return withCommand(ctx, func(c command) error {
		// This warms the broker.
		if _, err := b.store(ctx, c, t); err != nil {
			return err
		}
		title := fmt.Sprintf("Beside Iceberg's Connect sink, %d orders of %s", t.records, t)
		fmt.Fprintln(os.Stderr, title)
		r := results{}
		for range b.rounds {
			if err := withNamespace(ctx, func(n namespace) error { return b.connectRound(ctx, r, jars, c, n, few, t) }); err != nil {
				return err
			}
		}
		r.print(title)
		ratio := func(what, peer, unit string, floor float64) {
			b.report.add("Iceberg's Connect sink: "+what, r.median(peer, unit), r.median(ourTable, unit), floor)
		}
		ratio("its CPU, not counting its start", connectFirst, cpuSeconds, 5)
		ratio("its CPU a second time, when its code is compiled", connectAgain, cpuSeconds, 0)
		ratio("its memory", connectFirst, peakRSS, 2)
		ratio("the size of its files", connectFirst, megabytes, 1)
		ratio("the size of its files, without the columns that it lacks", connectFirst, sharedColumns, 0)
		return nil
	})
}

// connectRound has each of them store t, and PyIceberg compare their rows.
//
// Connect's start is taken to last until it has committed the topic few, which has one record in each partition.
// By then it has loaded all of its code. The command's start is counted.
func (b *bench) connectRound(ctx context.Context, r results, jars string, c command, n namespace, few, t *topic) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	flags, err := c.eventTableFlags()
	if err != nil {
		return err
	}
	ours, err := b.runToEnd(ctx, c, t, slices.Concat(flags, []string{"--catalog", n.catalog, "--namespace", n.name, "--table", t.name + "=ours"})...)
	if err != nil {
		return fmt.Errorf("klease: %w", err)
	}
	delete(ours, seconds) // Connect has no such figure, since it waits for its next commit.
	var first, again figures
	err = b.withConnect(ctx, jars, c.dir, func(w connectWorker) error {
		start, err := w.store(ctx, few, n, "start", time.Second)
		if err != nil {
			return err
		}
		start[cpuSeconds] = totalCPUOf(w.pid).Seconds()
		r.add(connectStart, start)
		if first, err = w.store(ctx, t, n, "first", 10*time.Second); err == nil {
			again, err = w.store(ctx, t, n, "again", 10*time.Second)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("running Connect: %w", err)
	}

	check := exec.CommandContext(ctx, os.Getenv("KLEASE_TEST_PYTHON"), "connect/same_rows.py", n.catalog, n.name, fmt.Sprint(t.records), "ours", "first", "again")
	var sizes bytes.Buffer
	check.Stdout, check.Stderr = &sizes, os.Stderr
	if err := check.Run(); err != nil {
		return fmt.Errorf("comparing the rows: %w", err)
	}
	for _, f := range []figures{ours, first, again} {
		var files, size, extra float64
		if _, err := fmt.Fscanln(&sizes, &files, &size, &extra); err != nil {
			return err
		}
		f[dataFiles], f[megabytes], f[sharedColumns] = files, size/1e6, (size-extra)/1e6
	}
	r.add(ourTable, ours)
	r.add(connectFirst, first)
	r.add(connectAgain, again)
	return nil
}
