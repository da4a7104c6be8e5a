package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

const idSchema = `{"type":"object","properties":{"id":{"type":"integer"}}}`

func schemaFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	kt.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func sendValues(topic *kt.Topic, partition int32, values ...string) {
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Partition: partition, Value: []byte(value)})
	}
	topic.Send(records...)
}

func typedArgs(topic *kt.Topic, out string, more ...string) []string {
	return runArgs(topic, out, append([]string{"--format", "typed", "--exit-at-end"}, more...)...)
}

func TestSchemaDraftsAFileThatRunTakes(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(3)
	sendValues(topic, 0, `{"old":1}`, `{"id":1,"code":7}`, `{"id":2,"code":"x"}`, `{"id":3}`)
	sendValues(topic, 1, `not JSON`)
	args := []string{"schema", "-b", topic.Addrs, "-t", topic.Key.Topic}
	p := launch(t, append(args, "--sample", "4")...).exits(0, "saw 4 records", "some values are not JSON", `\"code\" has mixed types (integer, string)`)
	var draft struct {
		Properties map[string]struct{ Type string }
	}
	kt.Must(t, json.Unmarshal([]byte(p.stdout.String()), &draft))
	kt.Equal(t, "the newest records' fields", fmt.Sprint(draft.Properties), "map[code:{} id:{integer}]")
	kt.Equal(t, "members of the group", len(topic.Members()), 0)

	launch(t, typedArgs(topic, t.TempDir(), "--schema", schemaFile(t, "s.json", p.stdout.String()))...).exits(0, "5 rows", "records=1 partition=1 offset=0")
}

func TestSchemaEndsThoughOnePartitionGivesNothingAndAnotherIsBusy(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	topic := kt.StartFake(t).NewTopic(2)
	sendValues(topic, 0, `{"id":1}`)
	sendValues(topic, 1, `{"id":2}`)
	depose(topic, kmsg.Fetch)
	p := launch(t, "schema", "-b", topic.Addrs, "-t", topic.Key.Topic)
	kt.Await(t, func() error {
		sendValues(topic, 0, `{"id":3}`)
		return kt.Want("there is a draft", strings.Contains(p.stdout.String(), "integer"), true)
	})
	p.exits(0, "the sample lacks", "partitions=[1]")
}

func TestSchemaSaysWhyItHasNothingToDraft(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	args := []string{"schema", "-b", topic.Addrs, "-t", topic.Key.Topic}
	launch(t, "schema", "-b", topic.Addrs, "-t", "no-such-topic").exits(1, "no-such-topic", "UNKNOWN_TOPIC")
	launch(t, args...).exits(1, "has no values")
	topic.Begin(2, 0)(true) // It ends in a marker.
	launch(t, args...).exits(1, "none of the 2 values")
	sendValues(topic, 0, "\x00\x00\x00\x00\x01\x02")
	launch(t, args...).exits(1, "use --format typed with -r")
}

func TestWrongTypedFlagsAreRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	out, good := filepath.Join(t.TempDir(), "out"), schemaFile(t, "s.json", idSchema)
	two := schemaFile(t, "s.proto", `syntax = "proto3"; message A {} message B {}`)
	raw := "run -b 127.0.0.1:1 -t t -G g --out " + out + " " // Each is refused before anything is dialled.
	run := raw + "--format typed "
	for args, want := range map[string]string{
		raw + "--schema " + good:                            "--schema needs --format typed",
		raw + "-r http://127.0.0.1:1":                       "--registry needs --format typed",
		run:                                                 "needs a registry (-r) or a schema",
		run + "-r ftp://127.0.0.1:1":                        "must be a URL",
		run + "--schema other=" + good:                      `"other" is not among the topics`,
		run + "-t u --schema t=" + good:                     `topic "u" has no schema`,
		run + "--schema " + good + " --schema " + two:       "TOPIC=",
		run + "--schema " + two:                             "one of A, B, with --message",
		run + "-r http://127.0.0.1:1 --message A":           "has no --schema",
		run + "--on-undecodable skip":                       "keep, stop",
		run + "--schema " + schemaFile(t, "s.json", "{\n,"): "s.json:2:1",
		raw + "--omit id":                                   "--omit needs --format typed",
		run + "--schema " + good + " --omit di":             `no schema has the field "di"`,
		run + "--schema " + good + " --omit other=id":       `"other" is not among the topics`,
		run + "--schema " + good + " --decode-keys":         "--decode-keys needs a registry",
		run + "--schema " + good + " --connect-json":        "--connect-json takes no --schema",
		"worker -b 127.0.0.1:1 --format typed --out " + out: "needs a registry",
		"schema -b 127.0.0.1:1":                             "give -t",
	} {
		launch(t, strings.Fields(args)...).exits(2, want)
	}
	_, err := os.Stat(out)
	kt.Is(t, err, os.ErrNotExist)
}

