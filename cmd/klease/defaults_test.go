package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/storage/layout"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/s3test"
)

// A way is a command that stores, and a kind of store.
type way struct {
	t       *testing.T
	command string
	onS3    bool
}

func eachWay(t *testing.T, test func(*testing.T, way)) {
	t.Parallel()
	for _, command := range []string{"run", "worker"} {
		for _, store := range []string{"a folder", "S3"} {
			t.Run(command+" into "+store, func(t *testing.T) {
				t.Parallel()
				test(t, way{t, command, store == "S3"})
			})
		}
	}
}

func (w way) newOut() string {
	if w.onS3 {
		return "s3://" + s3test.Bucket(w.t) + "/lake"
	}
	return w.t.TempDir()
}

// A job is what is a flag to run, and a field of an assignment to a worker.
type job struct {
	Group      string  `json:"group,omitempty"`
	Partitions []int32 `json:"partitions,omitempty"`
	ToEnd      bool    `json:"stop_at_end"`
}

func (w way) start(topic *kt.Topic, out string, j job, flags ...string) *process {
	args := append([]string{w.command, "-b", topic.Addrs, "--out", out, "-X", "heartbeat.interval.ms=100"}, flags...)
	if w.command == "worker" {
		p := launch(w.t, args...)
		kt.Must(w.t, json.NewEncoder(p.stdin).Encode(struct {
			ID    string `json:"id"`
			Topic string `json:"topic"`
			job
		}{"a", topic.Key.Topic, j}))
		return p
	}
	args = append(args, "-t", topic.Key.Topic, fmt.Sprint("--exit-at-end=", j.ToEnd))
	if j.Group != "" {
		args = append(args, "-G", j.Group)
	}
	if j.Partitions != nil {
		args = append(args, "--partitions", strings.ReplaceAll(strings.Trim(fmt.Sprint(j.Partitions), "[]"), " ", ","))
	}
	return launch(w.t, args...)
}

// stores checks how many rows a process adds.
func (w way) stores(p *process, rows int) *process {
	w.t.Helper()
	return p.exits(0, fmt.Sprintf(map[string]string{"run": ": %d row", "worker": `"id":"a","rows":%d,`}[w.command], rows))
}

func (w way) fails(p *process, words ...string) {
	w.t.Helper()
	if w.command == "worker" {
		p.exits(0, append(words, `"error":"`)...)
	} else {
		p.exits(1, words...)
	}
}

func TestANewOutputBeginsWhereStartSaysWhateverTheGroupHasCommitted(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		for _, partitions := range [][]int32{nil, {0}} {
			topic := kt.Start(t).NewTopic(1)
			j := job{topic.Key.Group, partitions, true}
			topic.Produce(100, 0)
			w.stores(w.start(topic, w.newOut(), j), 100)
			topic.Produce(20, 0)
			w.stores(w.start(topic, w.newOut(), j), 120).warnsOfNothing()
			topic.Produce(3, 0)
			w.stores(w.start(topic, w.newOut(), j, "--start", "committed"), 3).warnsOfNothing()
			topic.Produce(2, 0)
			p := w.stores(w.start(topic, w.newOut(), j, "-F", writeFile(t, "auto.offset.reset=latest")), 2)
			first, _, _ := strings.Cut(p.stderr.String(), "\n")
			kt.Says(t, errors.New(first), "latest: the group's commit", "file:1: auto.offset.reset")
			kt.Equal(t, "the commit", topic.Committed(0), 125)
		}
	})
}

func TestASecondOutputInAGroupEndsWithAnErrorAndTheFirstIsWhole(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		topic, first, second := kt.Start(t).NewTopic(4), w.newOut(), w.newOut()
		j := job{Group: topic.Key.Group}
		p := w.start(topic, first, j, "--segment-rows", "10")
		p.stderr.Await(t, "the group has assigned partitions")
		w.fails(w.start(topic, second, j), "two outputs cannot share a group", first, second)
		topic.Produce(10, 0, 1, 2, 3)
		for partition := range int32(4) {
			topic.AwaitCommit(partition, 10)
		}
		w.stores(p.interrupt(), 40)
		launch(t, "verify", first, "-b", topic.Addrs).exits(0, "ok: 40 rows")
	})
}

func TestVerifyKnowsItsGroupByTheOutputThatTheCommitsName(t *testing.T) {
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
	topic.Produce(20, 0)
	launch(t, runArgs(topic, dir, "--exit-at-end", "--segment-rows", "10")...).exits(0)
	kt.Must(t, os.Remove(segmentPath(dir, topic, 0, 10)))
	decoy := *topic // Its commit agrees with what is left.
	decoy.Key.Group += "-decoy"
	decoy.SetCommit(0, 10)
	launch(t, "verify", dir, "-b", topic.Addrs).exits(1, `"`+topic.Key.Group+`"`)
	kt.Must(t, os.WriteFile(filepath.Join(dir, layout.OutputFile), []byte("{"), 0o600))
	launch(t, "verify", dir).exits(1, layout.OutputFile)
}

