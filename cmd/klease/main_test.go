package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

// TestMain lets the tests run the command as a process, with its own signals and exit status.
func TestMain(m *testing.M) {
	if os.Getenv("KLEASE_TEST_BE_THE_COMMAND") != "" {
		main()
	}
	kt.WaitTogether()
	os.Exit(m.Run())
}

type process struct {
	*exec.Cmd
	t              *testing.T
	stdin          io.WriteCloser
	stdout, stderr kt.Log
}

// launch runs klease. Arguments that look like KLEASE_X=y or AWS_X=y go into its environment.
func launch(t *testing.T, args ...string) *process {
	t.Helper()
	return newProcess(t, os.Args[0], args...).start()
}

func newProcess(t *testing.T, program string, args ...string) *process {
	p := &process{t: t, Cmd: exec.CommandContext(kt.Context(t), program)}
	p.Env = append(os.Environ(), "KLEASE_TEST_BE_THE_COMMAND=1", "GORACE=atexit_sleep_ms=0")
	for _, arg := range args {
		if strings.HasPrefix(arg, "KLEASE_") || strings.HasPrefix(arg, "AWS_") {
			p.Env = append(p.Env, arg)
		} else {
			p.Args = append(p.Args, arg)
		}
	}
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	var err error
	p.stdin, err = p.StdinPipe()
	kt.Must(p.t, errors.Join(err, p.Start()))
	p.t.Cleanup(func() { _ = p.Process.Kill(); _ = p.Wait() })
	return p
}

// exits waits for the process, checks its status, and that its two outputs together have the words.
func (p *process) exits(status int, words ...string) *process {
	p.t.Helper()
	_ = p.stdin.Close()
	_ = p.Wait()
	output := p.stdout.String() + p.stderr.String()
	if got := p.ProcessState.ExitCode(); got != status {
		p.t.Fatalf("%q exited with %d, want %d:\n%s", p.Args[1:], got, status, output)
	}
	kt.Says(p.t, errors.New(output), words...)
	return p
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	kt.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// runArgs is a run that stores topic in out.
func runArgs(topic *kt.Topic, out string, more ...string) []string {
	return append([]string{"run", "-b", topic.Addrs, "-t", topic.Key.Topic, "-G", topic.Key.Group, "--out", out, "-X", "heartbeat.interval.ms=100"}, more...)
}

func TestTheDemoShowsWhatItMeasured(t *testing.T) {
	t.Parallel()
	out := launch(t, "demo").exits(0, "consumer reused, commit pending", "each of the 60000 records once").stdout.String()
	_, row, _ := strings.Cut(out, "\nduplicates")
	kt.Equal(t, "duplicates", strings.Join(strings.Fields(row)[:2], " "), "0 15000")
}

func TestTheDemoTakesAFileAndKeepsItsSegments(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	input := writeFile(t, "one\r\n\n\xff\n"+strings.Repeat("x", 2<<20)+"\nno newline")
	launch(t, "demo", "--input", input, "--out", dir).exits(0, "each of the 5 records once")
	launch(t, "verify", dir).exits(0, "ok: 5 rows")
	launch(t, "demo", "--input", input, "--out", dir).exits(1, "give another --out")
	launch(t, "demo", "--input", writeFile(t, "")).exits(1, "has no lines")
	launch(t, "demo", "--input", dir+"/missing").exits(1, "no such file")
}

func TestAWrongCallExitsWithTwoAndSaysWhy(t *testing.T) {
	t.Parallel()
	out := filepath.Join(t.TempDir(), "out")
	run := "run -b 127.0.0.1:1 -t t -G g --out " + out + " " // Each is refused before anything is dialled.
	for args, want := range map[string]string{
		"nonsense":                                  "unknown command",
		"verify":                                    "accepts 1 arg",
		"run -t t -G g --out " + out:                "give -b",
		"run -b 127.0.0.1:1 --out " + out:           "give -t",
		"run -b 127.0.0.1:1 -t t -G g":              "give --out",
		run + "--group=":                            "give -G",
		run + "-t ../up":                            "not a legal topic name",
		run + "--segment-rows -5":                   "above zero",
		run + "--segment-age 0s":                    "above zero",
		run + "--segment-bytes -1":                  "such as 128MiB",
		run + "--memory lots":                       "such as 128MiB",
		run + "--start yesterday":                   "earliest, latest",
		run + "--format csv":                        "parquet, jsonl",
		run + "--log-level loud":                    "debug",
		run + "--out s3:/bucket":                    "s3://BUCKET",
		run + "--memory 256":                        "256MiB",
		run + "--listen 9464":                       ":PORT",
		run + "--out gs://bucket":                   "not supported",
		run + "-X no.such.key=1":                    "no.such.key",
		run + "-X sasl.mechanism=GSSAPI":            "GSSAPI",
		run + "--start 2026-01-02 --end 2026-01-01": "is before --start 2026-01-02\n",
		"worker --max-consumers -1":                 "negative",
		"replay -b 127.0.0.1:1":                     "give -t",
		"replay -b 127.0.0.1:1 -t t --limit 0":      "above zero",
	} {
		p := launch(t, strings.Fields(args)...).exits(2, want, "--help")
		kt.Equal(t, "standard output", p.stdout.String(), "")
	}
	_, err := os.Stat(out)
	kt.Is(t, err, os.ErrNotExist)
}

func TestVersionHelpAndCompletion(t *testing.T) {
	t.Parallel()
	launch(t, "version").exits(0, "klease ", "go1")
	launch(t, "worker", "--help").exits(0, "Examples:", "--idle-timeout")
	launch(t, "completion", "bash").exits(0, "__start_klease")
	launch(t, "__complete", "run", "--format", "").exits(0, "jsonl")
}

// tool runs another program, and returns its output.
func tool(t *testing.T, stdin, name string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*kt.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, out)
	}
	return string(out)
}
