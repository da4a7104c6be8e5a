package table

import (
	"encoding/json"
	"strconv"

	"github.com/klease-io/klease/internal/iceberg/meta"
)

type sum struct{ files, rows, bytes int64 }

func sumOf(files []File) (s sum) {
	for _, f := range files {
		s = sum{s.files + 1, s.rows + f.Rows, s.bytes + f.Size}
	}
	return s
}

// summaryOf has the counts by which query engines plan. A total that the parent lacks stays unknown.
func summaryOf(parent *meta.Snapshot, e *Edit) json.RawMessage {
	var before map[string]string
	if parent != nil {
		_ = json.Unmarshal(parent.Summary, &before) // It may have none.
	}
	summary := map[string]string{"operation": "append"}
	if len(e.Remove) > 0 {
		summary["operation"] = "replace" // Readers of changes pass over it.
	}
	added, removed := sumOf(e.Add), sumOf(e.Remove)
	for key, n := range map[string]int64{
		"added-data-files": added.files, "added-records": added.rows, "added-files-size": added.bytes,
		"deleted-data-files": removed.files, "deleted-records": removed.rows, "removed-files-size": removed.bytes,
	} {
		if n > 0 {
			summary[key] = strconv.FormatInt(n, 10)
		}
	}
	for key, change := range map[string]int64{
		"total-data-files": added.files - removed.files, "total-records": added.rows - removed.rows, "total-files-size": added.bytes - removed.bytes,
		"total-delete-files": 0, "total-position-deletes": 0, "total-equality-deletes": 0,
	} {
		if n, err := strconv.ParseInt(before[key], 10, 64); err == nil || parent == nil {
			summary[key] = strconv.FormatInt(n+change, 10)
		}
	}
	text, _ := json.Marshal(summary) // It has only strings.
	return text
}