func TestOneProtoFileServesSeveralTopicsOfAWorker(t *testing.T) {
	t.Parallel()
	cluster := kt.Start(t)
	numbers, texts, other := cluster.NewTopic(1), cluster.NewTopic(1), cluster.NewTopic(1)
	sendValues(numbers, 0, "\x08\x01")
	sendValues(texts, 0, "\x0a\x01a")
	sendValues(other, 0, "")
	p := launch(t, "worker", "-b", cluster.Addrs, "--out", t.TempDir(), "--format", "typed", "--on-undecodable", "stop",
		"--schema", schemaFile(t, "s.proto", `syntax = "proto3"; message N { int32 n = 1; } message T { string t = 1; }`),
		"--message", numbers.Key.Topic+"=N", "--message", texts.Key.Topic+"=T")
	for _, topic := range []*kt.Topic{numbers, texts, other} {
		_, err := fmt.Fprintf(p.stdin, `{"id":%q,"topic":%[1]q,"group":%q,"stop_at_end":true}`+"\n", topic.Key.Topic, topic.Key.Group)
		kt.Must(t, err)
	}
	_ = p.stdin.Close()
	_ = p.Wait()
	kt.Equal(t, "results with a row: "+p.stdout.String(), strings.Count(p.stdout.String(), `"ended":"stop_at_end"`), 2)
	kt.Says(t, errors.New(p.stdout.String()), "there is no schema for topic", other.Key.Topic)
}

func TestStopEndsTheRunAndNoSegmentPassesTheRecord(t *testing.T) {
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
	sendValues(topic, 0, `{"id":0}`, `{"id":1}`, `{"id":"two"}`, `{"id":3}`, `{"id":4}`, `{"id":5}`)
	args := typedArgs(topic, dir, "--schema", schemaFile(t, "s.json", idSchema), "--segment-rows", "2")
	p := launch(t, append(args, "--on-undecodable", "stop")...).exits(1, "partition 0, offset 2", "field id: it is a string")
	kt.Equal(t, "retried", strings.Contains(p.stderr.String(), "try again"), false)
	files, err := filepath.Glob(filepath.Join(dir, "*", "*", "[^+]*.parquet"))
	kt.Must(t, err)
	kt.Equal(t, "segments", len(files), 1)
	kt.Equal(t, "the commit", topic.Committed(0), 2)
	launch(t, args...).exits(0, "4 rows", "offset=2")
}

func TestAFolderIsRawOrTypedForGood(t *testing.T) {
	t.Parallel()
	topic, raw, typed := kt.Start(t).NewTopic(1), t.TempDir(), t.TempDir()
	sendValues(topic, 0, `{"id":1}`)
	schema := schemaFile(t, "s.json", idSchema)
	// A registry in the settings does not turn typing on, and is not even checked.
	launch(t, runArgs(topic, raw, "--exit-at-end", "-X", "schema.registry.url=https://{{ SR_ENDPOINT }}")...).exits(0, "1 row")
	topic.Key.Group += "-typed"
	launch(t, typedArgs(topic, typed, "--schema", schema)...).exits(0, "1 row")
	sendValues(topic, 0, `{"id":2}`)

	launch(t, typedArgs(topic, raw, "--schema", schema)...).exits(1, "is in the raw format .parquet, not the typed one")
	launch(t, runArgs(topic, typed, "--exit-at-end")...).exits(1, "is in the typed format")
	for _, dir := range []string{raw, typed} { // as a clean-up by age would
		kt.Must(t, os.Remove(filepath.Join(dir, topic.Key.Topic, "_klease.json")))
	}
	launch(t, typedArgs(topic, raw, "--schema", schema)...).exits(1, "raw")
	launch(t, runArgs(topic, typed, "--exit-at-end")...).exits(1, "typed")
	for _, dir := range []string{raw, typed} {
		files, err := filepath.Glob(filepath.Join(dir, "*", "*", "[^+]*"))
		manifests, _ := filepath.Glob(filepath.Join(dir, "*", "*.json"))
		kt.Must(t, err)
		kt.Equal(t, "files in "+dir, len(files)+len(manifests), 1)
	}
}

func TestTheDemoShowsATypedTable(t *testing.T) {
	t.Parallel()
	input := writeFile(t, `{"id":1,"at":"2026-01-31T08:00:00Z","to":{"city":"a\tb"},"list":[1],"price":0.1}`)
	_, table, _ := strings.Cut(launch(t, "demo", "--input", input).exits(0).stdout.String(), "begins:")
	kt.Equal(t, "the table", strings.Join(strings.Fields(table), " "),
		`id at to.city price kafka_offset int64 timestamp string double int64 1 2026-01-31 08:00:00 "a\tb" 0.1 0`)
}

func TestASegmentWaitsForTheRegistryAndStatusSaysSo(t *testing.T) {
	t.Parallel()
	topic, registry := kt.Start(t).NewTopic(1), twoVersions(t)
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		http.Error(w, r.Header.Get("Authorization"), http.StatusUnauthorized)
		return true
	})
	sendValues(topic, 0, withID(1, "\x02\x0a"), withID(9, ""))
	url := strings.Replace(registry.URL(), "//", "//me:hunter2@", 1)
	p := launch(t, runArgs(topic, t.TempDir(), "--format", "typed", "-r", url, "--segment-rows", "2", "--listen", "127.0.0.1:0")...)
	p.awaitPage("/status", "check the registry's credentials")
	p.awaitPage("/metrics", "klease_segments_published_total 0")
	_, status := p.get("/status")

	registry.ClearInterceptors()
	p.awaitPage("/metrics", "klease_rows_published_total 2")
	p.awaitPage("/metrics", "klease_undecodable_records_total 1")
	p.awaitPage("/metrics", "klease_store_errors_total 0")
	kt.Equal(t, "the password is shown", strings.Contains(status+p.stderr.String(), "hunter2"), false)
}
