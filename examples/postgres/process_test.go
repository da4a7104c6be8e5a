//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/klease-io/klease/internal/testing/kafkatest"
)

// TestMain lets the tests start their own binary as the program.
func TestMain(m *testing.M) {
	if os.Getenv("KLEASE_TEST_RUN_MAIN") != "" {
		main()
		return
	}
	m.Run()
}

// A process is the program, which can be started again. All its runs write to one log.
type process struct {
	t         *testing.T
	args, env []string
	logName   string

	cmd      *exec.Cmd
	exited   chan struct{}
	logStart int // where this run's log begins
}

func newProcess(t *testing.T, db *pgxpool.Pool, topic *kafkatest.Topic, args ...string) *process {
	c := db.Config().ConnConfig
	p := &process{
		t: t, logName: filepath.Join(t.TempDir(), "log"),
		args: append([]string{"-brokers", topic.Key.Cluster, "-topic", topic.Key.Topic, "-group", topic.Key.Group, "-max-age", "20ms"}, args...),
		env: []string{
			"KLEASE_TEST_RUN_MAIN=1", "PGHOST=" + c.Host, fmt.Sprint("PGPORT=", c.Port),
			"PGUSER=" + c.User, "PGPASSWORD=" + c.Password, "PGDATABASE=" + c.Database,
		},
	}
	t.Cleanup(func() {
		if p.cmd != nil {
			_ = p.cmd.Process.Kill() // It may have exited.
			<-p.exited
		}
		if log := p.log(); t.Failed() {
			t.Logf("the log of %q ends:\n%s", p.args, log[max(0, len(log)-2_000):])
		}
	})
	return p
}

func (p *process) start() *process {
	log, err := os.OpenFile(p.logName, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	kafkatest.Must(p.t, err)
	self, err := os.Executable()
	kafkatest.Must(p.t, err)
	cmd, exited := exec.Command(self, p.args...), make(chan struct{})
	cmd.Env, cmd.Stdout, cmd.Stderr, p.logStart = p.env, log, log, len(p.log())
	kafkatest.Must(p.t, cmd.Start())
	p.cmd, p.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // The outcome is in ProcessState.
	}()
	kafkatest.Must(p.t, log.Close())
	return p
}

func (p *process) log() string {
	log, _ := os.ReadFile(p.logName) // There is none before the first start.
	return string(log)
}

// signal fails the test if the program has exited by itself.
func (p *process) signal(s syscall.Signal) {
	p.t.Helper()
	kafkatest.Must(p.t, p.cmd.Process.Signal(s))
}

// wait returns how the program ended, such as "exit status 0".
func (p *process) wait() string {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(kafkatest.Patience):
		p.t.Fatal("the program does not exit")
	}
	return p.cmd.ProcessState.String()
}

func (p *process) kill() {
	p.t.Helper()
	p.signal(syscall.SIGKILL)
	kafkatest.Equal(p.t, "after SIGKILL", p.wait(), "signal: killed")
}

// stop first waits until the program listens for signals.
func (p *process) stop() {
	p.t.Helper()
	kafkatest.Await(p.t, func() error {
		return kafkatest.Want("it has started", strings.Contains(p.log()[p.logStart:], "copying topic"), true)
	})
	p.signal(syscall.SIGTERM)
	kafkatest.Equal(p.t, "after SIGTERM", p.wait(), "exit status 0")
}
