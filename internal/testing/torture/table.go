package main

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klease-io/klease/internal/iceberg/catalogs"
	"github.com/klease-io/klease/internal/iceberg/rows"
	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/internal/testing/torture/check"
	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/worker"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/s3"
)

//go:embed table.py
var readerScript string

// readPatience is for a reader, or for a compaction that is left alone.
const readPatience = 5 * time.Minute

// setUpTable readies the readers and the catalog. The writers race to create the table, unless its history is to be short.
func (t *trial) setUpTable(ctx context.Context) (err error) {
	if t.python, err = findPython(); err != nil {
		return err
	}
	if t.catalog {
		if t.gate, err = openGate(ctx, t.apache.env["KLEASE_TEST_CATALOG"], t.log, t.random(20), !t.noFaults); err != nil {
			return err
		}
	}
	if t.snapshotAge == 0 {
		return nil
	}
	places := catalogs.Config{}
	switch {
	case t.catalog:
		places.Catalog, places.Namespace, places.Settings = t.gate.catalog, worker.Namespace, t.bucket.Settings()
	case t.minio:
		places.Store, err = s3.New(ctx, t.bucket.Client(), t.archive.location())
	default:
		places.Store, err = segment.OpenDir(t.archive.location())
	}
	if err != nil {
		return err
	}
	return createForgetful(ctx, places, t.snapshotAge)
}

// createForgetful makes a table that soon drops its snapshots and its earlier metadata, as a user might beforehand.
func createForgetful(ctx context.Context, places catalogs.Config, age time.Duration) error {
	catalog, err := places.Open()
	encoder, encoderErr := rows.New(rows.Config{})
	if err := errors.Join(err, encoderErr); err != nil {
		return err
	}
	definition := table.Define(segment.Source{}, encoder.Initial(), "zstd")
	definition.Properties = map[string]string{
		"history.expire.max-snapshot-age-ms":         fmt.Sprint(age.Milliseconds()),
		"write.metadata.previous-versions-max":       "1",
		"write.metadata.delete-after-commit.enabled": "true",
		"commit.retry.num-retries":                   "4", // A library that obeyed it would replay a lost commit, and repeat rows.
	}
	_, err = catalog.Create(ctx, worker.Topic, definition)
	return err
}

// findPython returns the one that services.sh has installed, with the readers in it.
func findPython() (string, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	python := filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "klease-test", "python", "bin", "python")
	if _, err := os.Stat(python); err != nil {
		return "", fmt.Errorf("finding the table's readers (internal/testing/services/services.sh start installs them): %w", err)
	}
	return python, nil
}

// catalogFlags lead a command to the run's catalog at one of its URLs.
func (t *trial) catalogFlags(url string) []string {
	flags, settings := []string{"--catalog", url, "--namespace", worker.Namespace}, t.bucket.Settings()
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		flags = append(flags, "--catalog-set", key+"="+settings[key])
	}
	return flags
}

// stored returns the arguments that name the run's output to verify and compact.
func (t *trial) stored() []string {
	if t.catalog {
		return t.catalogFlags(t.gate.catalog)
	}
	return []string{t.archive.location()}
}

// readTable has DuckDB read the table just as the workers left it, and PyIceberg after a last compaction.
func (t *trial) readTable(ctx context.Context, e *check.Evidence) error {
	if t.catalog {
		t.gate.close()
	}
	asLeft, _, err := t.readWith(ctx, "DuckDB")
	if err != nil {
		return err
	}
	if err := (&compactor{trial: t}).once(ctx, nil); err != nil {
		return err
	}
	compacted, printed, err := t.readWith(ctx, "PyIceberg")
	if compacted.Reader += ", after the last compaction"; err != nil {
		return err
	}
	if e.Readings = []check.Reading{asLeft, compacted}; compacted.Failure != "" {
		return nil
	}
	var found struct{ Commits, Expired, Merged int }
	if err := json.Unmarshal(printed, &found); err != nil {
		return err
	}
	e.Found = map[string]int{check.TableCommit: found.Commits, check.SnapshotExpired: found.Expired, check.MergedFile: found.Merged}
	for _, c := range t.children[t.workers:] { // A table does not show who wrote a segment.
		log, err := os.ReadFile(c.logPath())
		if err != nil {
			return err
		}
		e.Found[check.CommandSegment] += bytes.Count(log, []byte("msg=published"))
	}
	return nil
}

func (t *trial) readWith(ctx context.Context, reader string) (_ check.Reading, printed []byte, _ error) {
	reading, rowsPath := check.Reading{Reader: reader}, filepath.Join(t.dir, reader+".jsonl")
	place := struct {
		worker.Table
		Location, Name string
	}{worker.Table{Settings: t.bucket.Settings()}, t.archive.location() + "/" + worker.Topic, worker.Namespace + "." + worker.Topic}
	if t.catalog {
		place.Catalog = t.gate.catalog
	}
	argument, err := json.Marshal(place)
	if err != nil {
		return reading, nil, err
	}
	patient, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	var complaint bytes.Buffer
	cmd := exec.CommandContext(patient, t.python, "-W", "ignore", "-c", readerScript, reader, string(argument), rowsPath)
	cmd.Env, cmd.Stderr = t.environment(), &complaint
	if printed, err = cmd.Output(); err != nil {
		said := strings.TrimSpace(complaint.String())
		reading.Failure = fmt.Sprintf("%v: %s", err, said[max(0, len(said)-600):])
		return reading, nil, ctx.Err()
	}
	file, err := os.Open(rowsPath)
	if err != nil {
		return reading, nil, err
	}
	reading.Rows, err = check.ReadTableRows(file, t.typed)
	return reading, printed, errors.Join(err, file.Close())
}

// catalogFaults kill the catalog, and bring it back.
func (t *trial) catalogFaults() []fault {
	return []fault{{catalogKilled, func(context.Context) error {
		t.log.Add(history.Event{Kind: history.Down, Text: history.Catalog})
		defer t.log.Add(history.Event{Kind: history.Up})
		t.catalogTurns.Add(1)
		defer t.catalogTurns.Add(1)
		_, killErr := t.apache.services("kill-catalog")
		_, err := t.apache.services("start-catalog")
		return errors.Join(killErr, err)
	}}}
}