func TestAnApplicationsGroupIDIsRefusedAndItsOffsetsStay(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		topic, out := kt.Start(t).NewTopic(1), w.newOut()
		topic.Produce(100, 0)
		topic.SetCommit(0, 30)
		settings := []string{"-F", writeFile(t, "group.id="+topic.Key.Group)}
		for _, j := range []job{{ToEnd: true}, {ToEnd: true, Partitions: []int32{0}}} {
			w.fails(w.start(topic, out, j, settings...), "another program's", "-G")
			w.fails(w.start(topic, out, j, append(settings, "--start", "latest")...), "another program's", "-G")
		}
		w.stores(w.start(topic, out, job{Group: topic.Key.Group + "-own", ToEnd: true}, settings...), 100)
		w.fails(w.start(topic, out, job{ToEnd: true}, settings...), "another program's") // -G was forgotten
		kt.Equal(t, "the application's commit", topic.Committed(0), 30)
	})
}

func TestAnApplicationsGroupIDIsRefusedForAnOutputThatWasBegunWithoutIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		first  []string
		commit int64
	}{
		"by a backfill with no group":       {[]string{"--end", "2100-01-01"}, 30},
		"by a group that has an idle topic": {[]string{"--exit-at-end", "-G", "archive"}, 100},
	} {
		cluster, dir := kt.StartFake(t), t.TempDir()
		topic, idle := cluster.NewTopic(1), cluster.NewTopic(1)
		topic.Produce(100, 0)
		topic.SetCommit(0, c.commit)
		args := []string{"run", "-b", topic.Addrs, "-t", topic.Key.Topic + "," + idle.Key.Topic, "--out", dir}
		launch(t, append(args, c.first...)...).exits(0, "100 rows")
		topic.Produce(5, 0)
		launch(t, append(args, "--exit-at-end", "-F", writeFile(t, "group.id="+topic.Key.Group))...).exits(1, "another program's")
		kt.Equal(t, "the application's commit, "+name, topic.Committed(0), c.commit)
	}
}

func TestAGroupIDIsRefusedForItsMembersAndTakenIfItIsKleasesOwn(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		cluster, out := kt.Start(t), w.newOut()
		topic, other := cluster.NewTopic(1), cluster.NewTopic(1)
		topic.Produce(10, 0)
		other.Produce(1, 0)
		settings := []string{"-F", writeFile(t, "group.id="+topic.Key.Group)}
		app := topic.Client(kgo.ConsumerGroup(topic.Key.Group), kgo.ConsumeTopics(other.Key.Topic), kgo.DisableAutoCommit(), kgo.ClientID("billing"))
		kt.Must(t, app.PollFetches(kt.Context(t)).Err())
		w.fails(w.start(topic, out, job{ToEnd: true}, settings...), "billing", "-G")
		app.Close()

		w.stores(w.start(topic, out, job{ToEnd: true}, settings...), 10)
		w.stores(w.start(topic, w.newOut(), job{ToEnd: true}, settings...), 10)
		topic.SetCommit(0, 10) // It names no output, as one from an earlier klease does not.
		topic.Produce(5, 0)
		w.stores(w.start(topic, out, job{ToEnd: true}, settings...), 5)
	})
}

func TestANewOutputDoesNotBeginBesideAProgramThatReadsItsTopic(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(2)
	topic.Produce(1, 0)
	connector := topic.Client(kgo.ConsumerGroup(topic.Key.Group), kgo.ConsumeTopics(topic.Key.Topic), kgo.ClientID("connector-consumer-0"))
	kt.Must(t, connector.PollFetches(kt.Context(t)).Err())
	launch(t, runArgs(topic, t.TempDir(), "--start", "committed")...).exits(1, "connector-consumer-0", "stop that program")
}

func TestWorkersThatTakeTurnsAtAChosenPartitionNeverMoveItsCommitBack(t *testing.T) {
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
	topic.Produce(500, 0)
	a, b := launch(t, "worker", "-b", topic.Addrs, "--out", dir), launch(t, "worker", "-b", topic.Addrs, "--out", dir)
	for turn, p := range []*process{a, b, b, b, a} {
		_, err := fmt.Fprintf(p.stdin, `{"id":"%d","topic":%q,"group":%q,"partitions":[0],"max_records":100}`+"\n", turn, topic.Key.Topic, topic.Key.Group)
		kt.Must(t, err)
		p.stdout.Await(t, fmt.Sprintf(`{"id":"%d","rows":100,`, turn))
		p.stdout.Await(t, fmt.Sprintf(`"start":%d,"end":%d`, turn*100, turn*100+100))
		topic.AwaitCommit(0, int64(turn*100+100))
	}
	a.exits(0)
	b.exits(0)
	kt.Equal(t, "the commit", topic.Committed(0), 500)
}

