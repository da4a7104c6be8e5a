package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/cli/status"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
)

func (p *process) interrupt() *process {
	kt.Must(p.t, p.Process.Signal(os.Interrupt))
	return p
}

func (p *process) status() (s status.Page) {
	_, page := p.get("/status")
	kt.Must(p.t, json.Unmarshal([]byte(page), &s))
	return s
}

// relative creates a topic whose name is another's and a suffix, with one record in each partition.
func relative(t *testing.T, first *kt.Topic, suffix string, partitions int32) string {
	t.Helper()
	name := first.Key.Topic + suffix
	_, err := first.Admin.CreateTopic(kt.Context(t), partitions, -1, nil, name)
	kt.Must(t, err)
	t.Cleanup(func() { _, _ = first.Admin.DeleteTopic(context.Background(), name) })
	client := first.Client()
	for partition := range partitions {
		kt.Must(t, client.ProduceSync(kt.Context(t), &kgo.Record{Topic: name, Partition: partition}).FirstErr())
	}
	return name
}

func patternArgs(topic *kt.Topic, out string, more ...string) []string {
	matching := *topic
	matching.Key.Topic = "^(__){0,1}" + topic.Key.Topic
	return runArgs(&matching, out, append(more, "--listen", "127.0.0.1:0")...)
}

func TestRunReadsChosenPartitionsWithNoGroupAndFollowsAll(t *testing.T) {
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(4), t.TempDir()
	topic.Produce(10, 0, 1, 2, 3)
	args := []string{"run", "-b", topic.Addrs, "-t", topic.Key.Topic, "--out", dir}
	launch(t, append(args, "--partitions", "0-1, 3", "--exit-at-end")...).exits(0, "30 rows in 3 segments", "partitions 0-1, 3", "first_file=")
	launch(t, append(args, "--partitions", "4")...).exits(1, "partition 4")
	for _, wrong := range []string{"", "3-1", "all,1", "-1", "0-2000000000"} {
		launch(t, append(args, "--partitions", wrong)...).exits(2, "such as 0-3,7")
	}

	p := launch(t, append(args, "--partitions", "ALL", "-G", topic.Key.Group, "--segment-rows", "10", "-X", "metadata.max.age.ms=200", "--listen", "127.0.0.1:0")...)
	topic.AwaitCommit(2, 10)
	topic.Grow(5)
	producer := topic.Client() // The Topic's own may not have heard of the partition yet.
	for range 10 {
		kt.Must(t, producer.ProduceSync(kt.Context(t), &kgo.Record{Topic: topic.Key.Topic, Partition: 4}).FirstErr())
	}
	topic.AwaitCommit(4, 10)
	kt.Equal(t, "chosen, and members", fmt.Sprint(p.status().Consumers[0].Chosen, topic.Members()), "[0 1 2 3 4] []")
	p.interrupt().exits(0, "20 rows in 2 segments")
}

func TestRunEndsWhereEachPartitionsRecordsGoOnBeingLater(t *testing.T) {
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(4), t.TempDir()
	end := time.Now().Add(-time.Hour).Truncate(time.Second)
	for partition, minutes := range [][]time.Duration{{-2, -1, 0, -1, 1}, {-3, -2}, {1}} {
		for _, m := range minutes {
			topic.Send(&kgo.Record{Partition: int32(partition), Timestamp: end.Add(m * time.Minute)})
		}
	}
	topic.Begin(3, 1) // An open transaction lies past the present end.
	args := runArgs(topic, dir, "--end", end.Format(time.RFC3339))
	launch(t, append(args, "--partitions", "0")...).exits(0, "4 rows in 1 segment")
	launch(t, args...).exits(0, "2 rows in 1 segment")
	launch(t, runArgs(topic, dir, "--end", "2001-01-01")...).exits(0, "0 rows")
	kt.Equal(t, "the commits", [2]int64{topic.Committed(0), topic.Committed(1)}, [2]int64{4, 2})
	launch(t, append(args, "--start", "2100-01-01")...).exits(2, "is before --start")
	launch(t, append(args, "--partitions", "9")...).exits(1, "no partition 9")
	launch(t, runArgs(topic, dir, "--end", "noon")...).exits(2, "a time with its zone")
}

