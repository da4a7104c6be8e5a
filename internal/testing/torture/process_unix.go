//go:build unix

package main

import (
	"context"
	"os"
	"syscall"
	"time"
)

// ownGroup keeps Ctrl-C from a child, and has the kernel wake a frozen one if the harness dies.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// suspend gives os.ErrProcessDone for a process that has ended.
func suspend(ctx context.Context, p *os.Process, d time.Duration) error {
	if err := p.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	pause(ctx, d)
	return p.Signal(syscall.SIGCONT)
}
