package table

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math/big"
	"time"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/segment/typed/internal/datum"
)

var (
	errNoDate    = errors.New("its year, month and day are no date")
	errNoDecimal = errors.New("it is neither a number nor base64, and the schema says decimal")
)

// putLogically gives a column what a node stands for.
func (w *Row) putLogically(s *Slot, r datum.Ref, rep columns.Level) error {
	if err := w.interpret(s.typ, r); err != nil {
		w.Fault(r, err)
		s.Column.Null(rep)
		return nil
	}
	err := w.meant.Put(s.inner, datum.Root, rep)
	if w.meant.Faulty(datum.Root) {
		w.Fault(r, w.meant.Cause(datum.Root))
	}
	w.Rounded = w.Rounded || w.meant.Rounded
	return err
}

// interpret makes w.meant hold a node's value as one of t.Logical.
func (w *Row) interpret(t *datum.Type, r datum.Ref) (err error) {
	if w.meant == nil {
		w.meant = new(Row)
	}
	w.meant.Reset()
	for i := range t.Fields {
		if part := w.Fields(r) + datum.Ref(i); w.Faulty(part) {
			return w.Cause(part)
		}
	}
	var v int64
	switch t.Logical.Kind {
	case datum.Decimal:
		return w.interpretDecimal(t, r)
	case datum.Timestamp:
		w.text = append(w.text[:0], w.Bytes(r)...)
		v, w.meant.Rounded, err = datum.ParseDateTime(w.text)
	case datum.Date:
		first := w.Fields(r)
		v, err = daysOf(int(w.Int(first)), time.Month(w.Int(first+1)), int(w.Int(first+2)))
	default:
		for i, limit := range [...]int64{24, 60, 60, 1e9} { // hours, minutes, seconds and nanos
			part := w.Int(w.Fields(r) + datum.Ref(i))
			if part < 0 || part >= limit {
				return datum.ErrNotInADay
			}
			v = v*limit + part
		}
	}
	w.meant.SetInt(datum.Root, v)
	return err
}

func daysOf(year int, month time.Month, day int) (int64, error) {
	date := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	if y, m, d := date.Date(); y != year || m != month || d != day {
		return 0, errNoDate
	}
	return date.Unix() / 86400, nil
}

// maxDecimalBytes bounds the arithmetic that a value can ask for.
const maxDecimalBytes = 1024

func (w *Row) interpretDecimal(t *datum.Type, r datum.Ref) error {
	value, err := w.decimalIn(t, r)
	if err != nil {
		return err
	}
	digits, ok := unscaled(value, t.Logical.Precision, t.Logical.Scale)
	if !ok {
		return fmt.Errorf("the decimal has more than %d digits, or more than %d after its point", t.Logical.Precision, t.Logical.Scale)
	}
	w.meant.SetBytes(datum.Root, digits)
	return nil
}

// decimalIn reads the forms that Kafka Connect's converters give a decimal.
func (w *Row) decimalIn(t *datum.Type, r datum.Ref) (_ *big.Rat, err error) {
	var digits []byte
	scale := t.Logical.Scale
	switch t.Kind {
	case datum.Record: // of the digits, their count and their scale
		digits, scale = w.Bytes(w.Fields(r)), int(w.Int(w.Fields(r)+2))
	case datum.Bytes:
		digits = w.Bytes(r)
	default:
		text := w.Bytes(r)
		if t.Kind == datum.Double {
			if value, ok := numberIn(text); ok {
				return value, nil
			}
			text, _ = stringIn(text)
		}
		if digits, err = base64.StdEncoding.AppendDecode(nil, text); err != nil || len(text) == 0 {
			return nil, errNoDecimal
		}
	}
	switch {
	case len(digits) == 0:
		return nil, datum.ErrNoDigits
	case len(digits) > maxDecimalBytes || max(scale, -scale) > maxDecimalBytes:
		return nil, fmt.Errorf("the decimal has more than %d digits", t.Logical.Precision)
	}
	return scaled(digits, scale), nil
}

// scaled returns the number that a decimal's digits stand for.
func scaled(digits []byte, scale int) *big.Rat {
	n := datum.BigInt(digits)
	return new(big.Rat).SetFrac(n.Mul(n, datum.Pow10(max(-scale, 0))), datum.Pow10(max(scale, 0)))
}

// unscaled returns a number's digits as a decimal has them, or false if it would lose some.
func unscaled(value *big.Rat, precision, scale int) (digits []byte, ok bool) {
	n := new(big.Int).Mul(value.Num(), datum.Pow10(scale))
	_, rest := n.QuoRem(n, value.Denom(), new(big.Int))
	return datum.TwosComplement(n), rest.Sign() == 0 && n.CmpAbs(datum.Pow10(precision)) < 0
}
