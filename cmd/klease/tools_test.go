package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/storage/layout"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/s3test"
)

const day = 1_700_006_400_000 // 2023-11-15 in milliseconds

// storeHours stores two partitions in segments of ten rows. Each has a record for each of 25 hours,
// except that the one at offset 23 is dated as the one at offset 3 is.
func storeHours(t *testing.T, out string, more ...string) *kt.Topic {
	t.Helper()
	topic := kt.Start(t).NewTopic(2, "retention.ms", "-1")
	var records []*kgo.Record
	for i := range int64(50) {
		hour := i % 25
		if hour == 23 {
			hour = 3
		}
		records = append(records, &kgo.Record{Partition: int32(i / 25), Timestamp: time.UnixMilli(day + hour*3_600_000), Value: fmt.Appendf(nil, "v%d", i)})
	}
	topic.Send(records...)
	launch(t, runArgs(topic, out, append(more, "--exit-at-end", "--segment-rows", "10")...)...).exits(0)
	return topic
}

func segmentPath(dir string, topic *kt.Topic, partition int32, start int64) string {
	return filepath.Join(dir, layout.Place{Topic: topic.Key.Topic, Partition: partition, Start: start, Extension: ".parquet"}.Name())
}

// fields returns one field of each line of JSON that a command prints.
func fields(t *testing.T, name string, args ...string) string {
	t.Helper()
	var values []string
	for line := range strings.Lines(launch(t, args...).exits(0).stdout.String()) {
		var object map[string]json.RawMessage
		kt.Must(t, json.Unmarshal([]byte(line), &object))
		values = append(values, strings.Trim(string(object[name]), `"`))
	}
	return strings.Join(values, " ")
}

func TestLsShowsEachPartitionAndItsLag(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	topic := storeHours(t, out)
	topic.Grow(3)
	topic.Produce(4, 1)
	table := strings.Join(strings.Fields(launch(t, "ls", out).exits(0).stdout.String()), " ")
	kt.Says(t, errors.New(table), topic.Key.Topic+" 1 3 0-24 25 ", "KiB 2023-11-15T00:00:00Z 2023-11-16T00:00:00Z -")
	kt.Equal(t, "lags", fields(t, "lag", "ls", out, "--json", "-b", topic.Addrs), "0 4 0")
	kt.Equal(t, "partitions", fields(t, "partition", "ls", out, "--json", "-b", topic.Addrs, "--partitions", "1-2", "-t", "^."), "1 2")

	var size int64
	for _, start := range []int64{0, 10, 20} {
		info, err := os.Stat(segmentPath(out, topic, 0, start))
		kt.Must(t, err)
		size += info.Size()
	}
	kt.Equal(t, "bytes", fields(t, "bytes", "ls", out, "--json", "--partitions", "0"), fmt.Sprint(size))

	kt.Must(t, os.Remove(segmentPath(out, topic, 0, 10)))
	launch(t, "ls", out).exits(1, "has a hole before it", "0-24")
}

func TestCatPrintsTheSameLinesFromEachFormat(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"parquet", "jsonl"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			out := t.TempDir()
			storeHours(t, out, "--format", format)
			kt.Equal(t, "a line", launch(t, "cat", out, "--partitions", "1", "--until", "1").exits(0).stdout.String(),
				`{"kafka_partition":1,"kafka_offset":0,"kafka_timestamp":"2023-11-15T00:00:00.000Z","key":null,"value":"v25","headers":[]}`+"\n")
			kt.Equal(t, "by offset", fields(t, "value", "cat", out, "--from", "9", "--until", "11"), "v9 v10 v34 v35")
			kt.Equal(t, "by time", fields(t, "value", "cat", out, "--partitions", "0", "--from", "2023-11-15T03:00:00+01:00", "--until", "2023-11-15T04:00:00Z"), "v2 v3 v23")
			kt.Equal(t, "by both", fields(t, "value", "cat", out, "--partitions", "0", "--from", "22", "--until", "2023-11-16"), "v22 v23")
		})
	}
}

func TestCatReadsOnlyWhatItNeedsAndStopsAtDamage(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	topic := storeHours(t, out)
	first, err := os.ReadFile(segmentPath(out, topic, 0, 0))
	kt.Must(t, err)
	first[30] ^= 1 // in a page
	kt.Must(t, os.WriteFile(segmentPath(out, topic, 0, 0), first, 0o600))
	kt.Equal(t, "by time", fields(t, "value", "cat", out, "--from", "2023-11-16"), "v24 v49")
	launch(t, "cat", out).exits(1, "+00000000000000000000.parquet cannot be read")

	kt.Must(t, os.Truncate(segmentPath(out, topic, 0, 0), 0))
	kt.Must(t, os.Truncate(segmentPath(out, topic, 0, 20), 0))
	kt.Equal(t, "offsets", len(strings.Fields(fields(t, "value", "cat", out, "--from", "10", "--until", "20"))), 20)

	kt.Must(t, os.Remove(segmentPath(out, topic, 1, 10)))
	launch(t, "cat", out, "--partitions", "1", "--until", "10").exits(0)
	launch(t, "cat", out, "--partitions", "1", "--from", "12", "--until", "14").exits(1, "has a hole before it")
}

