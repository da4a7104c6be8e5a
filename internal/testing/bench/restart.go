package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	stock "github.com/parquet-go/parquet-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	readPerStored = "records read for each one stored"
	burst         = 16_000
)

// restarts counts what three processes read again when they, or the broker, restart.
// The figure is a count, so each contender runs once.
func (b *bench) restarts(ctx context.Context) (err error) {
	const title = "Restarts"
	fmt.Fprintln(os.Stderr, title)
	dir, err := os.MkdirTemp("", "klease-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	current := filepath.Join(dir, "klease")
	if out, err := exec.CommandContext(ctx, "go", "-C", "../../..", "build", "-o", current, "./cmd/klease").CombinedOutput(); err != nil {
		return fmt.Errorf("building the command: %w\n%s", err, out)
	}
	programs := map[string]program{"run": asRun(current), "worker": asWorker(current), "the library": asEmbedded}

	scenes := map[string]func(*fleet, context.Context) error{"rolling": (*fleet).roll}
	if b.restartBroker != "" {
		scenes["the broker"] = (*fleet).bounceBroker
	}
	r := results{}
	for _, protocol := range [][2]string{
		{"cooperative", "partition.assignment.strategy=cooperative-sticky"},
		{"eager", "partition.assignment.strategy=range"},
		{"KIP-848", "group.protocol=consumer"},
	} {
		for scene, play := range scenes {
			row := scene + ", " + protocol[0]
			for name, program := range programs {
				if !strings.Contains(name+", "+row, b.filter) {
					continue
				}
				f := &fleet{bench: b, program: program, setting: protocol[1], dir: dir}
				ratio, err := f.run(ctx, play)
				if err != nil {
					return fmt.Errorf("%s, %s: %w", name, row, err)
				}
				r.add(row, figures{name: ratio})
				b.report.add(title+", "+name+", "+row+": records stored for each one read", 1, ratio, 1/1.05)
			}
		}
	}
	r.print(title + ": " + readPerStored)
	return nil
}

// A program makes one of a fleet's processes, which serves its metrics at listen.
type program func(ctx context.Context, f *fleet, listen string) *exec.Cmd

func (f *fleet) flags(listen string) []string {
	return []string{"-b", strings.Join(f.brokers, ","), "--out", f.dir, "--listen", listen, "--log-level", "error", "-X", f.setting, "-X", "heartbeat.interval.ms=100"}
}

func asRun(path string) program {
	return func(ctx context.Context, f *fleet, listen string) *exec.Cmd {
		return exec.CommandContext(ctx, path, append([]string{"run", "-t", f.topic.name, "-G", f.topic.name}, f.flags(listen)...)...)
	}
}

func asWorker(path string) program {
	return func(ctx context.Context, f *fleet, listen string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, path, append([]string{"worker"}, f.flags(listen)...)...)
		if in, err := cmd.StdinPipe(); err == nil { // It stays open until the process has ended.
			_, cmd.Err = fmt.Fprintf(in, `{"id":"all","topic":%q,"group":%[1]q}`+"\n", f.topic.name)
		}
		return cmd
	}
}

func asEmbedded(ctx context.Context, f *fleet, listen string) *exec.Cmd {
	return exec.CommandContext(ctx, os.Args[0], "-embedded", "-brokers", strings.Join(f.brokers, ","), f.topic.name, f.dir, listen, f.setting)
}

// A fleet is three processes in one group. They cut no segment by themselves, so all that they read is open work.
type fleet struct {
	*bench
	program      program
	setting, dir string

	topic    *topic
	producer *kgo.Client
	members  [3]runner
	departed float64 // records read by processes that have ended
}

