package parquetfile

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/klease-io/klease/internal/storage/columns"
)

func TestQuickZstdHalvesHexDigitsAndLeavesTheNextFileAlone(t *testing.T) {
	const rows, digits = 10_000, 16
	write := func(kind Compression) []byte {
		var out bytes.Buffer
		w, err := NewWriter(&out, []columns.Field{{Name: "id", Type: columns.String}}, kind)
		if err != nil {
			t.Fatal(err)
		}
		defer w.Release()
		random := rand.New(rand.NewPCG(1, 2))
		for i := 0; i < rows && err == nil; i++ {
			w.Batch().Columns[0].Text(0, fmt.Sprintf("%0*x", digits, random.Uint64()))
			err = w.EndRow(t.Context())
		}
		if err != nil || w.Close(t.Context(), "{}") != nil {
			t.Fatal("the file cannot be written", err)
		}
		return out.Bytes()
	}
	usual, quick, again := write(Zstd), write(QuickZstd), write(Zstd)
	if bytes.Equal(usual, quick) || !bytes.Equal(usual, again) || len(quick) > rows*digits*3/4 {
		t.Errorf("the files have %d, %d and %d bytes", len(usual), len(quick), len(again))
	}
}
