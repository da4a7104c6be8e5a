package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/s3test"
)

// sendIDs spreads JSON records with the IDs from first up to end over the partitions.
func sendIDs(topic *kt.Topic, partitions, first, end int) {
	var records []*kgo.Record
	for id := first; id < end; id++ {
		records = append(records, &kgo.Record{Partition: int32(id % partitions), Value: fmt.Appendf(nil, `{"id":%d}`, id)})
	}
	topic.Send(records...)
}

// archived stores what a topic has as raw segments of ten rows.
func archived(t *testing.T, topic *kt.Topic, out string) string {
	t.Helper()
	launch(t, "run", "-b", topic.Addrs, "-t", topic.Key.Topic, "--partitions", "all", "--out", out, "--exit-at-end", "--segment-rows", "10").exits(0)
	return out
}

// killAfterASegment runs a command that logs at the level debug.
func killAfterASegment(t *testing.T, args ...string) {
	t.Helper()
	p := launch(t, append(args, "--log-level", "debug")...)
	p.stderr.Await(t, "msg=published")
	_ = p.Process.Kill() // It may have finished.
	_ = p.Wait()
}

func wantNoFile(t *testing.T, dir string) {
	t.Helper()
	found, err := filepath.Glob(dir + "/*/*")
	kt.Must(t, err)
	kt.Equal(t, "what is stored", strings.Join(found, " "), "")
}

func TestEachGoldenFolderIsCopiedAndRunGoesOnFromThere(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	topic := goldenTopic(t)
	sendGolden(topic)
	sendGolden(topic)
	for name := range goldenFolders {
		for _, format := range []string{"typed", "iceberg"} {
			out := t.TempDir()
			to := []string{"--out", out, "--format", format, "--schema", "testdata/folders/schema.json"}
			p := launch(t, append([]string{"copy", filepath.Join("testdata", "folders", name)}, to...)...)
			if name == "fb93225-drop-raw" {
				p.exits(1, "orders: the source's orders/", "--drop-raw or --omit")
				wantNoFile(t, out)
				continue
			}
			p.exits(0, "orders: 10 rows in 2 segments, 4 rows with errors, 2 rows with new fields")
			launch(t, append([]string{"run", "-b", topic.Addrs, "-t", "orders", "--partitions", "all", "--exit-at-end"}, to...)...).exits(0, "orders: 10 rows")
			launch(t, "verify", out, "-b", topic.Addrs).exits(0, "ok: 20 rows")
		}
	}
}

func TestACopyThatIsKilledOrRunTwiceAtOnceStoresEachRecordOnce(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	topic := kt.Start(t).NewTopic(3)
	sendIDs(topic, 3, 0, 600)
	source, schema := archived(t, topic, t.TempDir()), schemaFile(t, "s.json", idSchema)
	for _, format := range []string{"typed", "iceberg"} {
		out := t.TempDir()
		args := []string{"copy", source, "--out", out, "--format", format, "--schema", schema, "--segment-rows"}
		killAfterASegment(t, append(args, "10")...)
		killAfterASegment(t, append(args, "20")...)
		one, other := launch(t, append(args, "20")...), launch(t, append(args, "30")...)
		one.exits(0)
		other.exits(0)
		launch(t, append(args, "10")...).exits(0, ": 0 rows in 0 segments")
		launch(t, "verify", out, "-b", topic.Addrs).exits(0, "ok: 600 rows")
	}
}

func TestCopyReadsAndWritesS3AndTakesTheChosenPartitions(t *testing.T) {
	t.Parallel()
	bucket, cluster := "s3://"+s3test.Bucket(t), kt.Start(t)
	topic, other := cluster.NewTopic(3), cluster.NewTopic(1)
	sendIDs(topic, 3, 0, 90)
	sendIDs(other, 1, 0, 1)
	archived(t, other, archived(t, topic, bucket+"/raw"))
	args := []string{"copy", bucket + "/raw", "-t", topic.Key.Topic, "--format", "typed", "--schema", schemaFile(t, "s.json", idSchema), "--out"}
	launch(t, append(args, bucket+"/raw/")...).exits(2, "--out is the source")
	p := launch(t, append(args, bucket+"/typed", "--partitions", "0,2")...).exits(0, "finished copying")
	kt.Equal(t, "the report", p.stdout.String(), topic.Key.Topic+": 60 rows in 2 segments\n")
	launch(t, "verify", bucket+"/typed", "-b", topic.Addrs, "--partitions", "0,2").exits(0, "ok: 60 rows")
}

