package main

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// transact writes ten batches.
func transact(t *testing.T, client *kgo.Client, value string, end kgo.TransactionEndTry) {
	must(t, client.BeginTransaction())
	for range 10 {
		must(t, client.ProduceSync(t.Context(), kgo.KeyStringRecord(value, value)).FirstErr())
	}
	must(t, client.EndTransaction(t.Context(), end))
}

func firstValue(t *testing.T, client *kgo.Client) string {
	client.AddConsumeTopics("t")
	fetches := client.PollRecords(t.Context(), 1)
	must(t, fetches.Err())
	return string(fetches.Records()[0].Value)
}

// firstCommitted returns the first value that a client with small fetches gets, after an aborted transaction of many batches.
func firstCommitted(t *testing.T, prepare func(*kfake.Cluster)) string {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))
	must(t, err)
	defer cluster.Close()
	prepare(cluster)
	client, err := newClient(cluster.ListenAddrs(), kgo.TransactionalID("p"), kgo.DefaultProduceTopic("t"), kgo.FetchMaxBytes(200), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	must(t, err)
	defer client.Close()
	transact(t, client, "aborted", kgo.TryAbort)
	transact(t, client, "committed", kgo.TryCommit)
	return firstValue(t, client)
}

func TestKfakeHidesAbortedRecordsFromSmallFetchesOnlyOnceMended(t *testing.T) {
	if got := firstCommitted(t, limitByPartition); got != "committed" {
		t.Errorf("the first record is %q", got)
	}
	if firstCommitted(t, func(*kfake.Cluster) {}) == "committed" {
		t.Error("kfake does not need limitByPartition any more; remove it")
	}
}

// Its cleaner drops the marker of a producer's first abort, and goes on listing the transaction as aborted.
func TestKfakesCleanerStillHidesCommittedRecords(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	must(t, err)
	defer cluster.Close()
	producer := func(id string) *kgo.Client {
		client, err := newClient(cluster.ListenAddrs(), kgo.TransactionalID(id), kgo.DefaultProduceTopic("t"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
		must(t, err)
		t.Cleanup(client.Close)
		return client
	}
	p, q := producer("p"), producer("q")
	_, err = kadm.NewClient(p).CreateTopic(t.Context(), 1, 1, map[string]*string{"cleanup.policy": new("compact")}, "t")
	must(t, err)
	transact(t, q, "before", kgo.TryCommit)
	transact(t, p, "aborted", kgo.TryAbort)
	transact(t, q, "between", kgo.TryCommit)
	cluster.Compact()
	transact(t, p, "hidden", kgo.TryCommit)
	transact(t, q, "after", kgo.TryCommit)
	for value := ""; value != "after"; {
		if value = firstValue(t, q); value == "hidden" {
			t.Fatal("kfake's cleaner is mended; let -compaction run on it")
		}
	}
}
