package jsonplan

import (
	"bytes"
	"errors"
	"strconv"
)

var (
	errFraction = errors.New("it has a fraction, and the schema says integer")
	errInt64    = errors.New("the integer does not fit 64 bits")
	errDouble   = errors.New("the number does not fit a double")
)

// wholeNumber reads a valid JSON number exactly, however it is spelled: 1000, 1000.0 or 1e3.
func wholeNumber(text []byte) (int64, error) {
	if d, end := decimalAt(text, 0); end != failed && d.scale == 0 {
		return d.whole, nil
	}
	var buf [32]byte
	digits, exponent := significant(buf[:0], text)
	switch {
	case len(digits) == 0:
		return 0, nil
	case exponent < 0:
		return 0, errFraction
	case len(digits)+exponent > 19:
		return 0, errInt64
	}
	var size uint64
	for _, c := range digits {
		size = size*10 + uint64(c-'0')
	}
	for range exponent {
		size *= 10
	}
	switch {
	case text[0] == '-' && size <= 1<<63:
		return -int64(size), nil
	case size < 1<<63:
		return int64(size), nil
	}
	return 0, errInt64
}

// double reads a valid JSON number. It is rounded if the double, printed, would be another number.
func double(text []byte) (v float64, rounded bool, err error) {
	if d, end := decimalAt(text, 0); end != failed {
		if v, ok := d.double(); ok {
			return v, false, nil
		}
	}
	if v, err = strconv.ParseFloat(string(text), 64); err != nil {
		return 0, false, errDouble
	}
	var a, b, printed [32]byte
	theirs, _ := significant(a[:0], text)
	shortest, _ := significant(b[:0], strconv.AppendFloat(printed[:0], v, 'e', -1, 64))
	if len(theirs) == 0 || bytes.Equal(theirs, shortest) {
		return v, false, nil
	}
	if len(theirs) > 17 {
		return v, true, nil
	}
	// Some producers print all 17 digits, as in 0.10000000000000001.
	ours, _ := significant(b[:0], strconv.AppendFloat(printed[:0], v, 'e', len(theirs)-1, 64))
	return v, !bytes.Equal(theirs, ours), nil
}

// A decimal is the usual number, of at most 18 digits and no exponent: whole / 10^scale.
type decimal struct {
	whole int64
	scale int
}

// decimalAt reads the number that starts at in[at], and returns its end, or failed if it is no decimal.
func decimalAt(in []byte, at int) (d decimal, end int) {
	negative := in[at] == '-'
	if negative {
		at++
	}
	d.whole, end = digitsAt(in, at, 0)
	digits := end - at
	if digits == 0 || digits > 1 && in[at] == '0' {
		return d, failed
	}
	if point := end; point < len(in) && in[point] == '.' {
		d.whole, end = digitsAt(in, point+1, d.whole)
		if d.scale = end - point - 1; d.scale == 0 {
			return d, failed
		}
	}
	if digits+d.scale > 18 || end < len(in) && (in[end] == 'e' || in[end] == 'E') {
		return d, failed
	}
	if negative {
		d.whole = -d.whole
	}
	return d, end
}

// digitsAt appends the digits from in[at] on to those of v.
func digitsAt(in []byte, at int, v int64) (_ int64, end int) {
	for ; at < len(in) && in[at]-'0' <= 9; at++ {
		v = v*10 + int64(in[at]-'0')
	}
	return v, at
}

var powers = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17}

// double divides two exact doubles, which gives the nearest. Up to 15 digits it prints as d again. A zero has lost its sign.
func (d decimal) double() (v float64, ok bool) {
	return float64(d.whole) / powers[d.scale], d.whole != 0 && -1e15 < d.whole && d.whole < 1e15
}

// significant gives a number's size as digits × 10^exponent, with no zero at either end of the digits.
func significant(buf, text []byte) (digits []byte, exponent int) {
	if e := bytes.IndexAny(text, "eE"); e >= 0 {
		exponent, _ = strconv.Atoi(string(text[e+1:])) // Out of range, it gives the nearest int.
		text, exponent = text[:e], min(max(exponent, -1<<30), 1<<30)
	}
	whole, fraction, _ := bytes.Cut(bytes.TrimPrefix(text, []byte("-")), []byte("."))
	all := append(append(buf, whole...), fraction...)
	digits = bytes.TrimRight(all, "0")
	return bytes.TrimLeft(digits, "0"), exponent - len(fraction) + len(all) - len(digits)
}
