package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/klease-io/klease/internal/testing/icetest"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/s3test"
)

func TestTheToolsFindATableBesideSegments(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	folder := storeHours(t, out)
	alone := launch(t, "ls", out).exits(0).stdout.String()
	topic := storeHours(t, t.TempDir())
	name := topic.Key.Topic
	launch(t, runArgs(topic, out, "--format", "iceberg", "--table", name+"=hours", "-G", topic.Key.Group+"-table", "--exit-at-end")...).exits(0)
	topic.Grow(3)
	topic.Produce(4, 1)

	shown, isFirst := strings.CutPrefix(launch(t, "ls", out).exits(0).stdout.String(), alone)
	kt.Equal(t, "the folder's lines are as they were", isFirst, true)
	kt.Says(t, errors.New(strings.Join(strings.Fields(shown), " ")), "hours "+name+" 50 4 ", "KiB 2 2023-11-15 2023-11-16", "hours 1 25 2023-11-16T00:00:00Z -")
	kt.Equal(t, "lags", fields(t, "lag", "ls", out, "--json", "-t", name, "-b", topic.Addrs), " 0 4 0")
	kt.Equal(t, "ends", fields(t, "end", "ls", out, "--json", "--table", name+"=hours", "-t", name, "--partitions", "1"), " 25")
	launch(t, "verify", out).exits(0, "ok: 50 rows in 6 segments, and 50 rows in 4 files of 1 table")
	launch(t, "verify", out, "-t", name, "-b", topic.Addrs).exits(0, "25 of them still in Kafka and the same", "ok: 50 rows in 4 files")
	launch(t, "verify", out, "-t", "hours").exits(1, `no folder or table of the topic "hours"`)
	launch(t, "verify", out, "--table", name+"=other").exits(1, `no table "other"`)
	launch(t, "ls", out, "KLEASE_CATALOG=http://127.0.0.1:1", "KLEASE_NAMESPACE=n").exits(0, "hours")

	launch(t, "cat", out, "-t", name).exits(1, `cat is for segments, and "hours" is an Iceberg table`, "DuckDB")
	launch(t, "cat", out).exits(1, `"v49"`, "Give -t")
	launch(t, "cat", out, "-t", folder.Key.Topic).exits(0)
	launch(t, "prune", out, "--older-than", "1ns", "--yes").exits(1, "deleted 4 segments", "prune is for segments", "klease compact")
	launch(t, "verify", out, "-t", name).exits(0, "ok: 50 rows")

	hint, earlier := filepath.Join(out, "hours/metadata/version-hint.text"), time.Now().Add(-time.Hour)
	versions, err := filepath.Glob(filepath.Join(out, "hours/metadata/v*.json"))
	kt.Must(t, errors.Join(err, os.Remove(hint)))
	for _, path := range versions {
		kt.Must(t, os.Chtimes(path, earlier, earlier))
	}
	launch(t, "ls", out).exits(0)
	launch(t, "verify", out).exits(1, "version hint that is missing", "faults found: 1")

	// Without its source it is someone else's table.
	for _, path := range versions {
		data, err := os.ReadFile(path)
		kt.Must(t, errors.Join(err, os.WriteFile(path, []byte(strings.ReplaceAll(string(data), "klease.source", "other")), 0o600)))
	}
	kt.Equal(t, "its mentions", strings.Count(launch(t, "verify", out).exits(0, "ok: 10 rows in 2 segments\n").stdout.String(), "hours"), 0)
	kt.Must(t, os.RemoveAll(filepath.Join(out, folder.Key.Topic)))
	launch(t, "prune", out, "--older-than", "1ns", "--yes").exits(1, "only Iceberg tables that klease has not written")
}

func TestLsAndVerifyFindATableOnS3(t *testing.T) {
	t.Parallel()
	out := "s3://" + s3test.Bucket(t) + "/lake"
	topic := storeHours(t, out, "--format", "iceberg")
	kt.Equal(t, "ends", fields(t, "end", "ls", out, "--json"), " 25 25")
	p := launch(t, "verify", out, "-b", topic.Addrs).exits(0, "ok: 50 rows")
	kt.Equal(t, "lines", strings.Count(p.stdout.String(), "\n"), 4)
}

func TestLsAndVerifyFindATableInACatalog(t *testing.T) {
	t.Parallel()
	n := icetest.NewNamespace(t)
	in := func(args ...string) []string { return append(args, n.Flags()...) }
	launch(t, in("ls")...).exits(1, "found no table there")
	topic := kt.Start(t).NewTopic(2)
	topic.Produce(7, 0, 1)
	name := topic.Key.Topic
	launch(t, in("run", "-b", topic.Addrs, "-t", name, "-G", topic.Key.Group, "--format", "iceberg", "--table", name+"=events", "--exit-at-end")...).exits(0)
	kt.Equal(t, "tables", fields(t, "table", in("ls", "--json")...), "events events events")
	kt.Equal(t, "lags", fields(t, "lag", in("ls", "--json", "-t", name, "-b", topic.Addrs)...), " 0 0")
	p := launch(t, in("verify", "-b", topic.Addrs)...).exits(0, "ok: 14 rows")
	kt.Equal(t, "the group was not found", strings.Contains(p.stdout.String(), "give -G"), false)
	launch(t, in("verify", "-t", "absent")...).exits(1, `no table of the topic "absent"`)
}

func TestLsAndVerifyNeedOnePlace(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"ls":                 "or else --catalog",
		"ls . --namespace n": "--namespace needs --catalog",
		"verify . --catalog http://127.0.0.1:1 --namespace n": "not both",
	} {
		launch(t, strings.Fields(args)...).exits(2, want)
	}
}
