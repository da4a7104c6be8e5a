package datum

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"time"

	"github.com/go-faster/jx"
)

// MaxText limits the JSON text of one value, in which a schema's long name can be repeated for every byte.
const MaxText = 64 << 20

// ErrTooLong is the error of a record over MaxText.
var ErrTooLong = fmt.Errorf("the record expands to more than %d MiB", MaxText>>20)

// AppendJSON appends a node as JSON text. Bytes are in base64, times are as in RFC 3339, and a
// field that is absent is left out.
func (t *Tree) AppendJSON(b []byte, r Ref, typ *Type) ([]byte, error) {
	if len(b) > MaxText {
		return b, ErrTooLong
	}
	if !t.Has(r) {
		return append(b, "null"...), nil
	}
	switch typ.Kind {
	case Record:
		return t.appendRecord(b, r, typ)
	case List:
		return t.appendList(b, r, typ)
	case Map:
		return t.appendMap(b, r, typ)
	case Union:
		i, child := t.Branch(r)
		branch := typ.Fields[i]
		if branch.Name == "" {
			return t.AppendJSON(b, child, branch.Type)
		}
		b, err := t.AppendJSON(append(appendString(append(b, '{'), branch.Name), ':'), child, branch.Type)
		return append(b, '}'), err
	default:
		return t.appendScalar(b, r, typ), nil
	}
}

func (t *Tree) appendRecord(b []byte, r Ref, typ *Type) (_ []byte, err error) {
	b = append(b, '{')
	empty := len(b)
	for i, f := range typ.Fields {
		field := t.Fields(r) + Ref(i)
		if t.Absent(field) {
			continue
		}
		if b, err = t.AppendJSON(append(appendString(comma(b, empty), f.Name), ':'), field, f.Type); err != nil {
			return b, err
		}
	}
	return append(b, '}'), nil
}

func (t *Tree) appendList(b []byte, r Ref, typ *Type) (_ []byte, err error) {
	b = append(b, '[')
	empty := len(b)
	for elem := t.First(r); elem != Root; elem = t.Next(elem) {
		if b, err = t.AppendJSON(comma(b, empty), elem, typ.Elem); err != nil {
			return b, err
		}
	}
	return append(b, ']'), nil
}

func (t *Tree) appendMap(b []byte, r Ref, typ *Type) (_ []byte, err error) {
	t.DropRepeatedKeys(r, typ.Key)
	b = append(b, '{')
	empty := len(b)
	for key := t.First(r); key != Root; key = t.Next(key) {
		if b = comma(b, empty); typ.Key.Kind == String {
			b = t.appendScalar(b, key, typ.Key)
		} else {
			b = append(t.appendScalar(append(b, '"'), key, typ.Key), '"')
		}
		if b, err = t.AppendJSON(append(b, ':'), key+1, typ.Elem); err != nil {
			return b, err
		}
	}
	return append(b, '}'), nil
}

func comma(b []byte, empty int) []byte {
	if len(b) > empty {
		return append(b, ',')
	}
	return b
}

func (t *Tree) appendScalar(b []byte, r Ref, typ *Type) []byte {
	switch typ.Kind {
	case Bool:
		return strconv.AppendBool(b, t.Int(r) != 0)
	case Int32, Int64:
		return strconv.AppendInt(b, t.Int(r), 10)
	case Uint64:
		return strconv.AppendUint(b, uint64(t.Int(r)), 10)
	case Float:
		return appendFloat(b, t.Float(r), 32)
	case Double:
		if t.KeepsText(typ) {
			return append(b, t.Bytes(r)...)
		}
		return appendFloat(b, t.Float(r), 64)
	case Decimal:
		return append(b, decimalText(t.Bytes(r), typ.Scale)...)
	case JSON:
		return append(b, t.Bytes(r)...)
	case String:
		w := jx.Writer{Buf: b}
		w.ByteStr(t.Bytes(r))
		return w.Buf
	case Enum:
		if symbol, ok := typ.Symbols[t.Int(r)]; ok {
			return appendString(b, symbol)
		}
		return append(strconv.AppendInt(append(b, '"'), t.Int(r), 10), '"')
	case Null:
		return append(b, "null"...)
	default:
		return append(t.appendPlain(append(b, '"'), r, typ), '"')
	}
}

// appendPlain appends the kinds that are strings in JSON, and need no escapes.
func (t *Tree) appendPlain(b []byte, r Ref, typ *Type) []byte {
	switch typ.Kind {
	case Date:
		return time.Unix(t.Int(r)*86400, 0).UTC().AppendFormat(b, time.DateOnly)
	case Time:
		return typ.Unit.time(t.Int(r)).AppendFormat(b, "15:04:05.999999999")
	case Timestamp:
		if b = typ.Unit.time(t.Int(r)).AppendFormat(b, "2006-01-02T15:04:05.999999999"); !typ.Local {
			b = append(b, 'Z')
		}
		return b
	case UUID:
		id := t.Bytes(r)
		b = hex.AppendEncode(b, id[:4])
		for _, part := range [][]byte{id[4:6], id[6:8], id[8:10], id[10:]} {
			b = hex.AppendEncode(append(b, '-'), part)
		}
		return b
	default:
		return base64.StdEncoding.AppendEncode(b, t.Bytes(r))
	}
}

// AppendSymbol appends the name of an Enum's number, or else its digits.
func (typ *Type) AppendSymbol(b []byte, number int64) []byte {
	if symbol, ok := typ.Symbols[number]; ok {
		return append(b, symbol...)
	}
	return strconv.AppendInt(b, number, 10)
}

func (u Unit) time(n int64) time.Time {
	return time.Unix(n/int64(u), n%int64(u)*int64(Nanos/u)).UTC()
}

func appendString(b []byte, s string) []byte {
	w := jx.Writer{Buf: b}
	w.Str(s)
	return w.Buf
}

// appendFloat spells what JSON has no number for as Protobuf's JSON does.
func appendFloat(b []byte, v float64, bits int) []byte {
	switch size := math.Abs(v); {
	case math.IsNaN(v):
		return append(b, `"NaN"`...)
	case math.IsInf(v, 1):
		return append(b, `"Infinity"`...)
	case math.IsInf(v, -1):
		return append(b, `"-Infinity"`...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(b, v, 'e', -1, bits)
	}
	return strconv.AppendFloat(b, v, 'f', -1, bits)
}

func decimalText(twos []byte, scale int) string {
	return new(big.Rat).SetFrac(BigInt(twos), Pow10(scale)).FloatString(scale)
}
