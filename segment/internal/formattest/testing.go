package formattest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/segment"
)

// Encode returns the file that format writes.
func Encode(tb testing.TB, format segment.Format, info segment.Info, records []*kgo.Record) []byte {
	tb.Helper()
	var out bytes.Buffer
	if err := format.Write(tb.Context(), &out, info, Seq(records)); err != nil {
		tb.Fatal(err)
	}
	return out.Bytes()
}

// MustHold fails unless data is a segment of exactly these records.
func MustHold(tb testing.TB, format segment.Format, data []byte, want []*kgo.Record) {
	tb.Helper()
	info, got, err := ReadAll(tb.Context(), format, &File{Data: data})
	if err := cmp.Or(err, CompareInfo(info, Info(want)), Compare(got, want)); err != nil {
		tb.Fatal(err)
	}
	for _, r := range got {
		if r.Topic != Topic {
			tb.Fatalf("offset %d has topic %q", r.Offset, r.Topic)
		}
	}
}

// MustHeedCancel fails unless the records of data end with the error of a context that is cancelled after the first.
func MustHeedCancel(tb testing.TB, format segment.Format, data []byte) {
	tb.Helper()
	ctx, cancel := context.WithCancel(tb.Context())
	defer cancel()
	_, records, err := format.Read(ctx, &File{Data: data})
	if err != nil {
		tb.Fatal(err)
	}
	for _, err = range records {
		cancel()
	}
	if !errors.Is(err, context.Canceled) {
		tb.Fatalf("got %v", err)
	}
}

// Golden returns a file from testdata. Such a file stands for those that users have stored:
// nothing writes it again, and a new version of a format adds a new one.
func Golden(tb testing.TB, name string) []byte {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

// Allocated returns how many bytes f allocates. No other test may run meanwhile.
func Allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// DuckDB runs a query in a folder that holds the files, and returns its rows, with | between columns.
// It skips the test if there is no DuckDB.
func DuckDB(t *testing.T, files map[string][]byte, query string) string {
	t.Helper()
	program := os.Getenv("KLEASE_TEST_DUCKDB")
	if program == "" {
		var err error
		if program, err = exec.LookPath("duckdb"); err != nil {
			t.Skip("no duckdb in PATH, and KLEASE_TEST_DUCKDB is not set")
		}
	}
	cmd := exec.CommandContext(t.Context(), program, "-list", "-noheader", "-c", "SET autoinstall_known_extensions = false; "+query)
	cmd.Dir = t.TempDir()
	for name, data := range files {
		if err := os.WriteFile(filepath.Join(cmd.Dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", query, err, out)
	}
	return strings.TrimSpace(strings.ReplaceAll(string(out), "\r\n", "\n"))
}

// Table spells records as DuckDB prints their partition, offset, milliseconds, key, value and headers, with bytes in hex.
func Table(records []*kgo.Record) string {
	hex := func(b []byte) string {
		if b == nil {
			return "NULL"
		}
		return fmt.Sprintf("%X", b)
	}
	var rows []string
	for _, r := range records {
		var headers []string
		for _, h := range r.Headers {
			headers = append(headers, fmt.Sprintf("%X=%s", h.Key, hex(h.Value)))
		}
		millis := fmt.Sprint(r.Timestamp.UnixMilli())
		if millis == "-1" {
			millis = "NULL"
		}
		rows = append(rows, fmt.Sprintf("%d|%d|%s|%s|%s|(%s)",
			r.Partition, r.Offset, millis, hex(r.Key), hex(r.Value), strings.Join(headers, ",")))
	}
	return strings.Join(rows, "\n")
}

// Events returns n records whose values are JSON of about size bytes, with IDs, numbers and words.
func Events(n, size int) []*kgo.Record {
	random := rand.New(rand.NewPCG(1, 2))
	words := strings.Fields("view click cart checkout search login logout refund share rate mobile desktop tablet north south east west")
	word := func() string { return words[random.IntN(len(words))] }
	records := make([]*kgo.Record, n)
	for i := range records {
		user := fmt.Sprint("user-", random.IntN(1_000_000))
		value := fmt.Appendf(nil, `{"id":"%016x%016x","user":%q,"action":%q,"items":[`, random.Uint64(), random.Uint64(), user, word())
		for len(value) < size-40 {
			value = fmt.Appendf(value, `{"sku":"%08x","tag":%q,"price":%.2f},`, random.Uint32(), word(), random.Float64()*500)
		}
		records[i] = &kgo.Record{
			Topic: Topic, Partition: Partition, Offset: int64(i), Timestamp: time.UnixMilli(1_700_000_000_000 + int64(i/3)),
			Key: []byte(user), Value: append(value[:len(value)-1], "]}"...),
		}
	}
	return records
}
