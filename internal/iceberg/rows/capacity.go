package rows

import (
	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/decoding"
)

// A share is how much of what a field may have a column holds.
type share int

const (
	noValue share = iota
	someValues
	everyValue
)

// storedAs returns the type of a new column for a field, without children. It is one that all readers take.
func storedAs(f *decoding.Field) columns.Field {
	switch {
	case contentOf(f) == jsonText && len(f.Children) == 0, f.Type == columns.UUID:
		return columns.Field{Type: columns.String}
	case f.Type == columns.TimeMicros:
		return columns.Field{Type: columns.Int64}
	}
	return columns.Field{Type: f.Type, Precision: f.Precision, Scale: f.Scale, Local: f.Local}
}

// contentOf returns what a new column for a field holds.
func contentOf(f *decoding.Field) content {
	switch {
	case f.Type == columns.List || f.Type == columns.Map:
		return contentOf(&f.Children[len(f.Children)-1])
	case f.Type == columns.JSON || f.Type == columns.Group && len(f.Children) == 0: // A struct needs a field.
		return jsonText
	case f.Type == columns.TimeMicros:
		return timeOfDay
	}
	return plain
}

// contentIn returns what a column that klease did not make will hold for its first field.
func contentIn(c *column, f *decoding.Field) content {
	switch have, holds := c.bare().Type, contentOf(f); {
	case have == f.Type && (have == columns.List || have == columns.Map):
		return contentIn(c.children[len(c.children)-1], &f.Children[len(f.Children)-1])
	case len(f.Children) == 0 && (holds == jsonText && have == columns.String || holds == timeOfDay && have == columns.Int64):
		return holds
	}
	return plain
}

// capacity says how much of a field a column holds once it is widened. Iceberg lets no map's key be. A struct's fields each have their own say.
func capacity(c *column, holds content, f *decoding.Field, isKey bool) share {
	switch have := c.bare(); {
	case holds == jsonText && have.Type == columns.String:
		return everyValue
	case have.Type == columns.Map && f.Type == columns.Map:
		return min(capacity(c.children[0], plain, &f.Children[0], true), capacity(c.children[1], holds, &f.Children[1], false))
	case have.Type == columns.List && f.Type == columns.List:
		return capacity(c.children[0], holds, &f.Children[0], false)
	case holds == timeOfDay && have.Type == columns.Int64:
		if f.Type == columns.TimeMicros {
			return everyValue
		}
		return noValue // A plain number would pass for microseconds.
	case isKey:
		return capacityOf(have, f)
	default:
		return capacityOf(widened(have, f), f)
	}
}

// crossings are the pairs of a column's type and another of a field's, other than numbers, that have values in common.
var crossings = map[[2]columns.Type]share{
	{columns.String, columns.UUID}:           everyValue,
	{columns.Bytes, columns.String}:          everyValue,
	{columns.Int64, columns.Int32}:           everyValue,
	{columns.Double, columns.Int32}:          everyValue,
	{columns.Double, columns.Float}:          everyValue,
	{columns.String, columns.Bytes}:          someValues,
	{columns.UUID, columns.String}:           someValues,
	{columns.String, columns.JSON}:           someValues, // a union, or a field with no type
	{columns.Bool, columns.JSON}:             someValues,
	{columns.TimeMicros, columns.TimeMicros}: someValues, // MySQL's times may be over a day long.
}

func capacityOf(have columns.Field, f *decoding.Field) share {
	if s, ok := crossings[[2]columns.Type{have.Type, f.Type}]; ok {
		return s
	}
	switch whole, exact := wholeDigits(f); {
	case have.Type.IsDecimal() && exact && f.Scale <= have.Scale && whole <= have.Precision-have.Scale:
		return everyValue
	case have.Type == f.Type && !f.Type.IsDecimal() && have.Local == f.Local:
		return everyValue
	case isNumber(have.Type) && (isNumber(f.Type) || f.Type == columns.JSON):
		return someValues
	}
	return noValue
}

func isNumber(t columns.Type) bool {
	return t == columns.Int32 || t == columns.Int64 || t == columns.Float || t == columns.Double || t.IsDecimal()
}

// wholeDigits returns how many digits an integer or a decimal may have before its point, and false for any other field.
func wholeDigits(f *decoding.Field) (n int, ok bool) {
	switch f.Type {
	case columns.Int32:
		return 10, true
	case columns.Int64:
		return 19, true
	default:
		return f.Precision - f.Scale, f.Type == columns.Decimal
	}
}

// widened returns the type that Iceberg lets a column take for a field.
func widened(have columns.Field, f *decoding.Field) columns.Field {
	switch whole, exact := wholeDigits(f); {
	case have.Type == columns.Int32 && f.Type == columns.Int64, have.Type == columns.Float && f.Type == columns.Double:
		have.Type = f.Type
	case have.Type.IsDecimal() && exact:
		have.Precision = min(max(have.Precision, whole+have.Scale), columns.MaxPrecision)
	}
	return have
}
