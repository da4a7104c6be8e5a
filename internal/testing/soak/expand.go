package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// An expansion is a backlog that takes far more memory when it is unpacked than on the wire.
type expansion struct {
	name               string
	topics, partitions int
	records            int // of each topic
	codec              kgo.CompressionCodec
	record             func(n int) *kgo.Record
}

func expansions() []expansion {
	zeros, headers := make([]byte, 10_000), make([]kgo.RecordHeader, 1000)
	for i := range headers {
		headers[i] = kgo.RecordHeader{Key: "h" + strconv.Itoa(i), Value: []byte("v")}
	}
	logLine := func(n int) *kgo.Record {
		return &kgo.Record{Value: fmt.Appendf(nil, `{"ts":"2026-01-01T00:00:%02d.%03dZ","level":"info","logger":"http.server","msg":"request handled",`+
			`"method":"GET","path":"/api/v1/orders/%d","status":200,"duration_ms":%d,"user_agent":"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko)"}`,
			n/1000%60, n%1000, n%500, rand.IntN(50))}
	}
	return []expansion{
		{"zeros", 1, 8, 200_000, kgo.ZstdCompression(), func(int) *kgo.Record { return &kgo.Record{Value: zeros} }},
		{"topics", 50, 1, 60_000, kgo.ZstdCompression(), logLine},
		{"headers", 1, 8, 40_000, kgo.ZstdCompression(), func(int) *kgo.Record { return &kgo.Record{Headers: headers} }},
		{"plain", 200, 1, 15_000, kgo.NoCompression(), logLine},
	}
}

func expandMode(flags *flag.FlagSet) func(context.Context) error {
	program := flags.String("klease", "klease", "the klease program")
	only := flags.String("only", "zeros,topics,headers,plain", "the inputs to run")
	times := flags.Int("times", 1, "how many times the usual records")
	return func(ctx context.Context) error {
		var v verdict
		for _, e := range expansions() {
			if !strings.Contains(*only, e.name) {
				continue
			}
			e.records *= *times
			c, err := e.measure(ctx, *program)
			if err != nil {
				return fmt.Errorf("%s: %w", e.name, err)
			}
			fmt.Printf("%s: %d records in %v, with %v of CPU\n", e.name, e.topics*e.records, c.wall.Round(100*time.Millisecond), c.cpu.Round(100*time.Millisecond))
			v.atMost("peak resident MiB", c.peak/mib, 256+overheadMiB)
		}
		return v.err()
	}
}

func (e expansion) measure(ctx context.Context, program string) (_ cost, err error) {
	addrs, stop, err := cluster{brokers: 3, partitions: 1}.start(ctx)
	if err != nil {
		return cost{}, err
	}
	defer stop()
	out, err := os.MkdirTemp("", "klease-soak-")
	if err != nil {
		return cost{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(out)) }()
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(addrs, ",")...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(e.codec), kgo.ProducerLinger(time.Second), kgo.MaxBufferedRecords(100_000), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		return cost{}, err
	}
	defer client.Close()

	topics := make([]string, e.topics)
	for i := range topics {
		topics[i] = e.name + strconv.Itoa(i)
	}
	if _, err := kadm.NewClient(client).CreateTopics(ctx, int32(e.partitions), 1, nil, topics...); err != nil {
		return cost{}, err
	}
	failure := kgo.AbortingFirstErrPromise(client)
	for _, topic := range topics {
		for n := range e.records {
			r := e.record(n)
			r.Topic, r.Partition = topic, int32(n%e.partitions)
			client.Produce(ctx, r, failure.Promise())
		}
	}
	if err := failure.Err(); err != nil {
		return cost{}, err
	}

	cmd := exec.CommandContext(ctx, program, "run", "-b", addrs, "-t", strings.Join(topics, ","), "-G", archiver, "--out", out, "--exit-at-end", "--log-level", "warn")
	cmd.Stderr = os.Stderr
	c, err := watch(cmd)
	return c, errors.Join(err, checkCommits(ctx, client, e.topics*e.records))
}
