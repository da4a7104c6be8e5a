package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
)

const (
	ageTitle = "A commit, by the table's age"
	// window is how many commits are timed. So many include the merging of manifests.
	window = 100
)

// tableAge sets the commits around a table's 10,000th against those around another's 100th, in a folder and
// then through a REST catalog. The tables grow old with no catalog, which is several times as quick, and are
// then registered in it. So their files are in the folder both times.
func (b *bench) tableAge(ctx context.Context) (err error) {
	fmt.Fprintln(os.Stderr, ageTitle)
	dir, err := os.MkdirTemp("", "klease-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	folder, r := place{Folder: dir}, results{}
	defer r.print(ageTitle)
	for table, age := range map[string]int{"young": 100, "young_too": 100, "old": max(200, int(10_000*b.scale))} {
		w, err := folder.writer(ctx, table, 0)
		for done := 0; done < age-window/2 && err == nil; done++ {
			_, err = w.commit(ctx)
		}
		if err != nil {
			return err
		}
	}
	if err := b.takeTurns(ctx, r, folder, "young", "old"); err != nil {
		return err
	}
	return ifCatalog(ctx, func(n namespace) error {
		if err := errors.Join(n.register(ctx, dir, "young_too"), n.register(ctx, dir, "old")); err != nil {
			return err
		}
		return b.takeTurns(ctx, r, n.place(), "young_too", "old")
	})
}

// takeTurns commits to each table in turn, so that a catalog's warming up and the machine's noise fall on both.
func (b *bench) takeTurns(ctx context.Context, r results, p place, youngTable, oldTable string) error {
	const mean, median, slowest = "mean, ms", "median, ms", "slowest, ms"
	young, youngErr := p.writer(ctx, youngTable, 0)
	old, err := p.writer(ctx, oldTable, 0)
	if err := errors.Join(youngErr, err); err != nil {
		return err
	}
	millis := map[*tableWriter][]float64{}
	for range window {
		for _, w := range []*tableWriter{young, old} {
			took, err := w.commit(ctx)
			if err != nil {
				return err
			}
			millis[w] = append(millis[w], microseconds(took)/1000)
		}
	}
	name := func(w *tableWriter) string { return fmt.Sprintf("%s, around commit %d", p, w.last.End-window/2) }
	for w, times := range millis {
		r.add(name(w), figures{mean: sum(times) / window, median: quantile(times, 0.5), slowest: quantile(times, 1)})
	}
	for _, unit := range []string{mean, median} {
		b.report.add(fmt.Sprintf("%s, %s: the young table's %s", ageTitle, p, unit), r.median(name(young), unit), r.median(name(old), unit), 0.5)
	}
	return nil
}

// register hands a table in the folder dir over to the catalog.
func (n namespace) register(ctx context.Context, dir, table string) error {
	metadata := filepath.Join(dir, table, "metadata")
	version, err := os.ReadFile(filepath.Join(metadata, "version-hint.text"))
	if err != nil {
		return err
	}
	file := filepath.Join(metadata, fmt.Sprintf("v%s.metadata.json", version))
	return call(ctx, http.MethodPost, n.url()+"/register", map[string]string{"name": table, "metadata-location": file}, nil)
}

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}
