// Package released builds the released klease command, so that a test can run it beside this one.
package released

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"
)

const commit = "407bae7"

var errNoHistory = errors.New("this copy of the source has no Git history with commit " + commit)

// Command returns the program's path. It skips the test in a copy of the source that lacks the release's commit.
func Command(tb testing.TB) string {
	tb.Helper()
	program, err := Build(tb.Context())
	if errors.Is(err, errNoHistory) {
		tb.Skip(err)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return program
}

// Build returns the program's path in the user's cache, and builds it the first time.
// The working directory must be within the repository.
func Build(ctx context.Context) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "klease-test", "released-"+commit)
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock")) // go test runs several packages at once
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()

	program := filepath.Join(dir, "klease")
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}
	return program, build(ctx, program)
}

func build(ctx context.Context, program string) error {
	root, err := run(ctx, "", "git", "rev-parse", "--show-toplevel")
	if err == nil {
		_, err = run(ctx, root, "git", "cat-file", "-e", commit+"^{commit}")
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errNoHistory, err)
	}
	source, err := os.MkdirTemp(filepath.Dir(program), "source")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(source) }()
	for _, step := range [][]string{
		{"git", "-C", root, "archive", "-o", filepath.Join(source, "source.tar"), commit},
		{"tar", "-xf", "source.tar"},
		{"go", "build", "-buildvcs=false", "-o", "built", "./cmd/klease"},
	} {
		if _, err := run(ctx, source, step...); err != nil {
			return err
		}
	}
	return os.Rename(filepath.Join(source, "built"), program)
}

func run(ctx context.Context, dir string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(out)), nil
}
