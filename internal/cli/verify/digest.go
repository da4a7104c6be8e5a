package verify

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"hash/maphash"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/iceberg/rows"
	"github.com/klease-io/klease/internal/iceberg/scan"
)

// A ledger compares a partition's rows with its records, though the rows come in any order and neither fit in memory.
// It adds the hash of each row to the sum of its block of offsets, and takes that of each record away. What is the same cancels out.
type ledger struct {
	sums map[int64]sum

	// These say how much of each record its row has, so that the record is hashed alike.
	keyOmitted, valueOmitted, valueDropped set
}

// A sum has the hashes twice. In the second each is multiplied by its place in the block, which gives away the place of a single difference.
type sum struct{ plain, weighted uint64 }

// A digest is what a ledger needs of a row.
type digest struct {
	hash                                   uint64
	keyOmitted, valueOmitted, valueDropped bool
}

func (l *ledger) addRow(offset int64, d digest) {
	if d.keyOmitted {
		l.keyOmitted.add(offset)
	}
	if d.valueOmitted {
		l.valueOmitted.add(offset)
	}
	if d.valueDropped {
		l.valueDropped.add(offset)
	}
	l.post(offset, d.hash)
}

func (l *ledger) takeRow(offset int64, d digest) { l.post(offset, -d.hash) }

func (l *ledger) takeRecord(h *hasher, r *kgo.Record) {
	row := scan.Row{Offset: scan.Number{N: r.Offset}, Key: r.Key, Value: r.Value, Headers: r.Headers}
	row.Micros.N, row.Micros.Valid = rows.Micros(r.Timestamp)
	if r.Key != nil && l.keyOmitted.has(r.Offset) {
		row.Key, row.KeyOmitted = nil, true
	}
	switch {
	case r.Value == nil:
	case l.valueOmitted.has(r.Offset):
		row.Value, row.ValueOmitted = nil, true
	case l.valueDropped.has(r.Offset):
		row.Value, row.CRC32 = nil, scan.Number{N: int64(crc32.ChecksumIEEE(r.Value)), Valid: true}
	}
	l.takeRow(r.Offset, h.digest(&row))
}

func (l *ledger) post(offset int64, hash uint64) {
	if l.sums == nil {
		l.sums = map[int64]sum{}
	}
	s := l.sums[offset>>blockBits]
	l.sums[offset>>blockBits] = sum{s.plain + hash, s.weighted + hash*uint64(offset&(blockSize-1))}
}

// difference says where the first one is, or returns "". No offset is at or past end.
func (l *ledger) difference(end int64) string {
	for _, n := range slices.Sorted(maps.Keys(l.sums)) {
		s, start := l.sums[n], n<<blockBits
		if s == (sum{}) {
			continue
		}
		for place := range int64(blockSize) {
			if s.plain*uint64(place) == s.weighted {
				return fmt.Sprint("at offset ", start+place)
			}
		}
		return fmt.Sprintf("at several offsets from %d through %d", start, min(start+blockSize, end)-1)
	}
	return ""
}

// A hasher is for one goroutine. Those with the same seed agree.
type hasher struct {
	seed maphash.Seed
	text []byte
}

func (h *hasher) digest(row *scan.Row) digest {
	d := digest{keyOmitted: row.KeyOmitted, valueOmitted: row.ValueOmitted, valueDropped: row.Value == nil && row.CRC32.Valid}
	h.text = h.text[:0]
	h.number(row.Offset.N, true)
	h.number(row.Micros.N, row.Micros.Valid)
	h.number(row.CRC32.N, d.valueDropped)
	h.number(0, row.KeyOmitted)
	h.number(0, row.ValueOmitted)
	h.bytes(row.Key)
	h.bytes(row.Value)
	for _, header := range row.Headers {
		h.number(int64(maphash.String(h.seed, header.Key)), true)
		h.bytes(header.Value)
	}
	d.hash = maphash.Bytes(h.seed, h.text)
	return d
}

func (h *hasher) bytes(b []byte) { h.number(int64(maphash.Bytes(h.seed, b)), b != nil) }

func (h *hasher) number(n int64, valid bool) {
	if valid {
		h.text = binary.LittleEndian.AppendUint64(append(h.text, 1), uint64(n))
	} else {
		h.text = append(h.text, 0)
	}
}
