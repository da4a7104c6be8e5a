//go:build !unix

package main

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"
)

func ownGroup() *syscall.SysProcAttr { return nil }

func suspend(context.Context, *os.Process, time.Duration) error {
	return errors.New("freezing a process needs SIGSTOP; run this on Linux or macOS")
}
