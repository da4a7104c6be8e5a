package parquetfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"
	stock "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/klease-io/klease/internal/storage/columns"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// sealed returns a file of these pages, with a footer that has klease's metadata and checksum.
func sealed(pages []byte, meta format.FileMetaData, fields []columns.Field) []byte {
	meta.Schema = schemaOf(must(columns.NewBatch(fields)).Columns)
	meta.KeyValueMetadata = []format.KeyValue{{Key: metadataKey, Value: "metadata"}, {Key: checksumKey, Value: blankChecksum}}
	footer := must(thrift.Marshal(new(thrift.CompactProtocol), &meta))
	stampChecksum(footer)
	return slices.Concat(pages, footer, binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), []byte(magic))
}

// readLeaves returns each leaf's entries, with nil for a null or an empty list.
func readLeaves(t testing.TB, data []byte) (leaves [][][]byte, _ error) {
	f, err := Open(bytes.NewReader(data), func(string) error { return nil })
	if err != nil {
		return nil, err
	}
	leaves = make([][][]byte, countLeaves(f.Fields))
	for b, err := range f.Batches(t.Context(), MaxSparseEntries) {
		if err != nil {
			return nil, err
		}
		for i, c := range b.Leaves {
			for range c.Definitions {
				leaves[i] = append(leaves[i], c.Take())
			}
		}
	}
	return leaves, nil
}

func TestDictionaryPagesThatParquetGoWroteAreRead(t *testing.T) {
	type row struct {
		Number int64    `parquet:"a,dict"`
		Text   *string  `parquet:"b,dict,optional"`
		ID     [16]byte `parquet:"c,dict"`
		Never  *int32   `parquet:"d,dict,optional"`
		Plain  int32    `parquet:"e,plain"`
		Tags   []string `parquet:"f,list" parquet-element:",dict"`
	}
	fields := []columns.Field{
		{Name: "a", Type: columns.Int64, Required: true},
		{Name: "b", Type: columns.String},
		{Name: "c", Type: columns.UUID, Required: true},
		{Name: "d", Type: columns.Int32},
		{Name: "e", Type: columns.Int32, Required: true},
		{Name: "f", Type: columns.List, Required: true, Children: []columns.Field{{Type: columns.String, Required: true}}},
	}
	for name, codec := range map[string]stock.WriterOption{"snappy": stock.Compression(&stock.Snappy), "zstd": stock.Compression(&stock.Zstd)} {
		t.Run(name, func(t *testing.T) {
			var out bytes.Buffer
			w := stock.NewGenericWriter[row](&out, codec, stock.DataPageVersion(1), stock.MaxRowsPerRowGroup(701))
			le, want := binary.LittleEndian, make([][][]byte, len(fields))
			for i := range 2000 { // three row groups, each with dictionaries of its own
				r := row{Number: int64(i / 2), ID: [16]byte{15: byte(i / 100)}, Plain: int32(i), Tags: []string{"x", fmt.Sprint(i % 7)}[:i%3]}
				var text []byte
				if i%4 > 0 {
					r.Text = new(strings.Repeat("é", i%4-1))
					text = append([]byte{}, *r.Text...)
				}
				must(w.Write([]row{r}))
				for leaf, v := range [][]byte{le.AppendUint64(nil, uint64(r.Number)), text, r.ID[:], nil, le.AppendUint32(nil, uint32(i))} {
					want[leaf] = append(want[leaf], v)
				}
				if len(r.Tags) == 0 {
					want[5] = append(want[5], nil)
				}
				for _, tag := range r.Tags {
					want[5] = append(want[5], []byte(tag))
				}
			}
			if err := w.Close(); err != nil {
				t.Fatal(err)
			}
			meta := *must(stock.OpenFile(bytes.NewReader(out.Bytes()), int64(out.Len()))).Metadata()
			end := int64(len(magic))
			for _, g := range meta.RowGroups {
				for leaf, c := range g.Columns {
					if end += c.MetaData.TotalCompressedSize; (c.MetaData.DictionaryPageOffset == 0) != (leaf == 4) {
						t.Fatalf("leaf %d has the encodings %v", leaf, c.MetaData.Encoding)
					}
				}
			}
			got, err := readLeaves(t, sealed(out.Bytes()[:end], meta, fields))
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("the values differ, error %v", err)
			}
		})
	}
}

// A testPage is a page before it is compressed.
type testPage struct {
	pageHeader
	body []byte
}

func plainTexts(texts ...string) (b []byte) {
	for _, text := range texts {
		b = append(binary.LittleEndian.AppendUint32(b, uint32(len(text))), text...)
	}
	return b
}

func dictionaryPage(count int32, body []byte) testPage {
	return testPage{pageHeader{Type: format.DictionaryPage, Dictionary: headerDictionary{Values: count}}, body}
}

func dataPage(count int32, encoding format.Encoding, body ...byte) testPage {
	return testPage{pageHeader{Type: format.DataPage, V1: newHeaderV1(count, encoding)}, body}
}