func (f *fleet) run(ctx context.Context, play func(*fleet, context.Context) error) (_ float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute) // It also kills what an error leaves running.
	defer cancel()
	if f.topic, err = f.lopsidedTopic(ctx, partitions, 0); err != nil {
		return 0, err
	}
	if f.producer, err = f.client(kgo.RecordPartitioner(kgo.ManualPartitioner())); err != nil {
		return 0, err
	}
	defer f.producer.Close()
	for i := range f.members {
		if err := f.start(ctx, i); err != nil {
			return 0, err
		}
	}
	for _, step := range []func(context.Context) error{f.feed, func(ctx context.Context) error { return play(f, ctx) }, f.feed} {
		if err := step(ctx); err != nil {
			return 0, err
		}
	}
	if err := f.stop(0, 1, 2); err != nil {
		return 0, err
	}
	stored, err := f.stored() // It falls short if one that stops makes the others drop their work.
	return f.departed / float64(stored), err
}

// roll restarts each in turn, with records coming while it is away and when it is back.
func (f *fleet) roll(ctx context.Context) error {
	for i := range f.members {
		if err := errors.Join(f.stop(i), f.feed(ctx), f.start(ctx, i), f.feed(ctx)); err != nil {
			return err
		}
	}
	return nil
}

func (f *fleet) bounceBroker(ctx context.Context) error {
	if out, err := exec.CommandContext(ctx, "sh", "-c", f.restartBroker).CombinedOutput(); err != nil {
		return fmt.Errorf("restarting the broker: %w\n%s", err, out)
	}
	return nil
}

func (f *fleet) start(ctx context.Context, i int) (err error) {
	f.members[i], err = startRunner(ctx, func(listen string) *exec.Cmd { return f.program(ctx, f, listen) })
	return err
}

// stop follows feed, so that the last scrape of each has all that it read.
func (f *fleet) stop(members ...int) (err error) {
	for _, i := range members {
		err = errors.Join(err, f.members[i].cmd.Process.Signal(syscall.SIGTERM))
	}
	for _, i := range members {
		err = errors.Join(err, f.members[i].cmd.Wait())
		f.departed += f.members[i].read
		f.members[i] = runner{}
	}
	return err
}

// feed produces a burst, and waits until the group has settled and a second has passed with nothing more read.
func (f *fleet) feed(ctx context.Context) error {
	if err := f.topic.append(ctx, f.producer, burst, partitions); err != nil {
		return err
	}
	for last, since := -1.0, time.Now(); ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		read, settled := f.departed, f.settled(ctx)
		for i := range f.members {
			if m := &f.members[i]; m.cmd != nil {
				settled = m.scrape(ctx) == nil && settled
				read += m.read
			}
		}
		if !settled || read != last || read < float64(f.topic.records) {
			last, since = read, time.Now()
		} else if time.Since(since) > time.Second {
			return nil
		}
	}
	return fmt.Errorf("waiting for the records to be read: %w", ctx.Err())
}

// settled reports whether the broker sees every running process in a stable group.
func (f *fleet) settled(ctx context.Context) bool {
	running, admin := 0, kadm.NewClient(f.producer)
	for _, m := range f.members {
		if m.cmd != nil {
			running++
		}
	}
	if strings.HasPrefix(f.setting, "group.protocol") {
		groups, _ := admin.DescribeConsumerGroups(ctx, f.topic.name) // After an error it has no such group.
		return groups[f.topic.name].State == "Stable" && len(groups[f.topic.name].Members) == running
	}
	groups, _ := admin.DescribeGroups(ctx, f.topic.name)
	return groups[f.topic.name].State == "Stable" && len(groups[f.topic.name].Members) == running
}

func (f *fleet) stored() (int, error) {
	names, err := filepath.Glob(filepath.Join(f.dir, f.topic.name, "*", "*.parquet"))
	stored := 0
	for _, name := range names {
		rows, readErr := stock.ReadFile[struct {
			Offset int64 `parquet:"kafka_offset"`
		}](name)
		stored, err = stored+len(rows), errors.Join(err, readErr)
	}
	if err == nil && (stored == 0 || stored > f.topic.records) {
		err = fmt.Errorf("%d records were stored, of %d", stored, f.topic.records)
	}
	return stored, err
}
