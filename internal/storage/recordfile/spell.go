package recordfile

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"time"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/recordline"
)

// appendObject takes the next entry of each column, and appends them as a JSON object.
func appendObject(b []byte, fields []*columns.Column) []byte {
	b = append(b, '{')
	for i, c := range fields {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendEntry(append(recordline.AppendString(b, []byte(c.Field.Name)), ':'), c)
	}
	return append(b, '}')
}

func appendEntry(b []byte, c *columns.Column) []byte {
	switch {
	case c.TakeNull():
		return append(b, "null"...)
	case c.Field.Type == columns.Group:
		return appendObject(b, c.Children)
	case c.Field.Type == columns.List:
		return append(appendElements(append(b, '['), c), ']')
	case c.Field.Type == columns.Map:
		return append(appendElements(append(b, '{'), c), '}')
	}
	return appendLeaf(b, &c.Field, c.Take())
}

func appendElements(b []byte, c *columns.Column) []byte {
	for more := !c.TakeEmpty(); more; {
		if c.Field.Type == columns.Map {
			key := appendEntry(nil, c.Children[0])
			if key[0] != '"' {
				key = recordline.AppendString(nil, key)
			}
			b = append(append(b, key...), ':')
		}
		b = appendEntry(b, c.Children[len(c.Children)-1])
		if more = c.More(); more {
			b = append(b, ',')
		}
	}
	return b
}

func appendLeaf(b []byte, f *columns.Field, v []byte) []byte {
	le := binary.LittleEndian
	switch f.Type {
	case columns.Bool:
		return strconv.AppendBool(b, v[0] != 0)
	case columns.Float:
		return appendFloat(b, float64(math.Float32frombits(le.Uint32(v))), 32)
	case columns.Double:
		return appendFloat(b, math.Float64frombits(le.Uint64(v)), 64)
	case columns.Bytes:
		return append(base64.StdEncoding.AppendEncode(append(b, '"'), v), '"')
	case columns.String:
		return recordline.AppendString(b, v)
	case columns.JSON:
		if compact, err := json.Marshal(json.RawMessage(v)); err == nil { // on one line
			return append(b, compact...)
		}
		return recordline.AppendString(b, v)
	case columns.UUID:
		return fmt.Appendf(b, `"%x-%x-%x-%x-%x"`, v[:4], v[4:6], v[6:8], v[8:10], v[10:])
	case columns.Decimal:
		unscaled := new(big.Int).SetBytes(v)
		if v[0] >= 0x80 {
			unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(v))))
		}
		unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(f.Scale)), nil)
		return append(b, new(big.Rat).SetFrac(unscaled, unit).FloatString(f.Scale)...)
	case columns.Int32, columns.Date, columns.TimeMillis:
		return appendInteger(b, f, int64(int32(le.Uint32(v))))
	default:
		return appendInteger(b, f, int64(le.Uint64(v)))
	}
}

func appendFloat(b []byte, v float64, bits int) []byte {
	if math.IsNaN(v) || math.IsInf(v, 0) { // JSON has no such numbers
		return fmt.Appendf(b, `"%v"`, v)
	}
	return strconv.AppendFloat(b, v, 'g', -1, bits)
}

// appendInteger writes dates and times in RFC 3339, and as plain numbers if they are outside its range.
func appendInteger(b []byte, f *columns.Field, n int64) []byte {
	const clock = "15:04:05.999999999"
	var t time.Time
	switch f.Type {
	case columns.Date:
		t = time.Unix(n*86_400, 0)
	case columns.TimeMillis, columns.TimestampMillis:
		t = time.UnixMilli(n)
	case columns.TimeMicros, columns.TimestampMicros:
		t = time.UnixMicro(n)
	case columns.TimeNanos, columns.TimestampNanos:
		t = time.Unix(0, n)
	default:
		return strconv.AppendInt(b, n, 10)
	}
	t = t.UTC()
	layout, fits := time.RFC3339Nano, t.Year() >= 0 && t.Year() <= 9999
	switch {
	case f.Type == columns.Date:
		layout = time.DateOnly
	case f.Type == columns.TimeMillis || f.Type == columns.TimeMicros || f.Type == columns.TimeNanos:
		layout, fits = clock, t.Unix() >= 0 && t.Unix() < 86_400
	case f.Local:
		layout = time.DateOnly + "T" + clock
	}
	if !fits {
		return strconv.AppendInt(b, n, 10)
	}
	return append(t.AppendFormat(append(b, '"'), layout), '"')
}
