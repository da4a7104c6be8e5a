package retry_test

import (
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/retry"
)

// wideZstd has the window of Java's and librdkafka's zstd, where franz-go's is 64 KiB.
type wideZstd struct{ *zstd.Encoder }

func (z wideZstd) Compress(_ *bytes.Buffer, src []byte, _ ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	return z.EncodeAll(src, nil), kgo.CodecZstd
}

func TestARecordThatFitsOnlyAsItsProducerCompressedItGoesAllTheWayRound(t *testing.T) {
	t.Parallel()
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	kt.Must(t, err)
	digits := []byte(hex.EncodeToString(noise(80_000)))
	for name, c := range map[string]struct {
		value []byte
		codec kgo.Opt
	}{
		"zstd":           {digits, kgo.ProducerBatchCompression(kgo.ZstdCompression().WithLevel(int(zstd.SpeedBetterCompression)))},
		"gzip":           {digits, kgo.ProducerBatchCompression(kgo.GzipCompression().WithLevel(gzip.BestCompression))},
		"a wide window":  {bytes.Repeat(noise(90_000), 4), kgo.WithCompressor(wideZstd{encoder})},
		"lz4, for zeros": {make([]byte, 5<<20), kgo.ProducerBatchCompression(kgo.Lz4Compression())},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSource(t, 1, "max.message.bytes", "100000")
			producer := s.Client(c.codec, kgo.ProducerBatchMaxBytes(8<<20))
			kt.Must(t, producer.ProduceSync(kt.Context(t), &kgo.Record{Topic: s.Key.Topic, Value: c.value}).FirstErr())
			m := s.run(retry.Config{Attempts: 1, Delays: []time.Duration{0}}, failing(string(c.value)))
			kt.Await(t, func() error {
				kt.Equal(t, "the partition waits", strings.Contains(m.logged(), "the partition waits"), false)
				return kt.Want("calls", len(m.callsFor("")), 2)
			})
			kt.Equal(t, "the dead letter is the record", bytes.Equal(s.read(s.name("dlt"), 1)[0].Value, c.value), true)
			kt.Equal(t, "replayed", s.replay(retry.ReplayConfig{Topic: s.name("dlt")}).Replayed, 1)
			s.read(s.name("dlt"), 2)
		})
	}
}

func TestACreatedTopicIsNotRecompressedWhereTheSourceDepartsFromTheBrokersCodec(t *testing.T) {
	s := newSource(t, 1, "compression.type", "zstd")
	s.Produce(1, 0)
	s.run(retry.Config{}, reject)
	s.read(s.name("dlt"), 1)
	all, err := s.Admin.DescribeTopicConfigs(kt.Context(t), s.name("dlt"))
	kt.Must(t, err)
	for _, c := range all[0].Configs {
		if c.Key == "compression.type" {
			kt.Equal(t, "the codec, and where it is set", c.MaybeValue()+" "+c.Source.String(), "producer DYNAMIC_TOPIC_CONFIG")
			return
		}
	}
	t.Fatal("the topic has no compression.type")
}
