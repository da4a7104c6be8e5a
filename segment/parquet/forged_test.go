package parquet_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/klease-io/klease/segment/internal/formattest"
	"github.com/klease-io/klease/segment/parquet"
)

const magic = "PAR1"

const (
	partitionColumn = iota
	offsetColumn
	_
	keyColumn
	valueColumn
	headerKeyColumn
	headerValueColumn
	columnCount
)

// forms are how the golden files' names start: those with version 2 pages and deltas, and those with plain version 1 pages.
var forms = []string{"v1-", "v1-plain-"}

// A forgery is a file of one batch, taken apart so that a test can change it and give it valid checksums again.
type forgery struct {
	meta  format.FileMetaData
	pages [columnCount]page
}

type page struct {
	format.PageHeader
	body []byte
}

func takeApart(tb testing.TB, data []byte) *forgery {
	tb.Helper()
	var f forgery
	var protocol thrift.CompactProtocol
	end := len(data) - 8
	err := thrift.Unmarshal(&protocol, data[end-int(binary.LittleEndian.Uint32(data[end:])):end], &f.meta)
	for c := 0; c < columnCount && err == nil; c++ {
		chunk, p := data[f.chunk(c).DataPageOffset:], &f.pages[c]
		r := protocol.NewReaderFromBytes(chunk)
		err = thrift.NewDecoder(r).Decode(&p.PageHeader)
		p.body = bytes.Clone(chunk[r.BytesRead():][:p.CompressedPageSize])
	}
	if err != nil {
		tb.Fatal(err)
	}
	return &f
}

func (f *forgery) chunk(c int) *format.ColumnMetaData {
	return &f.meta.RowGroups[0].Columns[c].MetaData
}

func (p *page) setCount(values int32) {
	p.DataPageHeader.V.NumValues, p.DataPageHeaderV2.V.NumValues = values, values
}

// parts is the inverse of setParts.
func (p *page) parts(tb testing.TB, c int) (repetitions, definitions, values []byte) {
	tb.Helper()
	h := p.DataPageHeaderV2.V
	repetitions, definitions = p.body[:h.RepetitionLevelsByteLength], p.body[h.RepetitionLevelsByteLength:][:h.DefinitionLevelsByteLength]
	values, err := s2.Decode(nil, p.body[len(repetitions)+len(definitions):])
	if err != nil {
		tb.Fatal(err)
	}
	cut := func() []byte {
		levels := values[4:][:binary.LittleEndian.Uint32(values)]
		values = values[4+len(levels):]
		return levels
	}
	if p.Type == format.DataPage && c >= headerKeyColumn {
		repetitions = cut()
	}
	if p.Type == format.DataPage && c > offsetColumn {
		definitions = cut()
	}
	return repetitions, definitions, values
}

func (p *page) setParts(repetitions, definitions, values []byte) {
	if p.Type == format.DataPage {
		for _, levels := range [][]byte{definitions, repetitions} {
			if len(levels) > 0 {
				values = slices.Concat(binary.LittleEndian.AppendUint32(nil, uint32(len(levels))), levels, values)
			}
		}
		repetitions, definitions = nil, nil
	}
	p.body = slices.Concat(repetitions, definitions, s2.EncodeSnappy(nil, values))
	h := &p.DataPageHeaderV2.V
	h.RepetitionLevelsByteLength, h.DefinitionLevelsByteLength = int32(len(repetitions)), int32(len(definitions))
	p.UncompressedPageSize, p.CompressedPageSize = int32(len(repetitions)+len(definitions)+len(values)), int32(len(p.body))
}

// layPages returns the file up to its footer, and brings meta into line.
func (f *forgery) layPages(tb testing.TB) []byte {
	tb.Helper()
	data := []byte(magic)
	for c, p := range f.pages {
		p.CRC = int32(crc32.ChecksumIEEE(p.body))
		header := marshal(tb, &p.PageHeader)
		f.chunk(c).DataPageOffset, f.chunk(c).TotalCompressedSize = int64(len(data)), int64(len(header)+len(p.body))
		data = slices.Concat(data, header, p.body)
	}
	return data
}

