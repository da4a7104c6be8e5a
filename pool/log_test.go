package pool_test

import (
	"log/slog"
	"strings"
	"testing"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/pool/pooltest"
)

func TestEveryLogLineNamesItsClusterOnce(t *testing.T) {
	t.Parallel()
	var log kt.Log
	rig := pooltest.New(t, pooltest.Config{Pool: pool.Config{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))}})
	rig.Acquire().Release()
	rig.StopBroker()
	// These come from the consumer, the member, the cluster and franz-go.
	for _, words := range []string{"the group has assigned partitions", "lost the group session", "waiting for the cluster", " kgo."} {
		log.Await(t, words)
	}
	for line := range strings.Lines(log.String()) {
		kt.Equal(t, "mentions of the cluster in "+line, strings.Count(line, " cluster="+rig.Key.Cluster), 1)
	}
}
