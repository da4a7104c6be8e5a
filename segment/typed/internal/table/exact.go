package table

import (
	"bytes"
	"math"
	"math/big"
	"strconv"
	"unicode/utf8"

	"github.com/go-faster/jx"
	"github.com/google/uuid"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/segment/typed/internal/datum"
)

// A scalar is a value for a column, in the member that the column's type uses.
type scalar struct {
	whole int64
	real  float64
	bytes []byte
}

// putExactly adds a node that its column is known to hold.
func (w *Row) putExactly(s *Slot, r datum.Ref, rep columns.Level) {
	c := s.Column
	switch v, _ := w.exactly(&c.Field, s.typ, r); c.Field.Type {
	case columns.Bool:
		c.Bool(rep, v.whole != 0)
	case columns.Int32:
		c.Int32(rep, int32(v.whole))
	case columns.Int64, columns.TimeMicros:
		c.Int64(rep, v.whole)
	case columns.Float:
		c.Float(rep, float32(v.real))
	case columns.Double:
		c.Double(rep, v.real)
	case columns.UUID:
		c.UUID(rep, [16]byte(v.bytes))
	case columns.String:
		c.Bytes(rep, v.bytes)
	default:
		c.Decimal(rep, v.bytes)
	}
}

// exactly returns a node's value for a column of another type, or false if it would not be the same value there.
func (w *Row) exactly(to *columns.Field, t *datum.Type, r datum.Ref) (v scalar, ok bool) {
	if t.Kind == datum.Union {
		i, child := w.Branch(r)
		if branch := t.Fields[i].Type; w.Has(child) && branch.Logical == nil {
			return w.exactly(to, branch, child)
		}
		return v, false
	}
	switch to.Type {
	case columns.Bool:
		if t.Kind == datum.JSON {
			v.whole = int64(bytes.Count(w.Bytes(r), []byte("true")))
			return v, jx.Raw(w.Bytes(r)).Type() == jx.Bool
		}
		return scalar{whole: w.Int(r)}, t.Kind == datum.Bool
	case columns.String:
		v.bytes, ok = w.textOf(t, r)
		return v, ok
	case columns.UUID:
		text, _ := w.textOf(t, r)
		id, err := uuid.ParseBytes(text)
		return scalar{bytes: id[:]}, err == nil && len(text) == len(id.String())
	case columns.TimeMicros:
		v.whole, ok = w.micros(w.Int(r), t.Unit)
		return v, ok && v.whole >= 0 && v.whole < 86400e6
	default:
		return w.number(to, t, r)
	}
}

func (w *Row) textOf(t *datum.Type, r datum.Ref) (text []byte, ok bool) {
	switch t.Kind {
	case datum.String, datum.Bytes:
		return w.Bytes(r), utf8.Valid(w.Bytes(r))
	case datum.Enum:
		w.text = t.AppendSymbol(w.text[:0], w.Int(r))
		return w.text, true
	case datum.UUID:
		w.text, _ = w.AppendJSON(w.text[:0], r, t)
		return w.text[1 : len(w.text)-1], true
	case datum.JSON:
		return stringIn(w.Bytes(r))
	default:
		return nil, false
	}
}

// stringIn returns the string that some JSON text is, if it is one.
func stringIn(text []byte) (_ []byte, ok bool) {
	s, err := jx.DecodeBytes(text).StrAppend(nil)
	return s, err == nil
}

// numberIn returns the number that some JSON text is, if it is one of a size that some column may hold.
func numberIn(text []byte) (_ *big.Rat, ok bool) {
	const maxExponent = 400
	if jx.Raw(text).Type() != jx.Number || len(text) > maxDecimalBytes {
		return nil, false
	}
	text = bytes.TrimSpace(text)
	if e := bytes.IndexAny(text, "eE"); e >= 0 {
		if exponent, err := strconv.Atoi(string(text[e+1:])); err != nil || exponent > maxExponent || exponent < -maxExponent {
			return nil, false
		}
	}
	return new(big.Rat).SetString(string(text))
}

// number is exactly for a column of numbers. It allocates only if a decimal, JSON text or a very large number is involved.
func (w *Row) number(to *columns.Field, t *datum.Type, r datum.Ref) (v scalar, ok bool) {
	var value *big.Rat
	switch t.Kind {
	case datum.Int32, datum.Int64:
		if n := w.Int(r); !to.Type.IsDecimal() && n >= -columns.MaxExact && n <= columns.MaxExact {
			return fromDouble(to, float64(n))
		}
		value = new(big.Rat).SetInt64(w.Int(r))
	case datum.Uint64:
		value = new(big.Rat).SetUint64(uint64(w.Int(r)))
	case datum.Decimal:
		value = scaled(w.Bytes(r), t.Scale)
	case datum.Float, datum.Double:
		f := w.Float(r)
		if to.Type == columns.Float || to.Type == columns.Double || !to.Type.IsDecimal() && math.Abs(f) < columns.MaxExact {
			return fromDouble(to, f)
		}
		if value, ok = w.printed(f, t.Kind); !ok {
			return v, false
		}
	case datum.JSON:
		if value, ok = numberIn(w.Bytes(r)); !ok {
			return v, false
		}
		// A number in JSON stands for the double that prints as it does.
		if f, _ := value.Float64(); to.Type == columns.Double {
			again, ok := w.printed(f, datum.Double)
			return scalar{real: f}, ok && again.Cmp(value) == 0
		}
	default:
		return v, false
	}
	switch {
	case to.Type.IsDecimal():
		v.bytes, ok = unscaled(value, to.Precision, to.Scale)
		return v, ok
	case to.Type == columns.Int64:
		return scalar{whole: value.Num().Int64()}, value.IsInt() && value.Num().IsInt64()
	}
	f, exact := value.Float64()
	v, ok = fromDouble(to, f)
	return v, ok && exact
}

// printed returns the number that a float or a double prints as, which is what its producer meant: 0.1 and not the
// nearest fraction of a power of two. Where whole numbers are too large to be told apart, the two must be the same.
func (w *Row) printed(f float64, kind datum.Kind) (_ *big.Rat, ok bool) {
	bits, distinct := 64, float64(columns.MaxExact)
	if kind == datum.Float {
		bits, distinct = 32, 1<<24
	}
	value, ok := new(big.Rat).SetString(strconv.FormatFloat(f, 'e', -1, bits))
	return value, ok && (math.Abs(f) < distinct || !w.Rounded && value.Cmp(new(big.Rat).SetFloat64(f)) == 0)
}

// fromDouble is for a column of any numbers but decimals. For one of longs, f is within columns.MaxExact.
func fromDouble(to *columns.Field, f float64) (_ scalar, ok bool) {
	switch to.Type {
	case columns.Double:
		return scalar{real: f}, true
	case columns.Float:
		return scalar{real: f}, float64(float32(f)) == f || math.IsNaN(f)
	case columns.Int32:
		return scalar{whole: int64(f)}, f == math.Trunc(f) && f >= math.MinInt32 && f <= math.MaxInt32
	default:
		return scalar{whole: int64(f)}, f == math.Trunc(f)
	}
}