func marshal[T format.PageHeader | format.FileMetaData](tb testing.TB, v *T) []byte {
	tb.Helper()
	data, err := thrift.Marshal(&thrift.CompactProtocol{}, v)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func (f *forgery) file(tb testing.TB) []byte {
	tb.Helper()
	pages := f.layPages(tb)
	return seal(pages, marshal(tb, &f.meta))
}

// seal gives the footer its checksum, as docs/segment-format.md says, and ends the file.
func seal(pages, footer []byte) []byte {
	footer = bytes.Clone(footer)
	if _, digits, _ := bytes.Cut(footer, []byte("klease.crc32\x18\x08")); len(digits) >= 8 {
		copy(digits, "00000000")
		copy(digits, fmt.Sprintf("%08x", crc32.ChecksumIEEE(footer)))
	}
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
	allocated := formattest.Allocated(func() { _, _, err = formattest.ReadAll(t.Context(), parquet.Format{}, &formattest.File{Data: data}) })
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
		{"stored size", "snappy", "bytes left", func(f *forgery) { f.pages[valueColumn].CompressedPageSize = huge }},
		{"size past the limit", "snappy", "over the limit", func(f *forgery) { f.pages[valueColumn].UncompressedPageSize = math.MaxInt32 }},
		{"snappy size", "snappy", "does not expand", func(f *forgery) {
			p := &f.pages[offsetColumn]
			p.body = uvarints(huge, 0)
			p.UncompressedPageSize, p.CompressedPageSize = huge, int32(len(p.body))
		}},
		{"zstd size", "zstd", "does not expand", func(f *forgery) { f.pages[offsetColumn].UncompressedPageSize = huge }},
		{"zstd window", "zstd", "exceed", func(f *forgery) { f.pages[offsetColumn].body[5] = 18 << 3 }},
		{"rows", "snappy", "values in", func(f *forgery) { f.pages[partitionColumn].setCount(huge) }},
		{"headers", "snappy", "can hold", func(f *forgery) {
			f.pages[headerKeyColumn].setParts(uvarints(huge<<1, 1), uvarints(huge<<1, 1), nil)
			f.pages[headerKeyColumn].setCount(huge)
		}},
		{"run of levels", "snappy", "do not match", func(f *forgery) { f.pages[keyColumn].setParts(nil, uvarints(huge<<1, 1), nil) }},
		{"count of deltas", "snappy", "do not match", func(f *forgery) { f.pages[offsetColumn].setParts(nil, nil, uvarints(128, 4, huge, 0)) }},
		{"width of deltas", "snappy", "do not match", func(f *forgery) {
			f.pages[offsetColumn].setParts(nil, nil, append(uvarints(128, 4, 12, 0, 0, 65, 0, 0, 0), make([]byte, 260)...))
		}},
		{"too few numbers", "snappy", "do not match", func(f *forgery) {
			_, _, values := f.pages[offsetColumn].parts(t, offsetColumn)
			f.pages[offsetColumn].setParts(nil, nil, values[:len(values)-8])
		}},
		{"length of a value", "snappy", "do not match", func(f *forgery) {
			_, definitions, _ := f.pages[valueColumn].parts(t, valueColumn)
			f.pages[valueColumn].setParts(nil, definitions, []byte{0xff, 0xff, 0xff, 0xff})
		}},
	} {
		for _, form := range forms {
			t.Run(form+c.name, func(t *testing.T) {
				f := takeApart(t, formattest.Golden(t, form+c.golden+".parquet"))
				formattest.MustHold(t, parquet.Format{}, f.file(t), formattest.Awkward())
				c.lie(f)
				mustRefuseCheaply(t, f.file(t), c.want)
			})
		}
	}
}

func TestFooterThatLiesIsRefusedCheaply(t *testing.T) {
	golden := formattest.Golden(t, "v1-snappy.parquet")
	lie := func(change func(*forgery)) []byte {
		f := takeApart(t, golden)
		pages := f.layPages(t)
		change(f)
		return seal(pages, marshal(t, &f.meta))
	}
	mustRefuseCheaply(t, lie(func(f *forgery) { f.chunk(headerValueColumn).TotalCompressedSize = math.MaxInt64 }), "out of place")
	mustRefuseCheaply(t, lie(func(f *forgery) { f.chunk(0).DataPageOffset = -1 }), "out of place")
	mustRefuseCheaply(t, lie(func(f *forgery) { f.meta.RowGroups[0].NumRows = math.MaxInt64 }), "rows, and has 12")
	mustRefuseCheaply(t, lie(func(f *forgery) { f.meta.RowGroups[0].Columns = f.meta.RowGroups[0].Columns[:1] }), "1 columns")
	mustRefuseCheaply(t, lie(func(f *forgery) { f.meta.RowGroups = nil }), "row groups end at 4")
	mustRefuseCheaply(t, lie(func(f *forgery) { f.meta.KeyValueMetadata = nil }), "not a segment")
	mustRefuseCheaply(t, lie(func(f *forgery) { f.meta.Schema[0].NumChildren.V = math.MaxInt32 }), "not a tree")
	mustRefuseCheaply(t, lie(func(f *forgery) { f.meta.Schema[2].Type.V = format.Int96 }), "does not write")
	mustRefuseCheaply(t, lie(func(f *forgery) { f.meta.Schema[2].Type.V = format.Int32 }), "not a segment's")

	mustRefuseCheaply(t, slices.Concat(golden, []byte("\xff\xff\xff\x7f"+magic)), "over the limit")
	mustRefuseCheaply(t, seal([]byte(magic), append([]byte{0x49, 0xfc}, uvarints(math.MaxInt32)...)), "a list of")
	mustRefuseCheaply(t, seal([]byte(magic), bytes.Repeat([]byte{0x1c}, 1<<20)), "too deep")
}

