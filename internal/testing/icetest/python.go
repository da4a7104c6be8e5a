package icetest

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"
)

//go:embed witness.py
var witness string

const answerTimeout = 3 * time.Minute

type place struct {
	Location  string            `json:"location"`
	Catalog   string            `json:"catalog"`
	Namespace string            `json:"namespace"`
	Name      string            `json:"name"`
	Settings  map[string]string `json:"settings"`
}

type request struct {
	place
	Query
	Do   string   `json:"do"`
	Text string   `json:"text"`
	Args []string `json:"args"`
}

// python is one process for all of a binary's tests, because its imports take seconds. It ends when the binary does,
// since its input then closes. No goroutine looks after it, so a check for leaks finds none.
var python struct {
	sync.Mutex // held from a request to its answer
	cmd        *exec.Cmd
	requests   *json.Encoder
	answers    *json.Decoder
}

func start(program string) error {
	cmd := exec.CommandContext(context.Background(), program, "-X", "utf8", "-c", witness)
	cmd.Env = append(cmd.Environ(), "PYTHONDONTWRITEBYTECODE=", "PYTHONWARNINGS=ignore", "AWS_EC2_METADATA_DISABLED=true")
	cmd.Stderr = os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return err
	}
	python.cmd, python.requests, python.answers = cmd, json.NewEncoder(in), json.NewDecoder(out)
	return nil
}

// ask returns witness.py's answer, or the exception that it met.
func ask(tb testing.TB, r request) ([]string, error) {
	tb.Helper()
	program := os.Getenv("KLEASE_TEST_PYTHON")
	if program == "" {
		tb.Skip("KLEASE_TEST_PYTHON is not set")
	}
	python.Lock()
	defer python.Unlock()
	if python.cmd == nil {
		if err := start(program); err != nil {
			tb.Fatalf("starting Python: %v", err)
		}
	}
	cmd := python.cmd
	defer time.AfterFunc(answerTimeout, func() { _ = cmd.Process.Kill() }).Stop()
	var answer struct {
		Lines []string
		Error string
	}
	if err := errors.Join(python.requests.Encode(r), python.answers.Decode(&answer)); err != nil {
		python.cmd = nil
		_ = cmd.Process.Kill()
		return nil, fmt.Errorf("the readers' process crashed, or gave no answer in %s: %w", answerTimeout, errors.Join(err, cmd.Wait()))
	}
	if answer.Error != "" {
		return nil, errors.New(answer.Error)
	}
	return answer.Lines, nil
}