func TestPruneKeepsTheRules(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	topic := storeHours(t, out)
	prune := []string{"prune", out, "--older-than", "720h"}
	launch(t, append(prune, "--yes")...).exits(0, "nothing to delete") // The records are old, but the files are not.

	age := func(partition int32, starts ...int64) {
		for _, start := range starts {
			old := time.Now().Add(-721 * time.Hour)
			kt.Must(t, os.Chtimes(segmentPath(out, topic, partition, start), old, old))
		}
	}
	age(0, 0, 10, 20)
	age(1, 10, 20) // Its oldest is young, and shields these.
	launch(t, prune...).exits(0, "would delete 2 segments", "+0+00000000000000000010.parquet")
	launch(t, append(prune, "KLEASE_YES=true")...).exits(0, "would delete 2 segments", "KLEASE_YES is ignored")
	launch(t, "verify", out, "KLEASE_PARTITIONS=0").exits(0, "ok: 25 rows", "the rest is left out", "KLEASE_PARTITIONS")
	launch(t, "verify", out).exits(0, "ok: 50 rows")
	launch(t, append(prune, "--yes", "--partitions", "1")...).exits(0, "nothing to delete")
	kt.Equal(t, "deleted", fields(t, "start", append(prune, "--yes", "--json")...), "0 10")

	topic.Produce(1, 0, 1)
	launch(t, runArgs(topic, out, "--exit-at-end")...).exits(0, "2 rows")
	launch(t, "verify", out, "-b", topic.Addrs).exits(0, "ok: 32 rows")

	age(1, 0)
	kt.Must(t, os.Truncate(segmentPath(out, topic, 1, 25), 9))
	launch(t, append(prune, "--yes")...).exits(1, "deleted 1 segment,", "partition 1 of topic", "is left alone")
	kt.Must(t, os.Remove(filepath.Join(out, layout.ManifestName(topic.Key.Topic))))
	launch(t, append(prune, "--yes")...).exits(1, "_klease.json is missing")
	_, err := os.Stat(segmentPath(out, topic, 1, 0))
	kt.Must(t, err)
}

func TestTheToolsWorkOnS3(t *testing.T) {
	t.Parallel()
	out := "s3://" + s3test.Bucket(t) + "/lake"
	topic := storeHours(t, out)
	kt.Equal(t, "rows", fields(t, "rows", "ls", out, "--json", "-t", topic.Key.Topic), "25 25")
	kt.Equal(t, "values", fields(t, "value", "cat", out, "--from", "24"), "v24 v49")
	launch(t, "prune", out, "--older-than", "30d", "--yes").exits(0, "nothing to delete")
	kt.Await(t, func() error { // S3 counts in seconds.
		launch(t, "prune", out, "--older-than", "1ms", "--yes").exits(0)
		return kt.Want("starts", fields(t, "start", "ls", out, "--json"), "20 20")
	})
	launch(t, "verify", out, "-b", topic.Addrs).exits(0, "ok: 10 rows in 2 segments")
}

func TestVerifyTakesTopicsAndNamesEachFaultOnce(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	sound, damaged := storeHours(t, out), storeHours(t, out)
	kt.Must(t, os.Remove(segmentPath(out, damaged, 0, 10)))
	launch(t, "verify", out, "-t", sound.Key.Topic).exits(0, "ok: 50 rows")
	launch(t, "verify", out, "-t", damaged.Key.Topic, "--partitions", "1").exits(0, "ok: 25 rows")
	launch(t, "verify", out, "-t", sound.Key.Topic+",other").exits(1, `no folder of the topic "other"`)
	p := launch(t, "verify", out).exits(1, "faults found: 1")
	kt.Equal(t, "mentions", strings.Count(p.stdout.String()+p.stderr.String(), "has a hole"), 1)
}

func TestALastingFetchErrorEndsVerify(t *testing.T) {
	t.Parallel()
	topic, dir := kt.StartFake(t).NewTopic(1), t.TempDir()
	topic.Produce(5, 0)
	launch(t, runArgs(topic, dir, "--exit-at-end")...).exits(0)
	topic.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.CorruptMessage, Count: -1})
	p := launch(t, "verify", dir, "-b", topic.Addrs).exits(1, "CORRUPT_MESSAGE")
	kt.Equal(t, "the report", p.stdout.String(), "")
}

func TestTheToolsRefuseAWrongCall(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"ls . -t ../up":            "not a legal topic name",
		"ls . -t ^(":               "missing closing )",
		"ls . --partitions 3-1":    "such as 0,2,4-7",
		"cat . --from yesterday":   "use an offset",
		"cat . --from 5 --until 4": "--from is after --until",
		"prune .":                  "give --older-than",
		"prune . --older-than 30":  "30d",
		"prune . --older-than=-1h": "above zero",
	} {
		launch(t, strings.Fields(args)...).exits(2, want)
	}
	missing := filepath.Join(t.TempDir(), "missing")
	launch(t, "prune", missing, "--older-than", "1h", "--yes").exits(1, "cannot be read")
	_, err := os.Stat(missing)
	kt.Is(t, err, os.ErrNotExist)
}
