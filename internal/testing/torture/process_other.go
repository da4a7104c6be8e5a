//go:build !unix

package main

import (
	"context"
	"errors"
	"syscall"
	"time"
)

func ownGroup() *syscall.SysProcAttr { return nil }

func (*child) freeze(context.Context, time.Duration) error {
	return errors.New("freezing a process needs SIGSTOP; run this on Linux or macOS")
}