func TestFooterOver64KiBTakesTwoReads(t *testing.T) {
	forged := takeApart(t, formattest.Golden(t, "v1-snappy.parquet"))
	forged.meta.CreatedBy = strings.Repeat("x", 64<<10)
	f := &formattest.File{Data: forged.file(t)}
	if _, _, err := (parquet.Format{}).Read(t.Context(), f); err != nil || f.Reads != 2 {
		t.Fatalf("%d reads, error %v", f.Reads, err)
	}
	formattest.MustHold(t, parquet.Format{}, f.Data, formattest.Awkward())
}

// Under a good checksum a changed value cannot be noticed, but the rows must stay whole.
func TestNoBitForgedWithinAPageChangesTheNumberOfRows(t *testing.T) {
	for _, form := range forms {
		f := takeApart(t, formattest.Golden(t, form+"snappy.parquet"))
		for c := range f.pages {
			repetitions, definitions, values := f.pages[c].parts(t, c)
			for _, part := range [][]byte{repetitions, definitions, values} {
				for bit := range 8 * len(part) {
					part[bit/8] ^= 1 << (bit % 8)
					f.pages[c].setParts(repetitions, definitions, values)
					if info, got, err := formattest.ReadAll(t.Context(), parquet.Format{}, &formattest.File{Data: f.file(t)}); err == nil && int64(len(got)) != info.Rows {
						t.Fatalf("%s column %d, bit %d: %d rows and no error", form, c, bit, len(got))
					}
					part[bit/8] ^= 1 << (bit % 8)
				}
			}
			f.pages[c].setParts(repetitions, definitions, values)
		}
		formattest.MustHold(t, parquet.Format{}, f.file(t), formattest.Awkward())
	}
}

// FuzzRead takes its input as a file, and then, to get past the checksums, as a footer and as one column's page.
func FuzzRead(f *testing.F) {
	var goldens [][]byte
	for i, form := range forms {
		for _, name := range []string{"snappy", "zstd", "empty"} {
			f.Add(formattest.Golden(f, form+name+".parquet"), uint8(0), []byte(nil), []byte(nil))
		}
		goldens = append(goldens, formattest.Golden(f, form+"snappy.parquet"))
		seed := takeApart(f, goldens[i])
		f.Add(marshal(f, &seed.meta), uint8(i*columnCount), []byte(nil), []byte(nil))
		for c, p := range seed.pages {
			repetitions, definitions, values := p.parts(f, c)
			f.Add(values, uint8(i*columnCount+c), repetitions, definitions)
		}
	}

	f.Fuzz(func(t *testing.T, data []byte, column uint8, repetitions, definitions []byte) {
		forged := takeApart(t, goldens[int(column/columnCount)%len(goldens)])
		asFooter := seal(forged.layPages(t), data)
		forged.pages[column%columnCount].setParts(repetitions, definitions, data)
		for _, file := range [][]byte{data, asFooter, forged.file(t)} {
			info, records, err := formattest.ReadAll(t.Context(), parquet.Format{}, &formattest.File{Data: file})
			if err != nil {
				continue
			}
			_, again, err := formattest.ReadAll(t.Context(), parquet.Format{}, &formattest.File{Data: formattest.Encode(t, parquet.Format{}, info, records)})
			if err == nil {
				err = formattest.Compare(again, records)
			}
			if err != nil {
				t.Fatalf("what was read does not survive writing: %v", err)
			}
		}
	})
}
