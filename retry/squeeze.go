package retry

import (
	"bytes"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A squeezer compresses as well as it can, whatever that costs. It is for a record that fitted its
// topic only because its producer compressed it better than the writer's usual codec does.
type squeezer struct{}

func (squeezer) Compress(dst *bytes.Buffer, src []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	// Neither encoder can fail with these options, and in memory.
	gz, _ := gzip.NewWriterLevel(dst, gzip.BestCompression)
	_, _ = gz.Write(src)
	_ = gz.Close()
	if !slices.Contains(flags, kgo.CompressDisableZstd) {
		// The window stays at 8 MiB, which every consumer takes.
		z, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression), zstd.WithEncoderConcurrency(1), zstd.WithAllLitEntropyCompression(true))
		if out := z.EncodeAll(src, nil); len(out) < dst.Len() {
			return out, kgo.CodecZstd
		}
	}
	return dst.Bytes(), kgo.CodecGzip
}
