//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

// newPipe returns a pipe that nobody reads, and the function that fills it to the last byte.
func newPipe(t *testing.T) (_ *os.File, fill func()) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pipe")
	kt.Must(t, syscall.Mkfifo(path, 0o600))
	ours, err := syscall.Open(path, syscall.O_RDWR|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	kt.Must(t, err)
	theirs, err := os.OpenFile(path, os.O_WRONLY, 0)
	kt.Must(t, err)
	t.Cleanup(func() { _, _ = syscall.Close(ours), theirs.Close() })
	return theirs, func() {
		var err error
		for err == nil {
			_, err = syscall.Write(ours, []byte{0})
		}
		kt.Is(t, err, syscall.EAGAIN)
	}
}

func TestOutputThatNobodyReadsHoldsUpNeitherSignal(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"run", "worker"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			topic := kt.Start(t).NewTopic(1)
			topic.Produce(10, 0)
			args := runArgs(topic, t.TempDir(), "--segment-rows", "7")
			if command == "worker" {
				args = []string{"worker", "-b", topic.Addrs, "--out", t.TempDir(), "--segment-rows", "7"}
			}
			cmd := exec.CommandContext(kt.Context(t), os.Args[0], args...)
			cmd.Env = append(os.Environ(), "KLEASE_TEST_BE_THE_COMMAND=1", "GORACE=atexit_sleep_ms=0")
			cmd.Stdin = strings.NewReader(`{"id":"a","topic":"` + topic.Key.Topic + `","group":"` + topic.Key.Group + `"}`)
			pipe, fill := newPipe(t)
			cmd.Stdout, cmd.Stderr = pipe, pipe
			kt.Must(t, cmd.Start())
			topic.AwaitCommit(0, 7)
			fill()

			kt.Must(t, cmd.Process.Signal(syscall.SIGTERM))
			topic.AwaitCommit(0, 10)
			kt.Must(t, cmd.Process.Signal(syscall.SIGTERM))
			_ = cmd.Wait()
			kt.Equal(t, "the exit status", cmd.ProcessState.ExitCode(), exitFailed)
		})
	}
}
