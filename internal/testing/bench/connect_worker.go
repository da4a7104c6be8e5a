package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// installConnect needs Maven, and returns the folder of the jars. Maven does not fetch what it has already.
func installConnect(ctx context.Context) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	jars := filepath.Join(cache, "klease-test", "connect-4.1.2")
	if err := runTool(ctx, "mvn", "-B", "-q", "-f", "connect/pom.xml", "dependency:copy-dependencies", "-DoutputDirectory="+jars); err != nil {
		return "", fmt.Errorf("installing Connect: %w", err)
	}
	return jars, nil
}

// A connectWorker is Kafka Connect in standalone mode, its cheapest, with Iceberg's sink.
type connectWorker struct {
	pid     int
	addr    string
	control string // the sink's control topic
}

// workerSettings lacks the brokers, the address to listen on and the folder for offsets.
const workerSettings = `
key.converter=org.apache.kafka.connect.converters.ByteArrayConverter
header.converter=org.apache.kafka.connect.converters.ByteArrayConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
value.converter.schemas.enable=false
consumer.isolation.level=read_committed
# The sink looks at its control topic after every poll, so it does better with few large polls.
consumer.max.poll.records=5000
# This is the longest that a poll waits. With the default, an idle task would hold up a commit for a minute.
offset.flush.interval.ms=1000
# Connect then does not scan every class at its start.
plugin.discovery=service_load
`

// withConnect runs work on a new worker, whose files are in dir.
func (b *bench) withConnect(ctx context.Context, jars, dir string, work func(connectWorker) error) error {
	control, err := b.family(ctx, 1, 0, nil)
	if err != nil {
		return err
	}
	addr, err := freeAddress(ctx)
	if err != nil {
		return err
	}
	file := filepath.Join(dir, "worker.properties")
	settings := fmt.Appendf(nil, "%sbootstrap.servers=%s\nlisteners=http://%s\noffset.storage.file.filename=%s\n",
		workerSettings, strings.Join(b.brokers, ","), addr, filepath.Join(dir, "offsets"))
	if err := os.WriteFile(file, settings, 0o600); err != nil {
		return err
	}
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	cmd := exec.CommandContext(ctx, "java", append(strings.Fields(b.connectJava),
		"-Djava.io.tmpdir="+dir, "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", filepath.Join(jars, "*"),
		"org.apache.kafka.connect.cli.ConnectStandalone", file)...)
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	var waiting sync.WaitGroup
	waiting.Go(func() {
		_ = cmd.Wait() // It ends only by a kill, or by a failure that it has logged.
		kill()
	})
	defer func() { kill(); waiting.Wait() }()
	w := connectWorker{cmd.Process.Pid, addr, control.names[0]}
	for w.call(ctx, http.MethodGet, "/health", nil, nil) != nil {
		if time.Sleep(500 * time.Millisecond); ctx.Err() != nil {
			return errors.New("the worker did not come up")
		}
	}
	return work(w)
}

func (w connectWorker) call(ctx context.Context, method, path string, request, answer any) error {
	return call(ctx, method, "http://"+w.addr+path, request, answer)
}

// store has a new connector write t to a new table, with a commit at each interval. It returns the CPU that the
// worker took until the last record was committed, and the most memory that it has held since it was started.
func (w connectWorker) store(ctx context.Context, t *topic, n namespace, table string, interval time.Duration) (figures, error) {
	if err := createForConnect(ctx, n, table); err != nil {
		return nil, err
	}
	connector := "/connectors/" + n.name + "-" + table
	before := totalCPUOf(w.pid)
	err := w.call(ctx, http.MethodPut, connector+"/config", map[string]string{
		"connector.class": "org.apache.iceberg.connect.IcebergSinkConnector",
		"topics":          t.name,
		"tasks.max":       "2",

		"transforms":                  "kafka",
		"transforms.kafka.type":       "org.apache.iceberg.connect.transforms.KafkaMetadataTransform",
		"transforms.kafka.field_name": "kafka",

		"iceberg.tables":                       n.name + "." + table,
		"iceberg.catalog.type":                 "rest",
		"iceberg.catalog.uri":                  n.catalog,
		"iceberg.catalog.io-impl":              "org.apache.iceberg.aws.s3.S3FileIO",
		"iceberg.catalog.s3.endpoint":          os.Getenv("KLEASE_TEST_S3"),
		"iceberg.catalog.s3.path-style-access": "true",
		"iceberg.control.topic":                w.control,
		"iceberg.control.commit.interval-ms":   fmt.Sprint(interval.Milliseconds()),
		"iceberg.control.commit.timeout-ms":    "3000", // A task that has only just begun misses the call to commit.
	}, nil)
	// The worker is seldom asked how it is, because its answers cost it CPU.
	for rows, seldom := 0, time.Tick(30*time.Second); err == nil && rows < t.records; {
		select {
		case <-seldom:
			err = w.failure(ctx, connector)
		case <-time.After(250 * time.Millisecond):
			rows, err = n.rows(ctx, table)
		}
	}
	f := figures{cpuSeconds: (totalCPUOf(w.pid) - before).Seconds(), peakRSS: peakRSSOf(w.pid)}
	time.Sleep(time.Second) // The coordinator still has to announce the commit, and logs an error if it is stopped at that.
	return f, errors.Join(err, w.call(ctx, http.MethodDelete, connector, nil, nil))
}

// failure returns the error of a task of the connector, if one has failed.
func (w connectWorker) failure(ctx context.Context, connector string) error {
	var status struct{ Tasks []struct{ Trace string } }
	err := w.call(ctx, http.MethodGet, connector+"/status", nil, &status)
	for _, task := range status.Tasks {
		if task.Trace != "" {
			return fmt.Errorf("a task failed: %.500s", task.Trace)
		}
	}
	return err
}

// createForConnect makes the table beforehand. Left to itself, the sink would make kafka_timestamp a number, which has no days.
func createForConnect(ctx context.Context, n namespace, table string) error {
	var request map[string]json.RawMessage
	text, err := os.ReadFile("connect/table.json")
	if err := errors.Join(err, json.Unmarshal(text, &request)); err != nil {
		return err
	}
	request["name"] = fmt.Appendf(nil, "%q", table)
	return call(ctx, http.MethodPost, n.url()+"/tables", request, nil)
}

// totalCPUOf is coarser than cpuOf, but includes the threads that have ended, as a JVM's do.
func totalCPUOf(pid int) time.Duration {
	const userTimeAt, tick = 11, 10 * time.Millisecond // among the fields that follow the program's name
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, rest, _ := strings.Cut(string(stat), ") ")
	var user, system time.Duration
	if fields := strings.Fields(rest); len(fields) > userTimeAt {
		_, _ = fmt.Sscan(strings.Join(fields[userTimeAt:], " "), &user, &system)
	}
	return (user + system) * tick
}