func TestCopyLetsAPartitionOfBadRecordsWaitForTheOthersColumns(t *testing.T) {
	t.Parallel()
	const partitions = 40 // More than are copied at once.
	topic, registry := kt.StartFake(t).NewTopic(partitions), twoVersions(t).URL()
	records := []*kgo.Record{{Partition: partitions - 1, Value: []byte(withID(1, "\x02\x0a"))}, {Partition: 0, Value: []byte("bad")}}
	for partition := range int32(partitions - 2) {
		records = append(records, &kgo.Record{Partition: partition + 1})
	}
	topic.Send(records...)
	source := archived(t, topic, t.TempDir())
	for _, format := range []string{"typed", "iceberg"} {
		args := []string{"copy", source, "--format", format, "-r", registry, "--out", t.TempDir()}
		launch(t, append(args, "--partitions", "0")...).exits(1, "no value decodes", "--on-undecodable keep")
		launch(t, args...).exits(0, "40 rows in 40 segments, 1 row with an error")
	}
}

func TestASignalEndsACopyThatWaitsForItsRegistry(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	sendValues(topic, 0, withID(1, "\x02\x0a"))
	p := launch(t, "copy", archived(t, topic, t.TempDir()), "--format", "typed", "--out", t.TempDir(), "-X", "schema.registry.url=http://"+kt.DeadAddr(t).String())
	p.stderr.Await(t, "will try again")
	p.interrupt().exits(1, "run it again to copy the rest")
}

func TestCopyRefusesWhatItCannotDoBeforeItStoresAnything(t *testing.T) {
	t.Parallel()
	source, out, link := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "link")
	kt.Must(t, os.CopyFS(source, os.DirFS("testdata/folders/fb93225-parquet")))
	kt.Must(t, os.Symlink(source, link))
	schema := " --schema testdata/folders/schema.json"
	for args, want := range map[string]string{
		"--out " + out:                                   "give --format iceberg or --format typed",
		"--format parquet --out " + out:                  "use one of iceberg, typed",
		"--format typed --out " + out:                    "needs a registry",
		"--format iceberg":                               "give --out, or --catalog",
		"--format iceberg --out " + link:                 "--out is the source",
		"--format typed --out " + source + schema:        "--out is the source",
		"--format iceberg --table a=b --out " + out:      `"a" is not among the topics`,
		"--format iceberg --segment-rows 0 --out " + out: "above zero",
	} {
		launch(t, strings.Fields("copy "+source+" "+args)...).exits(2, want)
	}
	launch(t, "copy", source+"/orders", "--format", "iceberg", "--out", out).exits(1, "listing the source", "no topic's folder")

	omitted := t.TempDir()
	launch(t, strings.Fields("copy "+source+" --format typed --omit id --on-undecodable keep --out "+omitted+schema)...).exits(0)
	launch(t, "copy", omitted, "--format", "iceberg", "--out", out).exits(1, "--drop-raw or --omit")
	launch(t, "copy", "../../segment/iceberg/testdata/v1-avro", "--format", "iceberg", "--out", out).exits(1, `"orders" is an Iceberg table`)
	wantNoFile(t, out)
	launch(t, strings.Fields("copy testdata/folders/fb93225-jsonl --format typed --out "+source+schema)...).exits(1, "is in the raw format")
}

func TestCopyFailsIfARunHasPassedOverWhatTheArchiveHas(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	sendIDs(topic, 1, 0, 30)
	source := archived(t, topic, t.TempDir())
	topic.DeleteBelow(0, 15)
	for _, format := range []string{"typed", "iceberg"} {
		to := []string{"--out", t.TempDir(), "--format", format, "--schema", schemaFile(t, "s.json", idSchema)}
		launch(t, append([]string{"run", "-b", topic.Addrs, "-t", topic.Key.Topic, "--partitions", "all", "--exit-at-end", "--segment-rows", "5"}, to...)...).exits(0, "15 rows")
		launch(t, append([]string{"copy", source}, to...)...).exits(1, "passed over offsets 0 through 14 of partition 0")
	}
}

func TestATopicThatCannotBeCopiedDoesNotStopTheOthers(t *testing.T) {
	t.Parallel()
	cluster := kt.Start(t)
	holed, sound := cluster.NewTopic(2), cluster.NewTopic(1)
	sendIDs(holed, 2, 0, 60)
	sendIDs(sound, 1, 0, 30)
	source, out := archived(t, sound, archived(t, holed, t.TempDir())), t.TempDir()
	kt.Must(t, os.Remove(segmentPath(source, holed, 1, 10)))
	p := launch(t, "copy", source, "--format", "iceberg", "--out", out).exits(1, holed.Key.Topic+": the source's", "offsets 10 through 19 are missing")
	kt.Equal(t, "the report", p.stdout.String(), sound.Key.Topic+": 30 rows in 1 segment\n")
	_, err := os.Stat(filepath.Join(out, holed.Key.Topic))
	kt.Is(t, err, os.ErrNotExist)
}
