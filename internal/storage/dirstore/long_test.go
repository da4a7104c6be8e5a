package dirstore

import (
	"errors"
	"io/fs"
	"strings"
	"testing"

	"github.com/klease-io/klease/internal/storage/disk"
)

func TestTheLongestTopicNameFitsOnDisk(t *testing.T) {
	store, err := Open(disk.OS{}, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, size := range []int{224, 225, 249} {
		topic := strings.Repeat("a", size)
		prefix := topic + "/partition=0/" + topic + "+0+"
		first, second := prefix+"00000000000000000000.parquet", prefix+"00000000000000000010.parquet"
		if err := errors.Join(store.Create(t.Context(), first, text("x")), store.Create(t.Context(), second, text("y"))); err != nil {
			t.Fatal(err)
		}
		if err := store.Create(t.Context(), second, text("z")); !errors.Is(err, fs.ErrExist) {
			t.Fatalf("a second Create gave %v", err)
		}
		var listed []string
		for name, err := range store.List(t.Context(), prefix, first) {
			if err != nil {
				t.Fatal(err)
			}
			listed = append(listed, name)
		}
		if len(listed) != 1 || listed[0] != second || (onDisk(second) == second) != (size == 224) {
			t.Fatalf("a topic of %d bytes has %q, at %q", size, listed, onDisk(second))
		}
	}
}
