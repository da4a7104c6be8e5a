package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

const topic = "soak"

// A cluster says what the child process serves.
type cluster struct {
	brokers, partitions int
	feed                time.Duration // between records that the child produces itself; 0 for none
}

// start runs the cluster until stop is called, or this process dies.
func (c cluster) start(ctx context.Context) (addrs string, stop func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return "", nil, err
	}
	cmd := exec.CommandContext(ctx, self, "broker",
		"-brokers", strconv.Itoa(c.brokers), "-partitions", strconv.Itoa(c.partitions), "-feed", c.feed.String())
	cmd.Stderr = os.Stderr
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return "", nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return "", nil, err
	}
	if err := cmd.Start(); err != nil {
		return "", nil, fmt.Errorf("starting the broker: %w", err)
	}
	stop = func() {
		_ = lifeline.Close()
		_ = cmd.Wait() // It has printed its own error.
	}
	if addrs, err = bufio.NewReader(out).ReadString('\n'); err != nil {
		stop()
		return "", nil, fmt.Errorf("reading the broker's address: %w", err)
	}
	return strings.TrimSpace(addrs), stop, nil
}

func brokerMode(flags *flag.FlagSet) func(context.Context) error {
	var c cluster
	flags.IntVar(&c.brokers, "brokers", 1, "brokers")
	flags.IntVar(&c.partitions, "partitions", 1, "partitions of the topic")
	flags.DurationVar(&c.feed, "feed", 0, "time between records; 0 for none")
	return func(ctx context.Context) error { return c.serve(ctx) }
}

// serve prints the addresses, and returns at the end of standard input.
func (c cluster) serve(ctx context.Context) error {
	fake, err := kfake.NewCluster(kfake.NumBrokers(c.brokers), kfake.SeedTopics(int32(c.partitions), topic))
	if err != nil {
		return err
	}
	defer fake.Close()
	addrs := strings.Join(fake.ListenAddrs(), ",")
	producer, err := newProducer(addrs)
	if err != nil {
		return err
	}
	defer producer.Close()
	fmt.Println(addrs)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	ticks := time.Tick(c.feed) // nil for 0
	for n := 0; ; n++ {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
			producer.Produce(ctx, &kgo.Record{Partition: int32(n % c.partitions), Value: make([]byte, 200)}, nil)
		}
	}
}

func newProducer(addrs string) (*kgo.Client, error) {
	return kgo.NewClient(kgo.SeedBrokers(strings.Split(addrs, ",")...),
		kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
}
