//go:build unix

package main

import (
	"context"
	"syscall"
	"time"
)

// ownGroup keeps Ctrl-C from a child, and has the kernel wake a frozen one if the harness dies.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func (c *child) freeze(ctx context.Context, d time.Duration) error {
	c.signal(syscall.SIGSTOP)
	pause(ctx, d)
	c.signal(syscall.SIGCONT)
	c.woke = time.Now()
	return nil
}
