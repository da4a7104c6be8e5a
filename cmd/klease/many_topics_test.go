package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

// It is not parallel, since it would starve the other tests.
func TestManyTopicsAreStoredExactlyOnceThroughKills(t *testing.T) {
	const kills, each = 5, 3
	topics := kt.Sized(100, 1000)
	first, dir := kt.Start(t).NewTopic(1), t.TempDir()
	names := []string{first.Key.Topic}
	for i := 1; i < topics; i++ {
		names = append(names, fmt.Sprint(first.Key.Topic, ".", i))
	}
	created, err := first.Admin.CreateTopics(kt.Context(t), 1, -1, nil, names[1:]...)
	kt.Must(t, err)
	t.Cleanup(func() { _, _ = first.Admin.DeleteTopics(context.Background(), names[1:]...) })
	kt.Must(t, created.Error())

	// As a static member, it need not wait for the session of the one that was killed.
	args := patternArgs(first, dir, "-X", "group.instance.id=node")
	producer := first.Client(kgo.UnknownTopicRetries(-1))
	var want []string
	for round := range kills {
		var records []*kgo.Record
		for i := range topics * each {
			want = append(want, fmt.Sprint(round, "/", i))
			records = append(records, &kgo.Record{Topic: names[i%topics], Value: []byte(want[len(want)-1])})
		}
		kt.Must(t, producer.ProduceSync(kt.Context(t), records...).FirstErr())
		p := launch(t, append(args, "--segment-rows", "2", "--log-level", "debug")...)
		kt.Await(t, func() error {
			return kt.Want("enough are published", strings.Count(p.stderr.String(), "msg=published") > topics/20*round, true)
		})
		kt.Equal(t, "members", len(first.Members()), 1)
		kt.Must(t, p.Process.Kill())
		_ = p.Wait()
	}
	launch(t, append(args, "--exit-at-end")...).exits(0)

	got := strings.Fields(fields(t, "value", "cat", dir))
	slices.Sort(got)
	slices.Sort(want)
	kt.Equal(t, "rows", len(got), len(want))
	kt.Equal(t, "each value is there once", slices.Equal(got, want), true)
	launch(t, "verify", dir, "-b", first.Addrs).exits(0)
}
