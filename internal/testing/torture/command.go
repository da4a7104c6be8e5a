package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/worker"
)

// buildCommand builds klease, if the run needs it.
func (t *trial) buildCommand(ctx context.Context) error {
	if t.commands == 0 && t.prune == 0 && !t.table {
		return nil
	}
	root, err := moduleRoot(ctx)
	if err != nil {
		return err
	}
	if t.klease == "" {
		t.klease = filepath.Join(t.dir, "klease")
		if out, err := exec.CommandContext(ctx, "go", "-C", root, "build", "-ldflags=-s", "-o", t.klease, "./cmd/klease").CombinedOutput(); err != nil {
			return fmt.Errorf("building the command: %w\n%s", err, out)
		}
	}
	return nil
}

// environment keeps the user's own settings and credentials from the children, and leads them to the run's MinIO alone.
func (t *trial) environment() []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "AWS_") || strings.HasPrefix(v, "KLEASE_") })
	if b := t.bucket; b != nil {
		env = append(env, "AWS_ENDPOINT_URL="+b.Endpoint, "AWS_ACCESS_KEY_ID="+b.User, "AWS_SECRET_ACCESS_KEY="+b.Password, "AWS_REGION=us-east-1",
			"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE="+os.DevNull, "AWS_SHARED_CREDENTIALS_FILE="+os.DevNull)
	}
	return append(env, "GORACE=halt_on_error=1", "GOTRACEBACK=all")
}

// startCommands adds processes of `klease run` to the builders' group and folder, or of `klease worker` under a controller.
// They are killed, frozen and restarted like the workers. They have no proxy, and no store faults are injected.
func (t *trial) startCommands() error {
	for n := t.workers + 1; n <= t.workers+t.commands; n++ {
		c := &child{program: t.klease, arguments: t.arguments(n), env: t.environment(), log: t.log, spec: t.spec(n)}
		if t.controlled {
			c.desk = &desk{trial: t, worker: n}
		}
		t.children = append(t.children, c)
		if err := c.start(); err != nil {
			return err
		}
	}
	return nil
}

// foundNoBroker reports whether a command's log, from that byte on, shows that it exited for want of a broker.
// Only a command that has yet to join its group is allowed to.
func foundNoBroker(path string, from int64) bool {
	log, err := os.ReadFile(path)
	if err != nil {
		return false
	}
	said := string(log[from:])
	return !strings.Contains(said, "joining group") && !strings.Contains(said, "msg=published") && regexp.MustCompile(`(?m)^klease: .*cannot reach a broker`).MatchString(said)
}

// foundNoCatalog reports whether a command ended by saying that the catalog had been away since its start.
func foundNoCatalog(path string, from int64) bool {
	log, err := os.ReadFile(path)
	return err == nil && regexp.MustCompile(`(?m)^klease: .*reading the sink's ID: iceberg: catalog`).Match(log[from:])
}

// reviveCommands restarts the commands that exited because they found no broker, as a supervisor would.
func (t *trial) reviveCommands() (err error) {
	for _, c := range t.children[t.workers:] {
		c.mu.Lock()
		if c.life.alone.Load() {
			<-c.life.gone
			err = errors.Join(err, c.start())
		}
		c.mu.Unlock()
	}
	return err
}

func (t *trial) arguments(n int) []string {
	args := []string{"run", "-t", worker.Topic, "-G", history.Builders}
	if t.controlled {
		args = []string{"worker", "--idle-timeout", "1s"}
	}
	args = append(args, "-b", t.spec(n).Brokers, "--spill-dir", t.dir, "--segment-age", fmt.Sprint(400+100*n, "ms"), "--log-level", "debug",
		"-X", fmt.Sprint("session.timeout.ms=", worker.SessionTimeout.Milliseconds()),
		"-X", fmt.Sprint("heartbeat.interval.ms=", worker.SessionTimeout.Milliseconds()/10))
	args = append(args, map[worker.Protocol][]string{ // Cooperative is the default.
		worker.Eager:  {"-X", "partition.assignment.strategy=range"},
		worker.KIP848: {"-X", "group.protocol=consumer"},
	}[t.protocol]...)
	if t.catalog {
		args = append(args, t.catalogFlags(t.gate.URL)...)
	} else {
		args = append(args, "--out", t.archive.location())
	}
	if t.table {
		args = append(args, "--format", "iceberg")
	} else if t.typed {
		args = append(args, "--format", "typed")
	}
	if t.typed {
		args = append(args, "-r", t.registry.URL())
	}
	if t.retention {
		args = append(args, "--skip-gaps")
	}
	if t.static && !t.controlled {
		args = append(args, "-X", fmt.Sprint("group.instance.id=worker-", n))
	}
	return args
}

// observeCommits puts the builders' offsets in the history as they change, since the commands' commits pass no proxy.
func (t *trial) observeCommits(ctx context.Context) {
	last := map[int32]int64{}
	for pause(ctx, 200*time.Millisecond) {
		offsets, _ := t.committed(ctx, history.Builders, worker.Topic) // The coordinator may be away.
		for partition, at := range offsets {
			if at != last[partition] {
				last[partition] = at
				t.log.Add(history.Event{Kind: history.Observed, Group: history.Builders, Partition: partition, Next: at})
			}
		}
	}
}

// verify has the command read all that is in the store, whichever process wrote it.
func (t *trial) verify(ctx context.Context) error {
	if t.klease == "" {
		return nil
	}
	cmd := exec.CommandContext(ctx, t.klease, slices.Concat([]string{"verify"}, t.stored())...)
	cmd.Env = t.environment()
	out, err := cmd.CombinedOutput()
	if _, refused := errors.AsType[*exec.ExitError](err); refused {
		t.log.Add(history.Event{Kind: history.Broke, Text: fmt.Sprintf("klease verify: %v: %.2000s", err, out)})
		return ctx.Err()
	}
	return err
}
