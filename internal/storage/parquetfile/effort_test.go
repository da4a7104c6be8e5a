package parquetfile

import (
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/klease-io/klease/internal/storage/columns"
)

func TestOnlyATablesColumnsThatGainLittleGetTheQuickLevel(t *testing.T) {
	w, err := NewWriter(io.Discard, []columns.Field{
		{Name: "hex", Type: columns.Bytes, ID: 1}, {Name: "checksum", Type: columns.Int64, ID: 2}, {Name: "of_a_folder", Type: columns.Bytes},
	}, Zstd)
	if err != nil {
		t.Fatal(err)
	}
	defer w.Release()
	random, c := rand.New(rand.NewPCG(1, 2)), w.Batch().Columns
	for range 20_000 {
		hex := fmt.Appendf(nil, "%x", binary.BigEndian.AppendUint64(nil, random.Uint64()))
		c[0].Bytes(0, hex)
		c[1].Int64(0, int64(random.Uint32()))
		c[2].Bytes(0, hex)
		if err := w.EndRow(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if got := fmt.Sprint(w.chunks[0].effort.quick, w.chunks[1].effort.quick, w.chunks[2].effort.quick); got != "true false false" {
		t.Errorf("the quick level is chosen for %s", got)
	}
	if quick, usual := w.chunks[0].compressed, w.chunks[2].compressed; quick == usual || quick > usual*11/10 {
		t.Errorf("the same values take %d bytes at the quick level, and %d at the usual one", quick, usual)
	}
}
