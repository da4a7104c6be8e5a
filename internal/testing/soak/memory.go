package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"time"

	"github.com/prometheus/procfs"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/testing/s3test"
)

const (
	recordBytes = 1024
	overheadMiB = 256 // what klease run may use beyond --memory
	archiver    = "archiver"
)

// An ingest is klease run on a backlog.
type ingest struct {
	program      string
	memory, data int // MiB
	latency      time.Duration
	rate         float64 // MiB a second, for each request
	arguments    []string
	random       int // bytes of each record
}

// cost is what one run took.
type cost struct {
	peak      float64 // resident bytes
	wall, cpu time.Duration
}

func memoryMode(flags *flag.FlagSet) func(context.Context) error {
	var in ingest
	flags.StringVar(&in.program, "klease", "klease", "the klease program; arguments after -- go to its run command")
	flags.IntVar(&in.memory, "memory", 256, "its --memory, in MiB")
	flags.IntVar(&in.data, "data", 1536, "MiB of records, which the broker keeps in memory")
	flags.IntVar(&in.random, "random", 256, "bytes of each 1 KiB record that do not compress")
	flags.DurationVar(&in.latency, "latency", 20*time.Millisecond, "the store's delay for each request")
	flags.Float64Var(&in.rate, "rate", 2, "the store's speed for each upload, in MiB a second")
	return func(ctx context.Context) error {
		if in.data < 1 || in.rate <= 0 || in.random < 0 || in.random > recordBytes {
			return fmt.Errorf("-data and -rate must be positive, and -random from 0 to %d", recordBytes)
		}
		in.arguments = flags.Args()
		few, err := in.measure(ctx, 100)
		if err != nil {
			return err
		}
		many, err := in.measure(ctx, 1000)
		if err != nil {
			return err
		}
		var v verdict
		v.atMost("peak resident MiB, 100 partitions", few.peak/mib, float64(in.memory+overheadMiB))
		v.atMost("peak resident MiB, 1,000 partitions", many.peak/mib, float64(in.memory+overheadMiB))
		// The margin is for noise, and for the requests that ten times the files take.
		v.atMost("time per record, 1,000 partitions over 100", many.wall.Seconds()/few.wall.Seconds(), 1.25)
		v.atMost("CPU per record, 1,000 partitions over 100", many.cpu.Seconds()/few.cpu.Seconds(), 1.5)
		return v.err()
	}
}

func (in ingest) records() int { return in.data * mib / recordBytes }

func (in ingest) measure(ctx context.Context, partitions int) (_ cost, err error) {
	store, err := s3test.NewSlow(ctx, in.latency, in.rate*mib)
	if err != nil {
		return cost{}, err
	}
	defer func() { err = errors.Join(err, store.Remove(context.WithoutCancel(ctx))) }()
	addrs, stop, err := cluster{brokers: 3, partitions: partitions}.start(ctx)
	if err != nil {
		return cost{}, err
	}
	defer stop()
	client, err := newProducer(addrs)
	if err != nil {
		return cost{}, err
	}
	defer client.Close()
	if err := in.fill(ctx, client, partitions); err != nil {
		return cost{}, err
	}

	cmd := exec.CommandContext(ctx, in.program, append([]string{
		"run", "-b", addrs, "-t", topic, "-G", archiver, "--out", "s3://" + store.Bucket + "/out",
		"--memory", fmt.Sprint(in.memory, "MiB"), "--exit-at-end", "--log-level", "warn",
		// Short turns keep every partition's segment open at once, as on a live topic.
		"-X", "max.partition.fetch.bytes=32768",
	}, in.arguments...)...)
	cmd.Env, cmd.Stderr = store.Environ(), os.Stderr
	c, err := watch(cmd)
	if err != nil {
		return cost{}, fmt.Errorf("klease run on %d partitions: %w", partitions, err)
	}
	perRecord := func(d time.Duration) float64 { return d.Seconds() * 1e6 / float64(in.records()) }
	fmt.Printf("%5d partitions: %d records in %v; peak %.0f MiB; %.1f µs and %.1f µs of CPU a record\n",
		partitions, in.records(), c.wall.Round(100*time.Millisecond), c.peak/mib, perRecord(c.wall), perRecord(c.cpu))
	return c, checkCommits(ctx, client, in.records())
}

// fill spreads the records evenly, compressed with the producer's default, snappy.
func (in ingest) fill(ctx context.Context, client *kgo.Client, partitions int) error {
	noise := rand.NewChaCha8([32]byte{})
	failure := kgo.AbortingFirstErrPromise(client)
	for n := range in.records() {
		value := make([]byte, recordBytes)
		_, _ = noise.Read(value[:in.random]) // It cannot fail.
		client.Produce(ctx, &kgo.Record{Partition: int32(n % partitions), Value: value}, failure.Promise())
	}
	return failure.Err()
}

// checkCommits makes sure that the figures are those of the whole job.
func checkCommits(ctx context.Context, client *kgo.Client, records int) error {
	commits, err := kadm.NewClient(client).FetchOffsets(ctx, archiver)
	var sum int64
	commits.Each(func(c kadm.OffsetResponse) { sum += c.At })
	if err == nil && sum != int64(records) {
		err = fmt.Errorf("klease run committed %d of %d records", sum, records)
	}
	return err
}

// watch runs cmd. It reads the peak resident size from /proc, since the one that wait reports
// starts at the parent's own peak.
func watch(cmd *exec.Cmd) (c cost, err error) {
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return cost{}, err
	}
	child, procErr := procfs.NewProc(cmd.Process.Pid)
	exited := make(chan error)
	go func() { exited <- cmd.Wait() }()
	for ticks := time.Tick(10 * time.Millisecond); ; {
		select {
		case <-ticks:
			if status, err := child.NewStatus(); err == nil { // It fails once the child is gone.
				c.peak = max(c.peak, float64(status.VmHWM))
			}
		case err := <-exited:
			c.wall, c.cpu = time.Since(began), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
			return c, errors.Join(err, procErr)
		}
	}
}
