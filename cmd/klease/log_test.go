package main

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

func TestANormalRebalanceSaysWhatHappenedAndWarnsOfNothing(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"client.id=cooperative", "partition.assignment.strategy=range", "group.protocol=consumer"} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			topic, dir := kt.Start(t).NewTopic(4), t.TempDir()
			args := runArgs(topic, dir, "-X", setting, "--listen", "127.0.0.1:0", "--segment-rows", "3")
			topic.Produce(10, 0, 1, 2, 3)
			first := launch(t, args...)
			first.awaitPage("/metrics", "klease_rows_read_total 40")
			second := launch(t, args...)
			kt.Await(t, func() error {
				topic.Produce(1, 0, 1, 2, 3)
				consumers := second.status().Consumers
				return kt.Want("the second has its share", len(consumers) == 1 && len(consumers[0].Partitions) == 2, true)
			})
			first.interrupt().exits(0, "giving partitions back to the group", "finished reading").warnsOfNothing()
			kt.Await(t, func() error { return kt.Want("partitions", len(second.status().Consumers[0].Partitions), 4) })
			second.interrupt().exits(0, "the group has assigned partitions").warnsOfNothing()
		})
	}
}

func TestOthersTextReachesNoTerminalRaw(t *testing.T) {
	t.Parallel()
	const evil = "\x1b]0;owned\a\u009b2J\u202e\r"
	harmless := func(p *process) {
		t.Helper()
		output := p.stdout.String() + p.stderr.String()
		kt.Equal(t, "what acts on a terminal", regexp.MustCompile("[\x1b\a\u009b\u202e\r]").FindString(output), "")
		kt.Says(t, errors.New(output), "owned")
	}
	topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
	field := `{"\u001b]0;owned\u0007\u009b2J\u202e\r":`
	topic.Send(&kgo.Record{Value: []byte(field + "1}"), Headers: []kgo.RecordHeader{{Key: evil, Value: []byte(evil)}}}, &kgo.Record{Value: []byte(field + `"x"}`)})
	launch(t, runArgs(topic, dir, "--exit-at-end")...).exits(0)
	p := launch(t, "cat", dir).exits(0)
	harmless(p)
	kt.Equal(t, "the header, as JSON has it", strings.Contains(fields(t, "headers", "cat", dir), `\u001b]0;owned\u0007\u009b2J\u202e\u000d`), true)
	harmless(launch(t, "schema", "-b", topic.Addrs, "-t", topic.Key.Topic).exits(0))
	harmless(launch(t, "ls", dir+"/"+evil).exits(1))

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Amz-Request-Id", "owned\u009b2J\u202e")
		http.Error(w, "<Error><Code>AccessDenied</Code><Message>owned\u009b2J\u202e</Message></Error>", http.StatusForbidden)
	}))
	defer server.Close()
	env := []string{"AWS_ENDPOINT_URL_S3=" + server.URL, "AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID=a", "AWS_SECRET_ACCESS_KEY=b"}
	for _, args := range [][]string{runArgs(topic, "s3://lake"), {"worker", "-b", topic.Addrs, "--out", "s3://lake"}, {"verify", "s3://lake"}} {
		harmless(launch(t, append(args, env...)...).exits(1))
	}
}
