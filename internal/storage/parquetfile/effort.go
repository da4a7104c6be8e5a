package parquetfile

import (
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"

	"github.com/klease-io/klease/internal/storage/columns"
)

// An effort is how hard zstd searches one chunk of a table. On IDs, hashes and amounts its usual level takes
// three times as long as its quickest, and finds next to nothing more. So each chunk tries both, once.
type effort struct {
	pages    int // that have had the encoding
	encoding format.Encoding
	quick    bool
}

const (
	sampleBytes = 32 << 10
	// worthPercent is what the usual level must save.
	worthPercent = 10
)

// choose sets the compressor's level for a chunk's next page. The trial is on the second, so that a small file pays for none.
func (e *effort) choose(z *compressor, c *columns.Column, encoding format.Encoding, values []byte) (err error) {
	if z.codec != format.Zstd || c.Field.ID == 0 {
		return nil
	}
	if encoding != e.encoding {
		*e = effort{encoding: encoding}
	}
	if e.pages++; e.pages == 2 {
		if z.quickZstd == nil {
			// Without the second option this level stores what has no repeats as it is, though hex digits would take half.
			if z.quickZstd, err = newZstd(zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithAllLitEntropyCompression(true)); err != nil {
				return err
			}
		}
		sample := values[:min(len(values), sampleBytes)]
		z.trial = z.zstd.EncodeAll(sample, z.trial[:0])
		usual := len(z.trial)
		z.trial = z.quickZstd.EncodeAll(sample, z.trial[:0])
		e.quick = 100*usual > (100-worthPercent)*len(z.trial)
	}
	z.quick = e.quick
	return nil
}