func TestWorkThatAChainHasSkippedIsAnError(t *testing.T) {
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
	produceDated(topic, slices.Concat(slices.Repeat([]time.Duration{-3 * time.Hour}, 50), slices.Repeat([]time.Duration{-time.Hour}, 50))...)
	between := time.Now().Add(-2 * time.Hour).Format(time.RFC3339)
	launch(t, runArgs(topic, dir, "--start", between, "--exit-at-end")...).exits(0, "50 rows")
	for _, flags := range [][]string{
		{"--end", between}, {"--start", "earliest", "--end", "2100-01-01"}, {"--start", "earliest", "--exit-at-end"}, {"--start", "2001-01-01", "--exit-at-end"},
	} {
		launch(t, runArgs(topic, dir, flags...)...).exits(1, "0 to 50", "another output")
	}
	launch(t, runArgs(topic, dir, "--start", between, "--exit-at-end")...).exits(0, "0 rows")
	launch(t, runArgs(topic, dir, "--end", "2100-01-01")...).exits(0, "0 rows")
	p := launch(t, "worker", "-b", topic.Addrs, "--out", dir)
	_, err := fmt.Fprintf(p.stdin, `{"id":"a","topic":%q,"partitions":[0],"from":{"0":0},"until":{"0":50}}`+"\n", topic.Key.Topic)
	kt.Must(t, err)
	p.exits(0, `"rows":0,`, "0 to 50", "another output")
}

// produceDated appends a record to partition 0 for each time from now.
func produceDated(topic *kt.Topic, times ...time.Duration) {
	var records []*kgo.Record
	for _, d := range times {
		records = append(records, &kgo.Record{Timestamp: time.Now().Add(d)})
	}
	topic.Send(records...)
}

func TestStrayTimestampsNeitherEndABackfillNorHideRecords(t *testing.T) {
	t.Parallel()
	const before, during, after = -5 * time.Hour, -3 * time.Hour, -time.Hour
	begin, end := time.Now().Add(-4*time.Hour).Format(time.RFC3339), time.Now().Add(-2*time.Hour).Format(time.RFC3339)
	n := func(count int, d time.Duration) []time.Duration { return slices.Repeat([]time.Duration{d}, count) }
	for name, c := range map[string]struct {
		times        []time.Duration
		stored, kept int // kept are those that cat finds between the two times
	}{
		"one is late":            {slices.Concat(n(10, during), n(1, after), n(989, during), n(5, after)), 1000, 999},
		"999 in a row are late":  {slices.Concat(n(10, during), n(999, after), n(1, during), n(1000, after), n(1, during)), 1010, 11},
		"one is early, one late": {slices.Concat(n(5, before), n(3, during), n(1, before), n(1, after), n(3, during)), 8, 6},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
			produceDated(topic, c.times...)
			topic.Begin(2, 0)(false) // Its marker is dated now.
			launch(t, runArgs(topic, dir, "--start", begin, "--end", end, "--segment-rows", "300")...).exits(0, fmt.Sprintf(": %d rows", c.stored))
			lines := launch(t, "cat", dir, "--from", begin, "--until", end).exits(0).stdout.String()
			kt.Equal(t, "lines", strings.Count(lines, "\n"), c.kept)
		})
	}
}

func TestABackfillWaitsForAnOpenTransactionThatHidesItsRecords(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	produceDated(topic, slices.Repeat([]time.Duration{-3 * time.Hour}, 10)...)
	end := topic.Begin(1, 0)
	produceDated(topic, slices.Repeat([]time.Duration{-3 * time.Hour}, 990)...)
	p := launch(t, runArgs(topic, t.TempDir(), "--end", time.Now().Add(-time.Hour).Format(time.RFC3339))...)
	p.stderr.Await(t, "transaction that is still open")
	end(false)
	p.exits(0, ": 1000 rows")
}

func TestATopicThatAppearedLaterKeepsItsBeginningThroughAKill(t *testing.T) {
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
	args := patternArgs(topic, dir, "--start", time.Now().Add(time.Hour).Format(time.RFC3339), "-X", "metadata.max.age.ms=200", "-X", "session.timeout.ms=3000")
	p := launch(t, args...)
	p.awaitPage("/readyz", "ready")
	late := relative(t, topic, ".late", 1)
	p.awaitPage("/metrics", "klease_rows_read_total 1")
	kt.Must(t, p.Process.Kill())
	launch(t, append(args, "--exit-at-end")...).exits(0, late+": 1 row")
}

func TestAMissingTimestampIsNullInEveryFormat(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1, "retention.ms", "-1")
	topic.SendAt(0, -1)
	for _, format := range []string{"jsonl", "parquet"} {
		dir := t.TempDir()
		launch(t, runArgs(topic, dir, "--exit-at-end", "--format", format)...).exits(0, "1 row")
		kt.Equal(t, "by cat and ls", fields(t, "kafka_timestamp", "cat", dir)+" "+fields(t, "first_timestamp", "ls", dir, "--json"), "null null")
		launch(t, "verify", dir, "-b", topic.Addrs).exits(0, "ok: 1 row")
	}
}
