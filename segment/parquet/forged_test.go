package parquet

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/klease-io/klease/segment/internal/formattest"
)

// A forgery is a file of one batch, taken apart so that it can be made to lie under good checksums.
type forgery struct {
	meta  format.FileMetaData
	pages [columnCount]storedPage
}

func takeApart(tb testing.TB, data []byte) *forgery {
	tb.Helper()
	var f forgery
	footer, err := footerBytes(&formattest.File{Data: data})
	if err == nil {
		err = thrift.Unmarshal(&thrift.CompactProtocol{}, footer, &f.meta)
	}
	for c := 0; c < columnCount && err == nil; c++ {
		f.pages[c], _, err = cutPage(data[f.chunk(c).DataPageOffset:], &columns[c])
	}
	if err != nil {
		tb.Fatal(err)
	}
	return &f
}

func (f *forgery) chunk(c int) *format.ColumnMetaData {
	return &f.meta.RowGroups[0].Columns[c].MetaData
}

func (f *forgery) setBody(c int, repetitions, definitions, values []byte) {
	p := &f.pages[c]
	p.repetitions, p.definitions, p.compressed = repetitions, definitions, new(pageEncoder).appendCompressed(nil, values)
	levels := len(repetitions) + len(definitions)
	p.Data.RepetitionBytes, p.Data.DefinitionBytes = int32(len(repetitions)), int32(len(definitions))
	p.UncompressedSize, p.CompressedSize = int32(levels+len(values)), int32(levels+len(p.compressed))
}

// layPages returns the file up to its footer, and brings meta into line.
func (f *forgery) layPages(tb testing.TB) []byte {
	tb.Helper()
	data := []byte(magic)
	for c, p := range f.pages {
		body := slices.Concat(p.repetitions, p.definitions, p.compressed)
		p.CRC = int32(crc32.ChecksumIEEE(body))
		header, err := marshalThrift(&p.pageHeader)
		if err != nil {
			tb.Fatal(err)
		}
		f.chunk(c).DataPageOffset, f.chunk(c).TotalCompressedSize = int64(len(data)), int64(len(header)+len(body))
		data = slices.Concat(data, header, body)
	}
	return data
}

func (f *forgery) footer(tb testing.TB) []byte {
	tb.Helper()
	footer, err := marshalThrift(&f.meta)
	if err != nil {
		tb.Fatal(err)
	}
	return footer
}

func (f *forgery) file(tb testing.TB) []byte {
	tb.Helper()
	return seal(f.layPages(tb), f.footer(tb))
}

func seal(pages, footer []byte) []byte {
	footer = bytes.Clone(footer)
	stampChecksum(footer)
	return slices.Concat(pages, footer, binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), []byte(magic))
}

