package main

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
)

// A runner is a process that stores records, and serves metrics about it.
type runner struct {
	cmd  *exec.Cmd
	addr string
	read float64 // at the last scrape
}

func startRunner(ctx context.Context, command func(listen string) *exec.Cmd) (runner, error) {
	addr, err := freeAddress(ctx)
	if err != nil {
		return runner{}, err
	}
	r := runner{cmd: command(addr), addr: addr}
	r.cmd.Stderr = os.Stderr
	return r, r.cmd.Start()
}

func freeAddress(ctx context.Context) (string, error) {
	free, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return free.Addr().String(), free.Close()
}

var rowsRead = regexp.MustCompile(`(?m)^klease_rows_read_total (\S+)$`)

func (r *runner) scrape(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+r.addr+"/metrics", nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	page, err := io.ReadAll(resp.Body)
	m := rowsRead.FindSubmatch(page)
	if err := errors.Join(err, resp.Body.Close()); err != nil || m == nil {
		return errors.Join(errors.New("no count of the rows read"), err)
	}
	r.read, err = strconv.ParseFloat(string(m[1]), 64)
	return err
}
