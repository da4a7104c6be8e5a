package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	sockets = "connections"
	members = "members"
	ofACore = "% of a core"

	allowedRSS = 256 + 256 // MiB, with the default --memory
)

// A family is topics of one partition each, whose names begin alike.
type family struct {
	prefix  string
	names   []string
	records int
}

// family deals the records to n new topics, in runs of 100.
func (b *bench) family(ctx context.Context, n, records int, samples []kgo.Record, opts ...kgo.Opt) (*family, error) {
	f := &family{prefix: fmt.Sprintf("bench-%d-%d-", time.Now().Unix(), len(b.topics)), records: records}
	for i := range n {
		f.names = append(f.names, fmt.Sprint(f.prefix, i))
		b.topics[f.names[i]] = &topic{name: f.names[i]}
	}
	client, err := b.client(append(opts, kgo.ProducerLinger(50*time.Millisecond), kgo.UnknownTopicRetries(-1))...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	created, err := kadm.NewClient(client).CreateTopics(ctx, 1, -1, nil, f.names...)
	if err := errors.Join(err, created.Error()); err != nil {
		return nil, err
	}
	run, first := min(100, records/n), kgo.AbortingFirstErrPromise(client)
	for i := range records {
		r := samples[i%len(samples)]
		r.Topic = f.names[i/run%n]
		client.Produce(ctx, &r, first.Promise())
	}
	return f, first.Err()
}

// all stands for the family where a topic is wanted.
func (f *family) all() *topic { return &topic{name: "^" + f.prefix} }

// manyTopics shows what the thousandth topic costs `klease run`.
func (b *bench) manyTopics(ctx context.Context) error {
	records, samples := int(20*b.scale+0.5)*100_000, events(50_021, 200)
	hundred, hundredErr := b.family(ctx, 100, records, samples)
	thousand, thousandErr := b.family(ctx, 1000, records, samples)
	if err := errors.Join(hundredErr, thousandErr); err != nil {
		return err
	}
	return withCommand(ctx, func(c command) error {
		const title, few, many = "The same records in more topics", "100 topics", "1,000 topics"
		storing := func(f *family) func(context.Context) (figures, error) {
			return func(ctx context.Context) (figures, error) {
				// The files are kept, since ext4 is slow to make new ones just after thousands were deleted.
				took, err := b.store(ctx, c, f.all())
				return took, errors.Join(err, os.Rename(c.out(), fmt.Sprint(c.out(), b.groups)))
			}
		}
		r, err := b.race(ctx, title, contender{few, storing(hundred)}, contender{many, storing(thousand)})
		if err != nil {
			return err
		}
		b.report.add(title+": the CPU of 100", r.median(few, cpuSeconds), r.median(many, cpuSeconds), 1/2.5)
		b.report.add(title+": the memory allowed", allowedRSS, quantile(r[many][peakRSS], 1), 1)
		return b.quietTopics(ctx, c)
	})
}

func (b *bench) quietTopics(ctx context.Context, c command) error {
	const title, idle, alone, among = "With open segments", "1,000 topics, idle", "one busy topic alone", "one busy topic among 999 quiet ones"
	f, err := b.family(ctx, 1000, 100_000, events(50_021, 200))
	if err != nil {
		return err
	}
	producer, err := b.client(kgo.DefaultProduceTopic(f.names[0]), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	defer producer.Close()
	written := 0
	watch := func(name string, t *topic, records int, busy bool) contender {
		return contender{name, func(ctx context.Context) (figures, error) {
			return b.whileRunning(ctx, c, t, records+written, func() (err error) {
				// It is 200 requests a second, of 10 records each.
				for tick, end := time.Tick(5*time.Millisecond), time.Now().Add(10*time.Second); err == nil && (<-tick).Before(end); {
					if busy {
						err = (&topic{name: f.names[0], size: 200}).append(ctx, producer, 10, 1)
						written += 10
					}
				}
				return err
			})
		}}
	}
	r, err := b.race(ctx, title, watch(idle, f.all(), f.records, false), watch(among, f.all(), f.records, true), watch(alone, &topic{name: f.names[0]}, 100, true))
	b.report.add(title+": 10 connections", 10, quantile(r[idle][sockets], 1), 1)
	b.report.add(title+": one member", 1, quantile(r[idle][members], 1), 1)
	b.report.add(title+": 5% of a core when idle", 5, r.median(idle, ofACore), 1)
	b.report.add(title+": the CPU of a busy topic alone", r.median(alone, ofACore), r.median(among, ofACore), 1/1.5)
	return err
}

// whileRunning has a new group read the records that t has, and then measures the process for as long as work takes.
func (b *bench) whileRunning(ctx context.Context, c command, t *topic, records int, work func() error) (_ figures, err error) {
	if err := os.RemoveAll(c.out()); err != nil {
		return nil, err
	}
	group := fmt.Sprint("bench-", time.Now().UnixNano())
	r, err := startRunner(ctx, func(listen string) *exec.Cmd {
		return exec.CommandContext(ctx, c.program(), "run", "-b", strings.Join(b.brokers, ","), "-t", t.name, "-G", group, "--out", c.out(), "--listen", listen, "--log-level", "error")
	})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.cmd.Process.Signal(syscall.SIGTERM), r.cmd.Wait()) }()
	for r.scrape(ctx) != nil || r.read < float64(records) {
		if time.Sleep(time.Second); ctx.Err() != nil {
			return nil, fmt.Errorf("%.0f of %d records were read: %w", r.read, records, ctx.Err())
		}
	}
	http.DefaultClient.CloseIdleConnections()
	time.Sleep(2 * time.Second)
	pid, began := r.cmd.Process.Pid, time.Now()
	before, open := cpuOf(pid), socketsOf(pid)-1 // One is for --listen.
	if err := work(); err != nil {
		return nil, err
	}
	f := figures{ofACore: 100 * float64(cpuOf(pid)-before) / float64(time.Since(began)), sockets: float64(open)}
	client, err := b.client()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	groups, err := kadm.NewClient(client).DescribeGroups(ctx, group)
	f[members] = float64(len(groups[group].Members))
	return f, err
}

// cpuOf adds up the time that Linux has run each of a process's threads.
func cpuOf(pid int) (sum time.Duration) {
	names, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, name := range names {
		var ran time.Duration
		line, _ := os.ReadFile(name)
		_, _ = fmt.Sscan(string(line), &ran)
		sum += ran
	}
	return sum
}

func socketsOf(pid int) (n int) {
	names, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, name := range names {
		if target, _ := os.Readlink(name); strings.HasPrefix(target, "socket:") {
			n++
		}
	}
	return n
}

// largeRecords unpack to ten megabytes each, from little on the wire.
func (b *bench) largeRecords(ctx context.Context) error {
	const title, name = "120 topics of 10 MB records under zstd", "klease run"
	line := events(1, 10_000)[0].Value
	f, err := b.family(ctx, 120, 3*120, []kgo.Record{{Value: bytes.Repeat(line, 1000)}},
		kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(11<<20), kgo.MaxBufferedRecords(8))
	if err != nil {
		return err
	}
	return withCommand(ctx, func(c command) error {
		r, err := b.race(ctx, title, contender{name, func(ctx context.Context) (figures, error) { return b.store(ctx, c, f.all()) }})
		b.report.add(title+": the memory allowed", allowedRSS, quantile(r[name][peakRSS], 1), 1)
		return err
	})
}