func uvarints(numbers ...uint64) (b []byte) {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

func mustRefuseCheaply(t *testing.T, data []byte, want string) {
	t.Helper()
	var err error
	allocated := formattest.Allocated(func() { _, _, err = formattest.ReadAll(t.Context(), Format{}, &formattest.File{Data: data}) })
	if err == nil || !strings.Contains(err.Error(), want) || allocated > 8<<20 {
		t.Errorf("allocated %d bytes and gave %v, want an error with %q", allocated, err, want)
	}
}

func TestPageThatLiesIsRefusedCheaply(t *testing.T) {
	const huge = 1 << 30
	for _, c := range []struct {
		name, golden, want string
		lie                func(*forgery)
	}{
		{"stored size", "snappy", "bytes left", func(f *forgery) { f.pages[valueColumn].CompressedSize = huge }},
		{"size past the limit", "snappy", "over the limit", func(f *forgery) { f.pages[valueColumn].UncompressedSize = math.MaxInt32 }},
		{"snappy size", "snappy", "does not expand", func(f *forgery) {
			p := &f.pages[offsetColumn]
			p.compressed = uvarints(huge, 0)
			p.UncompressedSize, p.CompressedSize = huge, int32(len(p.compressed))
		}},
		{"zstd size", "zstd", "does not expand", func(f *forgery) { f.pages[offsetColumn].UncompressedSize = huge }},
		{"zstd window", "zstd", "exceed", func(f *forgery) { f.pages[offsetColumn].compressed[5] = 18 << 3 }},
		{"rows", "snappy", "values in", func(f *forgery) { f.pages[0].Data.Rows, f.pages[0].Data.Values = huge, huge }},
		{"headers", "snappy", "can hold", func(f *forgery) {
			f.setBody(headerKeyColumn, uvarints(huge<<1, 1), uvarints(huge<<1, 1), nil)
			f.pages[headerKeyColumn].Data.Values = huge
		}},
		{"run of levels", "snappy", "do not match", func(f *forgery) { f.setBody(keyColumn, nil, uvarints(huge<<1, 1), nil) }},
		{"count of deltas", "snappy", "do not match", func(f *forgery) { f.setBody(offsetColumn, nil, nil, uvarints(128, 4, huge, 0)) }},
		{"length of a value", "snappy", "do not match", func(f *forgery) {
			f.setBody(valueColumn, nil, f.pages[valueColumn].definitions, []byte{0xff, 0xff, 0xff, 0xff})
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := takeApart(t, formattest.Golden(t, "v1-"+c.golden+".parquet"))
			formattest.MustHold(t, Format{}, f.file(t), formattest.Awkward())
			c.lie(f)
			mustRefuseCheaply(t, f.file(t), c.want)
		})
	}
}

func TestFooterThatLiesIsRefusedCheaply(t *testing.T) {
	golden := formattest.Golden(t, "v1-snappy.parquet")
	lie := func(change func(*forgery)) []byte {
		f := takeApart(t, golden)
		pages := f.layPages(t)
		change(f)
		return seal(pages, f.footer(t))
	}
	mustRefuseCheaply(t, lie(func(f *forgery) { f.chunk(headerValueColumn).TotalCompressedSize = math.MaxInt64 }), "out of place")
	mustRefuseCheaply(t, lie(func(f *forgery) { f.chunk(0).DataPageOffset = -1 }), "out of place")
	mustRefuseCheaply(t, lie(func(f *forgery) { f.meta.RowGroups[0].NumRows = math.MaxInt64 }), "rows, and has 12")
	mustRefuseCheaply(t, lie(func(f *forgery) { f.meta.RowGroups[0].Columns = f.meta.RowGroups[0].Columns[:1] }), "1 columns")
	mustRefuseCheaply(t, lie(func(f *forgery) { f.meta.RowGroups = nil }), "row groups end at 4")
	mustRefuseCheaply(t, lie(func(f *forgery) { f.meta.KeyValueMetadata = nil }), "not a segment")

	mustRefuseCheaply(t, slices.Concat(golden, []byte("\xff\xff\xff\x7f"+magic)), "over the limit")
	mustRefuseCheaply(t, seal([]byte(magic), append([]byte{0x49, 0xfc}, uvarints(math.MaxInt32)...)), "a list of")
	mustRefuseCheaply(t, seal([]byte(magic), bytes.Repeat([]byte{0x1c}, 1<<20)), "too deep")
}

func TestFooterOver64KiBTakesTwoReads(t *testing.T) {
	forged := takeApart(t, formattest.Golden(t, "v1-snappy.parquet"))
	forged.meta.CreatedBy = strings.Repeat("x", firstReadBytes)
	f := &formattest.File{Data: forged.file(t)}
	if _, _, err := (Format{}).Read(t.Context(), f); err != nil || f.Reads != 2 {
		t.Fatalf("%d reads, error %v", f.Reads, err)
	}
	formattest.MustHold(t, Format{}, f.Data, formattest.Awkward())
}

// FuzzRead takes its input as a file, and then, to get past the checksums, as a footer and as one column's page.
func FuzzRead(f *testing.F) {
	golden := formattest.Golden(f, "v1-snappy.parquet")
	for _, name := range []string{"v1-snappy.parquet", "v1-zstd.parquet", "v1-empty.parquet"} {
		f.Add(formattest.Golden(f, name), uint8(0), []byte(nil), []byte(nil))
	}
	seed := takeApart(f, golden)
	f.Add(seed.footer(f), uint8(0), []byte(nil), []byte(nil))
	for c, p := range seed.pages {
		values, err := new(pageDecoder).decompress(format.Snappy, p.compressed, int(p.UncompressedSize)-len(p.repetitions)-len(p.definitions))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(values, uint8(c), p.repetitions, p.definitions)
	}

	f.Fuzz(func(t *testing.T, data []byte, column uint8, repetitions, definitions []byte) {
		forged := takeApart(t, golden)
		asFooter := seal(forged.layPages(t), data)
		forged.setBody(int(column%columnCount), repetitions, definitions, data)
		for _, file := range [][]byte{data, asFooter, forged.file(t)} {
			info, records, err := formattest.ReadAll(t.Context(), Format{}, &formattest.File{Data: file})
			if err != nil {
				continue
			}
			_, again, err := formattest.ReadAll(t.Context(), Format{}, &formattest.File{Data: formattest.Encode(t, Format{}, info, records)})
			if err == nil {
				err = formattest.Compare(again, records)
			}
			if err != nil {
				t.Fatalf("what was read does not survive writing: %v", err)
			}
		}
	})
}