// textFile returns a file with good checksums, and with one required column of text that has these pages.
func textFile(pages ...testPage) []byte {
	data, rows := []byte(magic), int64(0)
	chunk := format.ColumnMetaData{Codec: format.Snappy}
	for i, p := range pages {
		if p.Type == format.DictionaryPage && i == 0 {
			chunk.DictionaryPageOffset = int64(len(data))
		} else if chunk.DataPageOffset == 0 {
			chunk.DataPageOffset = int64(len(data))
		}
		body := s2.EncodeSnappy(nil, p.body)
		p.UncompressedSize, p.CompressedSize, p.CRC = int32(len(p.body)), int32(len(body)), int32(crc32.ChecksumIEEE(body))
		data, rows = slices.Concat(data, must(thrift.Marshal(new(thrift.CompactProtocol), &p.pageHeader)), body), rows+int64(p.V1.Values)
	}
	chunk.TotalCompressedSize = int64(len(data) - len(magic))
	meta := format.FileMetaData{RowGroups: []format.RowGroup{{NumRows: rows, Columns: []format.ColumnChunk{{MetaData: chunk}}}}}
	return sealed(data, meta, []columns.Field{{Name: "text", Type: columns.String, Required: true}})
}

// The bodies of these pages are the width of an index, and then runs. A run's first byte is twice its length,
// or for packed indexes twice the number of eights plus one.
var (
	threeTexts   = dictionaryPage(3, plainTexts("a", "", "c"))
	repeatedC    = dataPage(2, format.RLEDictionary, 2, 2<<1, 2)
	packedBAC    = dataPage(3, format.RLEDictionary, 2, 1<<1|1, 0b10_00_01, 0)
	plainPageOfD = dataPage(1, format.Plain, plainTexts("d")...)
)

func TestPagesShareADictionaryAndMayFallBackToPlain(t *testing.T) {
	got, err := readLeaves(t, textFile(threeTexts, repeatedC, packedBAC, plainPageOfD))
	if want := `[["c" "c" "" "a" "c" "d"]]`; err != nil || fmt.Sprintf("%q", got) != want || got[0][2] == nil {
		t.Fatalf("got %q, error %v, want %s", got, err, want)
	}
	if got[0][0][0] = 'x'; string(got[0][1]) != "c" {
		t.Fatal("two values share their memory")
	}
}

func TestEveryFlippedBitOfAFileWithADictionaryIsAnError(t *testing.T) {
	data := textFile(threeTexts, repeatedC, packedBAC, plainPageOfD)
	for bit := range 8 * len(data) {
		data[bit/8] ^= 1 << (bit % 8)
		if got, err := readLeaves(t, data); err == nil {
			t.Errorf("bit %d of byte %d gave %q", bit%8, bit/8, got)
		}
		data[bit/8] ^= 1 << (bit % 8)
	}
}

func TestAForgedDictionaryIsRefusedCheaply(t *testing.T) {
	indexes := func(count int32, body ...byte) testPage { return dataPage(count, format.RLEDictionary, body...) }
	run := func(length uint64) []byte { return append(binary.AppendUvarint([]byte{1}, length<<1), 0) }
	for name, c := range map[string]struct {
		want  string
		pages []testPage
	}{
		"no dictionary":           {"has none", []testPage{repeatedC}},
		"a second dictionary":     {"out of place", []testPage{threeTexts, threeTexts, repeatedC}},
		"a huge count":            {"over the limit", []testPage{dictionaryPage(1<<30, nil), repeatedC}},
		"a negative count":        {"do not match", []testPage{dictionaryPage(-1, nil), repeatedC}},
		"too few values":          {"do not match", []testPage{dictionaryPage(4, threeTexts.body), repeatedC}},
		"an index past the end":   {"value 3 of a dictionary of 3", []testPage{threeTexts, indexes(1, 2, 1<<1, 3)}},
		"a negative index":        {"value -1 of", []testPage{threeTexts, indexes(1, 32, 1<<1, 0xff, 0xff, 0xff, 0xff)}},
		"an index of 33 bits":     {"bit-width", []testPage{threeTexts, indexes(1, 33, 1<<1, 0, 0, 0, 0, 0)}},
		"no indexes":              {"do not match", []testPage{threeTexts, indexes(1)}},
		"too few indexes":         {"do not match", []testPage{threeTexts, indexes(3, run(2)...)}},
		"a huge run":              {"do not match", []testPage{threeTexts, indexes(3, run(1<<30)...)}},
		"packed indexes cut off":  {"do not match", []testPage{threeTexts, indexes(3, 2, 1<<1|1, 0)}},
		"a large value, repeated": {"over the limit", []testPage{dictionaryPage(1, plainTexts(strings.Repeat("x", 1<<20))), indexes(1000, run(1000)...)}},
	} {
		data := textFile(c.pages...)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := readLeaves(t, data)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), c.want) || allocated > 8<<20 {
			t.Errorf("%s: allocated %d bytes and gave %v, want an error with %q", name, allocated, err, c.want)
		}
	}
}

// FuzzDictionary puts its input under good checksums. Whatever is read must be values of the dictionary, one for each row.
func FuzzDictionary(f *testing.F) {
	for _, p := range []testPage{repeatedC, packedBAC} {
		f.Add(threeTexts.Dictionary.Values, threeTexts.body, p.V1.Values, p.body)
	}
	f.Fuzz(func(t *testing.T, count int32, values []byte, rows int32, indexes []byte) {
		got, err := readLeaves(t, textFile(dictionaryPage(count, values), dataPage(rows, format.RLEDictionary, indexes...)))
		if err != nil {
			return
		}
		if len(got[0]) != int(rows) {
			t.Fatalf("got %d rows, want %d", len(got[0]), rows)
		}
		for _, v := range got[0] {
			if v == nil || !bytes.Contains(values, plainTexts(string(v))) {
				t.Fatalf("%q is not in the dictionary", v)
			}
		}
	})
}
