package jsonl_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/klease-io/klease/internal/testing/pytest"
	"github.com/klease-io/klease/segment/internal/formattest"
)

func TestTheDocsWaysReadPastASegmentWithNoRows(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for name, rows := range map[string]int{"a.jsonl.gz": 0, "b.jsonl.gz": 5} {
		records := formattest.Events(rows, 100)
		if err := os.WriteFile(filepath.Join(dir, name), formattest.Encode(t, format, formattest.Info(records), records), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	got := pytest.Run(t, dir, `
import polars, pyarrow.dataset
print(pyarrow.dataset.dataset(".", format="json", exclude_invalid_files=True).to_table()["kafka_offset"].to_pylist())
print(polars.read_ndjson("*.jsonl.gz", schema={"kafka_offset": polars.Int64})["kafka_offset"].to_list())`)
	if want := "[0, 1, 2, 3, 4]\n[0, 1, 2, 3, 4]"; got != want {
		t.Fatalf("got\n%s", got)
	}
}
