package rows

import (
	"slices"
	"strings"
	"time"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/parquetfile"
	"github.com/klease-io/klease/internal/storage/recordfile"
)

// Footer is klease's metadata in the footer of a table's data file.
const Footer = `{"table":1}`

// maxMeasured limits the columns that have Metrics, besides Kafka's. Every manifest entry pays for each.
const maxMeasured = 100

// A File is what a manifest says of a data file.
type File struct {
	Rows    int64
	Splits  []int64 // the offsets of its row groups
	Columns []Metrics
}

// Metrics are the statistics of a column that is in no list or map.
type Metrics struct {
	ID                  int
	Size, Values, Nulls int64  // Values counts the nulls too
	NoNaN               bool   // it is a float or a double, and none of its values is NaN
	Low, High           []byte // in Iceberg's form for a single value, or nil if unknown
}

// FileOf describes a file that has been closed, and not yet released.
func FileOf(w *parquetfile.Writer) File {
	totals := w.Totals()
	file, others := File{Rows: totals.Rows, Splits: totals.Offsets}, 0
	for _, leaf := range totals.Leaves {
		c := leaf.Column
		if c.Repetition > 0 {
			continue
		}
		if len(c.Path) > 1 || !strings.HasPrefix(c.Path[0], "kafka_") {
			if others++; others > maxMeasured {
				continue
			}
		}
		t := c.Field.Type
		file.Columns = append(file.Columns, Metrics{
			ID: c.Field.ID, Size: leaf.Size, Values: leaf.Values, Nulls: leaf.Nulls,
			NoNaN: (t == columns.Float || t == columns.Double) && (leaf.Low != nil || leaf.Nulls == leaf.Values),
			Low:   singleValue(t, leaf.Low), High: singleValue(t, leaf.High),
		})
	}
	return file
}

// singleValue turns a plain value into Iceberg's form. Only a decimal's differs: it is big-endian, in as few bytes as hold it.
func singleValue(t columns.Type, v []byte) []byte {
	if !t.IsDecimal() {
		return v
	}
	if t != columns.Decimal {
		slices.Reverse(v)
	}
	for len(v) > 1 && (v[0] == 0 && v[1] < 0x80 || v[0] == 0xff && v[1] >= 0x80) {
		v = v[1:]
	}
	return v
}

// Micros returns a record's kafka_timestamp. It is null, and ok is false, for a record that has no timestamp
// and for one outside the years 1 to 9999, whose kafka_error then gives it.
func Micros(t time.Time) (us int64, ok bool) { return recordfile.Micros(t) }
