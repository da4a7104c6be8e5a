package lease_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	transactionalBatch = 0b01_0000
	controlBatch       = 0b10_0000
	noProducer         = -1
)

// A stagedLog is a partition's whole history, written beforehand. Brokers show more and more of it.
type stagedLog struct {
	name         string
	batches      []stagedBatch
	transactions []stagedTransaction
	committed    []stagedRecord // what a reader is to get
	end          int64

	// The mutex of stagedBrokers guards the rest, and the batches' epochs.
	shown         int // batches
	leader, epoch int32
}

type stagedBatch struct {
	last  int64
	epoch int32
	raw   []byte
}

type stagedRecord struct {
	offset int64
	value  []byte
}

type stagedTransaction struct {
	producer, first, marker int64
	aborted                 bool
}

// encode appends a batch that spans so many offsets, whichever of them still have a record.
func (g *stagedLog) encode(span int, producer int64, attributes int16, codec kgo.CompressionCodec, records []kmsg.Record) {
	batch := kmsg.RecordBatch{
		FirstOffset: g.end, Magic: 2, Attributes: attributes, LastOffsetDelta: int32(span - 1),
		ProducerID: producer, FirstSequence: -1, NumRecords: int32(len(records)),
	}
	for _, r := range records {
		bare := r.AppendTo(nil) // Its length of zero takes one byte.
		batch.Records = append(binary.AppendVarint(batch.Records, int64(len(bare)-1)), bare[1:]...)
	}
	if compressor, _ := kgo.DefaultCompressor(codec); compressor != nil && len(records) > 0 {
		packed, used := compressor.Compress(new(bytes.Buffer), batch.Records)
		batch.Records, batch.Attributes = packed, attributes|int16(used)
	}
	raw := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	g.end += int64(span)
	g.batches = append(g.batches, stagedBatch{last: g.end - 1, raw: raw})
}

// write appends a batch of one committed record.
func (g *stagedLog) write(padding int, codec kgo.CompressionCodec) {
	value := g.value(g.end, padding)
	g.committed = append(g.committed, stagedRecord{g.end, value})
	g.encode(1, noProducer, 0, codec, []kmsg.Record{{Value: value}})
}

func (g *stagedLog) value(offset int64, padding int) []byte {
	return append(fmt.Appendf(nil, "%s@%d", g.name, offset), make([]byte, padding)...)
}

// conclude appends a transaction's marker.
func (g *stagedLog) conclude(txn stagedTransaction) {
	key := []byte{0, 0, 0, 1}
	if txn.marker = g.end; txn.aborted {
		key[3] = 0
	}
	g.transactions = append(g.transactions, txn)
	g.encode(1, txn.producer, transactionalBatch|controlBatch, kgo.NoCompression(), []kmsg.Record{{Key: key, Value: make([]byte, 6)}})
}

// invent appends batches from three transactional producers and a plain one, and leaves holes as compaction does.
func (g *stagedLog) invent(random *rand.Rand, batches int) {
	open := map[int64]stagedTransaction{}
	finish := func(producer int64) {
		if txn, ok := open[producer]; ok {
			g.conclude(txn)
			delete(open, producer)
		}
	}
	for range batches {
		producer, attributes := random.Int64N(4)+noProducer, int16(0)
		txn, ongoing := open[producer]
		switch {
		case ongoing && random.IntN(3) > 0:
			finish(producer)
			continue
		case random.IntN(8) == 0: // Whole batches are gone.
			g.end += 1 + random.Int64N(9)
		}
		if producer != noProducer {
			if attributes = transactionalBatch; !ongoing {
				txn = stagedTransaction{producer: producer, first: g.end, aborted: random.IntN(2) == 0}
				open[producer] = txn
			}
		}
		var records []kmsg.Record
		span, tenthsKept := 1+random.IntN(6), oneOf(random, 10, 10, 10, 5, 0)
		for i := range span {
			if random.IntN(10) >= tenthsKept {
				continue
			}
			padding := random.IntN(300)
			if random.IntN(200) == 0 {
				padding = 400 << 10
			}
			r := stagedRecord{g.end + int64(i), g.value(g.end+int64(i), padding)}
			if records = append(records, kmsg.Record{OffsetDelta: int32(i), Value: r.value}); !txn.aborted {
				g.committed = append(g.committed, r)
			}
		}
		g.encode(span, producer, attributes, oneOf(random, kgo.NoCompression(), kgo.NoCompression(), kgo.SnappyCompression()), records)
	}
	for producer := range int64(3) {
		finish(producer)
	}
}

func oneOf[T int | int64 | bool | kgo.CompressionCodec](random *rand.Rand, choices ...T) T {
	return choices[random.IntN(len(choices))]
}

// between returns the committed records from one offset up to another.
func (g *stagedLog) between(start, next int64) []stagedRecord {
	below := func(offset int64) int {
		return sort.Search(len(g.committed), func(i int) bool { return g.committed[i].offset >= offset })
	}
	return g.committed[below(start):below(next)]
}

// show has the leader append so many batches, in its epoch.
func (g *stagedLog) show(batches int) {
	for until := min(g.shown+batches, len(g.batches)); g.shown < until; g.shown++ {
		b := &g.batches[g.shown]
		b.epoch = g.epoch
		binary.BigEndian.PutUint32(b.raw[12:], uint32(g.epoch))
	}
}

// ends returns the last stable offset and the high watermark of a replica that has so many batches.
func (g *stagedLog) ends(batches int) (stable, high int64) {
	if batches > 0 {
		high = g.batches[batches-1].last + 1
	}
	stable = high
	for _, txn := range g.transactions {
		if txn.marker >= high {
			stable = min(stable, txn.first)
		}
	}
	return stable, high
}

// epochEnd is Kafka's answer to OffsetForLeaderEpoch.
func (g *stagedLog) epochEnd(epoch int32) int64 {
	later := slices.IndexFunc(g.batches[:g.shown], func(b stagedBatch) bool { return b.epoch > epoch })
	if later < 0 {
		later = g.shown
	}
	_, high := g.ends(later)
	return high
}

// read fills in an answer under read_committed, which ends at the byte limit even within a batch.
// With wholeFirst the first batch comes whatever its size.
func (g *stagedLog) read(p *kmsg.FetchResponseTopicPartition, from int64, limit int, wholeFirst bool) {
	for _, b := range g.batches[:g.shown] {
		if b.last < from || b.last >= p.LastStableOffset {
			continue
		}
		if wholeFirst && len(p.RecordBatches) == 0 {
			limit = max(limit, len(b.raw))
		}
		p.RecordBatches = append(p.RecordBatches, b.raw[:min(len(b.raw), limit-len(p.RecordBatches))]...)
	}
	for _, txn := range g.transactions {
		if txn.aborted && txn.marker >= from && txn.first < p.LastStableOffset && len(p.RecordBatches) > 0 {
			p.AbortedTransactions = append(p.AbortedTransactions, kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: txn.producer, FirstOffset: txn.first})
		}
	}
}
