package metrics_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/metrics"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/pool/pooltest"
)

func TestOneTopicAndGroupOnTwoClustersHaveSeriesOfTheirOwn(t *testing.T) {
	t.Parallel()
	east, west := pooltest.New(t, pooltest.Config{}), pooltest.New(t, pooltest.Config{})
	east.Produce(0, "a", "b", "c")
	west.Produce(0, "a", "b", "c", "d", "e")
	west.FailCommits()
	e := east.Acquire()
	defer e.Release()
	reg := register(t, east.Pool) // One cluster is known by now, and the other comes later.
	respelled := west.Key
	respelled.Cluster = " PLAINTEXT://" + west.Key.Cluster
	w, err := east.Pool.Acquire(kt.Context(t), respelled, pool.Partitions(0))
	kt.Must(t, err)
	defer w.Release()

	kt.Must(t, errors.Join(kt.Read(t, e, 1)[0].Mark(), kt.Read(t, e, 1)[0].Mark(), e.Commit(t.Context()), kt.Read(t, w, 1)[0].Mark()))
	kt.Is(t, w.Commit(t.Context()), lease.ErrCommitPending)
	want := series{}
	for name, values := range map[string][2]float64{
		"lag_records{tasks,events}":                {1, 4},
		"stalled_partitions{tasks,events}":         {0, 0},
		"commits_total{ok}":                        {1, 0},
		"commits_total{failed}":                    {0, 1},
		"rebalances_total":                         {1, 0},
		"receive_delay_seconds_count{catching_up}": {2, 1},
		"oldest_pending_commit_timestamp_seconds":  {0, seconds(east.Clock.Now())},
	} {
		want[name+"@"+east.Key.Cluster], want[name+"@"+west.Key.Cluster] = values[0], values[1]
	}
	want["chosen_lag_records{tasks,0,events}@"+west.Key.Cluster] = 4
	expect(t, reg, want)
	got, stats := scrape(t, reg), east.Pool.Stats()
	for _, name := range []string{"fetches_total", "fetch_size_bytes_sum", "fetch_wait_seconds_count"} {
		kt.Equal(t, name+" is counted for the second cluster", got[name+"@"+west.Key.Cluster] > 0, true)
	}
	kt.Equal(t, "the pool's commits and failures", [2]int64{stats.Commits, stats.FailedCommits}, [2]int64{1, 1})
}

func TestCredentialsInABootstrapListReachNoErrorLogOrLabel(t *testing.T) {
	t.Parallel()
	var log kt.Log
	rig := pooltest.New(t, pooltest.Config{Pool: pool.Config{Logger: log.Logger()}})
	reg, key := register(t, rig.Pool), rig.Key
	key.Cluster = "SASL_SSL://alice:hunter2@" + key.Cluster
	_, err := rig.Pool.Acquire(t.Context(), key)
	kt.Says(t, err, "credentials")
	printed := errors.Join(err, rig.Pool.Evict(t.Context(), key), rig.Pool.Shutdown(t.Context())).Error() + log.String()
	for name := range scrape(t, reg) {
		printed += name
	}
	kt.Equal(t, "the password is in "+printed, strings.Contains(printed, "hunter2"), false)
}

func TestAWrappersOwnClusterLabelIsRefusedByName(t *testing.T) {
	t.Parallel()
	wrapped := prometheus.WrapRegistererWith(prometheus.Labels{"cluster": "east"}, register(t))
	kt.Says(t, metrics.Register(wrapped, kt.NewProcess(t).Pool), "cluster")
}
