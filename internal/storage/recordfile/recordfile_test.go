package recordfile

import (
	"bytes"
	"errors"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/parquetfile"
)

type memory struct{ *bytes.Reader }

func (memory) Close() error { return nil }

// dropped returns a file of one row, whose value is only in a column.
func dropped(t *testing.T, field columns.Field, fill func(*columns.Column)) []byte {
	t.Helper()
	field.Name = "f"
	var out bytes.Buffer
	w, err := NewWriter(&out, TypedDropRaw, []columns.Field{field}, parquetfile.Snappy)
	if err != nil {
		t.Fatal(err)
	}
	defer w.Release()
	fill(w.Columns()[0])
	if err := errors.Join(w.Add(t.Context(), &kgo.Record{Value: []byte("v")}, Decoded{Whole: true}), w.Close(t.Context(), chain.Info{Version: 2})); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func spell(t *testing.T, data []byte) (text string, _ error) {
	f, err := Open(t.Context(), memory{bytes.NewReader(data)})
	if err != nil {
		return "", err
	}
	f.SpellColumns = true
	for row, err := range f.Rows(t.Context()) {
		if err != nil {
			return "", err
		}
		text += string(row.Columns)
	}
	return text, nil
}

func TestEachTypeIsSpelledAsJSON(t *testing.T) {
	type C = *columns.Column
	of := func(t columns.Type) columns.Field { return columns.Field{Type: t} }
	for want, c := range map[string]struct {
		field columns.Field
		fill  func(C)
	}{
		`true`:                             {of(columns.Bool), func(c C) { c.Bool(0, true) }},
		`-9223372036854775808`:             {of(columns.Int64), func(c C) { c.Int64(0, math.MinInt64) }},
		`0.1`:                              {of(columns.Float), func(c C) { c.Float(0, 0.1) }},
		`"NaN"`:                            {of(columns.Double), func(c C) { c.Double(0, math.NaN()) }},
		`"/w=="`:                           {of(columns.Bytes), func(c C) { c.Text(0, "\xff") }},
		`"a\n\""`:                          {of(columns.String), func(c C) { c.Text(0, "a\n\"") }},
		`{"a":[1e400]}`:                    {of(columns.JSON), func(c C) { c.Text(0, "{\"a\":\n [1e400]}") }},
		`"1969-12-31"`:                     {of(columns.Date), func(c C) { c.Int32(0, -1) }},
		`2147483647`:                       {of(columns.Date), func(c C) { c.Int32(0, math.MaxInt32) }},
		`"00:00:01.5"`:                     {of(columns.TimeMillis), func(c C) { c.Int32(0, 1500) }},
		`-1`:                               {of(columns.TimeMicros), func(c C) { c.Int64(0, -1) }},
		`"1970-01-01T00:00:00.000000001Z"`: {of(columns.TimestampNanos), func(c C) { c.Int64(0, 1) }},
		`"1970-01-01T00:00:01"`:            {columns.Field{Type: columns.TimestampMillis, Local: true}, func(c C) { c.Int64(0, 1000) }},
		`-0.05`:                            {columns.Field{Type: columns.Decimal, Precision: 30, Scale: 2}, func(c C) { c.Decimal(0, []byte{0xfb}) }},
		`[]`:                               {columns.ListOf("", of(columns.Bool)), func(c C) { c.Empty(0) }},

		`"01000000-0000-0000-0000-0000000000ff"`: {of(columns.UUID), func(c C) { c.UUID(0, [16]byte{0: 1, 15: 0xff}) }},
		`{"7":null,"8":[false]}`: {columns.MapOf("", of(columns.Int32), columns.ListOf("", of(columns.Bool))), func(c C) {
			key, value := c.Children[0], c.Children[1]
			key.Int32(0, 7)
			value.Null(0)
			key.Int32(c.Next(), 8)
			value.Children[0].Bool(c.Next(), false)
		}},
	} {
		if got, err := spell(t, dropped(t, c.field, c.fill)); err != nil || got != `{"f":`+want+`}` {
			t.Errorf("got %s, error %v, want %s", got, err, want)
		}
	}
}

func TestEveryFlippedBitOfATypedFileIsAnError(t *testing.T) {
	data := dropped(t, columns.ListOf("", columns.Field{Type: columns.Bool}), func(c *columns.Column) { c.Children[0].Bool(0, true) })
	for bit := range 8 * len(data) {
		data[bit/8] ^= 1 << (bit % 8)
		if got, err := spell(t, data); err == nil {
			t.Errorf("bit %d of byte %d gave %s", bit%8, bit/8, got)
		}
		data[bit/8] ^= 1 << (bit % 8)
	}
}
