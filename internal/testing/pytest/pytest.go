// Package pytest runs Python for a test, with the packages that internal/testing/services/requirements.txt lists.
package pytest

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Run runs the text of a script in dir, and returns what it prints. It skips the test if KLEASE_TEST_PYTHON is not set.
func Run(tb testing.TB, dir, script string, args ...string) string {
	tb.Helper()
	program := os.Getenv("KLEASE_TEST_PYTHON")
	if program == "" {
		tb.Skip("KLEASE_TEST_PYTHON is not set")
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(tb.Context(), program, append([]string{"-X", "utf8", "-"}, args...)...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, strings.NewReader(script), &stderr
	cmd.Env = append(cmd.Environ(), "PYTHONDONTWRITEBYTECODE=") // Compiling the packages anew takes seconds.
	out, err := cmd.Output()
	if err != nil {
		tb.Fatalf("python: %v\n%s%s", err, out, &stderr)
	}
	return strings.TrimSpace(strings.ReplaceAll(string(out), "\r\n", "\n"))
}