func TestRunPublishesWhatIsOpenBeforeAPartitionMoves(t *testing.T) {
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(2), t.TempDir()
	topic.Produce(10, 0, 1)
	p := launch(t, runArgs(topic, dir, "--listen", "127.0.0.1:0")...)
	p.awaitPage("/metrics", "klease_rows_read_total 20")
	kt.Equal(t, "where the next owner begins", kt.Claims(t, kt.NewProcess(t).Lease(topic.Key), 1)[0].Start(), 10)
	p.interrupt().exits(0, "20 rows in 2 segments")
	launch(t, runArgs(topic, dir, "--revoke-grace", "-1s")...).exits(2, "is negative")
}

func TestACommaPartsAListUnlessItIsInBracesOrBrackets(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(2, 0)
	name, other := topic.Key.Topic, relative(t, topic, ".s", 1)
	for _, list := range []string{"^" + name + "$,^" + other + "$", name + ",^" + other + "{1,2}$", "^" + name + "[,.]s$, " + name} {
		listed, dir := *topic, t.TempDir()
		listed.Key.Topic = list
		launch(t, runArgs(&listed, dir, "--exit-at-end")...).exits(0, name+": 2 rows", other+": 1 row")
		kt.Equal(t, "what ls finds for "+list, fields(t, "rows", "ls", dir, "--json", "-t", list), "2 1")
	}
}

func TestAnIgnoredStartIsNamed(t *testing.T) {
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
	topic.Send(&kgo.Record{Timestamp: time.Now().Add(-time.Hour)}, &kgo.Record{})
	first := launch(t, runArgs(topic, dir, "--exit-at-end", "--start", time.Now().Add(-time.Minute).Format(time.RFC3339))...).exits(0, "1 row")
	kt.Equal(t, "a warning in "+first.stderr.String(), strings.Contains(first.stderr.String(), "WARN"), false)
	launch(t, runArgs(topic, dir, "--exit-at-end", "--start", "latest")...).exits(0, "--start is ignored", topic.Key.Topic)
	launch(t, "run", "-b", topic.Addrs, "-t", topic.Key.Topic, "--out", dir, "--partitions", "0", "--exit-at-end", "--start", "latest").exits(0, "--start is ignored")
}

func TestAPatternTakesNewTopicsFromTheirBeginningAndLetsDeletedOnesGo(t *testing.T) {
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
	topic.Produce(5, 0)
	internal := *topic
	internal.Key.Topic = "__" + topic.Key.Topic
	relative(t, &internal, "", 1)
	p := launch(t, patternArgs(topic, dir, "--start", "latest", "-X", "metadata.max.age.ms=200")...)
	p.awaitPage("/readyz", "ready")
	kept, doomed := relative(t, topic, ".kept", 2), relative(t, topic, ".doomed", 1)
	p.awaitPage("/metrics", "klease_rows_read_total 3")
	_, err := topic.Admin.DeleteTopic(kt.Context(t), doomed)
	kt.Must(t, err)
	kt.Await(t, func() error { return kt.Want("consumers", len(p.status().Consumers), 2) })
	p.interrupt().exits(0, "is let go")
	kt.Equal(t, "the result", p.stdout.String(),
		topic.Key.Topic+": 0 rows in 0 segments\n"+doomed+": 1 row in 1 segment\n"+kept+": 2 rows in 2 segments\n")

	launch(t, runArgs(topic, dir, "-t", "^(")...).exits(2, "missing closing )")
	launch(t, "run", "-b", topic.Addrs, "-G", "g", "-t", "^no-such", "--out", dir, "--exit-at-end").exits(1, "no topic matches ^no-such")
}

