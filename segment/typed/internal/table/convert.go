package table

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/segment/typed/internal/datum"
)

// The years 1 to 9999, in seconds since 1970. One time outside them fails a whole query in Python, and further out in DuckDB.
const year1, year10000 = -62135596800, 253402300800

var (
	errYears  = errors.New("it is not in the years 1 to 9999")
	errNanos  = errors.New("it is not in the years 1678 to 2261, which is all that a column of nanoseconds holds")
	errDouble = errors.New("the integer has more digits than its column of doubles holds")
)

// convert adds a value of a kind whose column may be wider than its schema, or cannot hold all that the schema allows.
// After an error it has added nothing.
func (w *Row) convert(s *Slot, r datum.Ref, rep columns.Level) error {
	c, v := s.Column, w.Int(r)
	switch s.Stored {
	case columns.Double:
		switch {
		case s.typ.Kind == datum.Double || s.typ.Kind == datum.Float:
			c.Double(rep, w.Float(r))
		case v < -columns.MaxExact || v > columns.MaxExact:
			return errDouble
		default:
			c.Double(rep, float64(v))
		}
	case columns.Decimal:
		if !w.decimal(s, r, rep) {
			return fmt.Errorf("the decimal has more than %d digits", c.Field.Precision)
		}
	case columns.Date:
		if v < year1/86400 || v >= year10000/86400 {
			return errYears
		}
		c.Int32(rep, int32(v))
	case columns.TimeMicros:
		us, ok := w.micros(v, s.typ.Unit)
		if !ok {
			return datum.ErrNotInADay
		}
		c.Int64(rep, us)
	default:
		if s.typ.Unit == datum.Nanos && s.Stored == columns.TimestampMicros { // All of these are in the years 1 to 9999.
			us, _ := w.micros(v, datum.Nanos)
			c.Int64(rep, us)
			return nil
		}
		return timestamp(s, v, rep)
	}
	return nil
}

// micros returns a count of units in microseconds, rounded down, or false if there are too many.
func (w *Row) micros(v int64, unit datum.Unit) (us int64, ok bool) {
	switch unit {
	case datum.Millis:
		return v * 1000, v >= math.MinInt64/1000 && v <= math.MaxInt64/1000
	case datum.Nanos:
		if us = v / 1000; v%1000 < 0 {
			us--
		}
		w.Rounded = w.Rounded || v%1000 != 0
		return us, true
	default:
		return v, true
	}
}

func timestamp(s *Slot, v int64, rep columns.Level) error {
	given, stored := int64(s.typ.Unit), int64(datum.Millis)
	switch s.Stored {
	case columns.TimestampMicros:
		stored = int64(datum.Micros)
	case columns.TimestampNanos:
		stored = int64(datum.Nanos)
		// pandas takes the least number for null, and DuckDB the greatest for infinity.
		if most := (math.MaxInt64 - 1) / (stored / given); v < -most || v > most {
			return errNanos
		}
	default:
	}
	if s.Stored != columns.TimestampNanos && (v < year1*given || v >= year10000*given) {
		return errYears
	}
	s.Column.Int64(rep, v*(stored/given))
	return nil
}

// decimal reports whether the value fits.
func (w *Row) decimal(s *Slot, r datum.Ref, rep columns.Level) bool {
	var whole [9]byte // with room for the sign of a uint64
	unscaled := whole[:]
	if s.typ.Kind == datum.Decimal {
		unscaled = w.Bytes(r)
	} else if binary.BigEndian.PutUint64(whole[1:], uint64(w.Int(r))); s.typ.Kind != datum.Uint64 {
		unscaled = whole[1:]
	}
	if finer := s.Column.Field.Scale - s.typ.Scale; finer > 0 {
		n := datum.BigInt(unscaled)
		unscaled = datum.TwosComplement(new(big.Int).Mul(n, datum.Pow10(finer)))
	}
	return s.Column.Decimal(rep, unscaled)
}
