package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/klease-io/klease/internal/settings"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

func TestAWholeRunComesFromTheEnvironmentAndFlagsWin(t *testing.T) {
	t.Parallel()
	cluster, dir := kt.Start(t), t.TempDir()
	topic, other := cluster.NewTopic(1), cluster.NewTopic(1)
	topic.Produce(10, 0)
	other.Produce(3, 0)
	environ := []string{
		"KLEASE_BROKERS=" + topic.Addrs, "KLEASE_TOPIC=" + topic.Key.Topic + "," + other.Key.Topic, "KLEASE_GROUP=" + topic.Key.Group,
		"KLEASE_OUT=" + dir, "KLEASE_FORMAT=JSONL\r", "KLEASE_SEGMENT_ROWS=5", "KLEASE_EXIT_AT_END=true", "KLEASE_LOG_FORMAT=json",
		"KLEASE_SET=heartbeat.interval.ms=100\npartition.assignment.strategy=range,sticky", "KLEASE_MEMORY=", "KLEASE_VERSION=1",
	}
	p := launch(t, append(environ, "run")...).exits(0, "10 rows in 2 segments", "3 rows in 1 segment", `{"time"`)
	kt.Equal(t, "warnings in "+p.stderr.String(), strings.Contains(p.stderr.String(), "WARN"), false)
	files, _ := filepath.Glob(dir + "/*/*/*.jsonl.gz")
	kt.Equal(t, "JSON Lines files", len(files), 3)
	kt.Equal(t, "the commit", topic.Committed(0), 10)

	topic.Key.Group += "-x"
	p = launch(t, append(environ, "KLEASE_BROKERS=not a list", "KLEASE_FORMAT=csv", "run", "--format", "parquet", "-t", topic.Key.Topic, "--segment-rows", "10",
		"--out", t.TempDir(), "-X", "bootstrap.servers="+topic.Addrs, "-X", "group.id="+topic.Key.Group)...).exits(0)
	kt.Equal(t, "the result", p.stdout.String(), topic.Key.Topic+": 10 rows in 1 segment\n")
	kt.Equal(t, "the commit", topic.Committed(0), 10)
}

func TestWrongAndStrayVariablesAreNamed(t *testing.T) {
	t.Parallel()
	launch(t, "run", "KLEASE_FORMAT=csv", "KLEASE_SKIP_GAPS=maybe", "KLEASE_SEGMENT_AGE=10").
		exits(2, "KLEASE_FORMAT: use one of", "KLEASE_SKIP_GAPS: use true or false", "KLEASE_SEGMENT_AGE: ")
	log := launch(t, "version", "KLEASE_FROMAT=hunter2", "KLEASE_IDLE_TIMEOUT=1m", "KLEASE_CLIENT_ID=a", "KLEASE_PORT_9464_TCP=x").exits(0, "KLEASE_FROMAT").stderr.String()
	kt.Equal(t, "lines and values in "+log, strings.Count(log, "\n")+strings.Count(log, "hunter2"), 1)
}

func TestXAddsToItsVariableAndBeatsItKeyByKey(t *testing.T) {
	t.Parallel()
	log := launch(t, "replay", "KLEASE_SET=security.protocol=TLS\nisolation.level=some", "-X", "isolation.level=read_committed").
		exits(2, "security.protocol: must be").stderr.String()
	kt.Equal(t, "the variable beat the flag in "+log, strings.Contains(log, "isolation.level"), false)
}

func TestAWrongCallNamesTheVariableBehindItsFlag(t *testing.T) {
	t.Parallel()
	log := launch(t, "run", "KLEASE_SEGMENT_ROWS=0", "KLEASE_OUT="+t.TempDir()).exits(2, "--segment-rows comes from KLEASE_SEGMENT_ROWS").stderr.String()
	kt.Equal(t, "another variable is named in "+log, strings.Contains(log, "KLEASE_OUT"), false)
}

func TestAToolTakesOneTopicALineFromItsVariable(t *testing.T) {
	t.Parallel()
	launch(t, "ls", t.TempDir(), "KLEASE_TOPIC=orders\r\nno good").exits(2, `KLEASE_TOPIC: "no good" is not`)
}

func TestNoFlagsVariableIsAnotherClientSetting(t *testing.T) {
	root := new(app).rootCommand()
	for _, cmd := range append(root.Commands(), root) {
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			kt.Equal(t, variable(f)+" is a client setting", settings.IsVariable(variable(f)), f.Name == "brokers" || f.Name == "group")
		})
	}
}