func TestATopicThatFailsIsShownAndTriedAgainWhileTheOthersGoOn(t *testing.T) {
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
	topic.Produce(5, 0)
	bad := relative(t, topic, ".bad", 1)
	manifest := filepath.Join(dir, bad, "_klease.json")
	kt.Must(t, errors.Join(os.Mkdir(filepath.Dir(manifest), 0o700), os.WriteFile(manifest, []byte("{"), 0o600)))
	launch(t, runArgs(topic, dir, "-t", bad, "--keep-going", "--exit-at-end")...).exits(1, "5 rows in 1 segment", bad+": segment: ")

	for _, mended := range []bool{false, true} {
		p := launch(t, patternArgs(topic, dir, "--segment-rows", "1")...)
		p.awaitPage("/metrics", fmt.Sprintf("klease_topic_failing{topic=%q} 1", bad))
		p.awaitPage("/readyz", "ready")
		failing := p.status().Failing
		kt.Equal(t, fmt.Sprint("the failing topic in ", failing), len(failing) == 1 && strings.Contains(failing[0].Error, bad+"/_klease.json"), true)
		if !mended {
			p.interrupt().exits(1, "will be tried again")
			continue
		}
		kt.Must(t, os.Remove(manifest))
		p.awaitPage("/metrics", fmt.Sprintf("klease_topic_failing{topic=%q} 0", bad))
		p.interrupt().exits(0, bad+": 1 row in 1 segment")
	}
}

func TestProcessesShareSmallTopicsEvenlyAndAPlainMemberCanStillJoin(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
	for i := range 11 {
		relative(t, topic, fmt.Sprint(".", i), 1)
	}
	var all []*process
	for _, want := range []string{"[12]", "[6 6]", "[4 4 4]"} {
		all = append(all, launch(t, patternArgs(topic, dir)...))
		kt.Await(t, func() error {
			shares := make([]int, len(all))
			for i, p := range all {
				for _, c := range p.status().Consumers {
					shares[i] += len(c.Partitions)
				}
			}
			return kt.Want("the shares", fmt.Sprint(shares), want)
		})
	}
	// It has cooperative-sticky alone, as a release without the fair assignor has.
	own := topic.NewTopic(1)
	kt.Claims(t, kt.NewProcess(t).Lease(lease.Key{Topic: own.Key.Topic, Group: topic.Key.Group, Cluster: topic.Addrs}), 1)
	for _, p := range all {
		p.interrupt()
	}
	for _, p := range all {
		p.exits(0)
	}
	launch(t, "verify", dir).exits(0, "ok: 11 rows")
}

func TestTheWorkerSaysWhenKafkaIsAway(t *testing.T) {
	t.Parallel()
	cluster := kt.StartFake(t)
	topic := cluster.NewTopic(1)
	p := launch(t, "worker", "-b", topic.Addrs, "--out", t.TempDir(), "--listen", "127.0.0.1:0")
	send := func(line string) {
		_, err := fmt.Fprintln(p.stdin, line)
		kt.Must(t, err)
	}
	send(`{"id":"a1","topic":"` + topic.Key.Topic + `","partitions":[0]}`)
	p.awaitPage("/status", `"end": 0`)
	cluster.Fake.Close()
	kt.Await(t, func() error {
		send(`{"status":"a1"}`)
		return kt.Want("the status has the error", strings.Contains(p.stdout.String(), `"last_error":"`), true)
	})
	p.awaitPage("/status", `"last_error"`)
	p.interrupt().exits(0, `"ended":"stop","last_error":"`, "level=WARN")
}

func TestANewMatchIsStoredFromItsBeginningThroughAKill(t *testing.T) {
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
	args := patternArgs(topic, dir, "--start", "latest", "-X", "metadata.max.age.ms=200", "--partitions", "all")
	victim := launch(t, args...)
	victim.awaitPage("/readyz", "ready")
	late := relative(t, topic, ".late", 1)
	victim.awaitPage("/metrics", "klease_rows_read_total 1")
	kt.Must(t, victim.Process.Kill())
	launch(t, append(args, "--exit-at-end")...).exits(0, late+": 1 row in 1 segment")
}
