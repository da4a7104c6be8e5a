package columns

import (
	"encoding/binary"
	"math/bits"
)

type uint128 struct{ high, low uint64 }

var powersOfTen = func() (powers [MaxPrecision + 1]uint128) {
	powers[0].low = 1
	for i := 1; i < len(powers); i++ {
		carry, low := bits.Mul64(powers[i-1].low, 10)
		powers[i] = uint128{powers[i-1].high*10 + carry, low}
	}
	return powers
}()

// Decimal adds a value, given without its scale as a big-endian number in two's complement, of any length.
// It adds nothing, and returns false, if the number has more digits than the column's precision.
func (c *Column) Decimal(rep Level, unscaled []byte) bool {
	var sign byte
	if len(unscaled) > 0 && unscaled[0] >= 0x80 {
		sign = 0xff
	}
	var wide [16]byte
	for len(unscaled) > len(wide) && unscaled[0] == sign {
		unscaled = unscaled[1:]
	}
	if len(unscaled) > len(wide) {
		return false
	}
	for i := range wide {
		wide[i] = sign
	}
	copy(wide[len(wide)-len(unscaled):], unscaled)
	return (wide[0]^sign) < 0x80 && c.addDecimal(rep, wide)
}

func (c *Column) addDecimal(rep Level, wide [16]byte) bool {
	if !c.Field.Type.IsDecimal() {
		c.misuse("a decimal")
		return true
	}
	size := uint128{binary.BigEndian.Uint64(wide[:]), binary.BigEndian.Uint64(wide[8:])}
	if wide[0] >= 0x80 {
		low, borrow := bits.Sub64(0, size.low, 0)
		size = uint128{-size.high - borrow, low}
	}
	if limit := powersOfTen[c.Field.Precision]; size.high > limit.high || (size.high == limit.high && size.low >= limit.low) {
		return false
	}
	switch low := binary.BigEndian.Uint64(wide[8:]); c.Field.Type {
	case Decimal32:
		c.Int32(rep, int32(low))
	case Decimal64:
		c.Int64(rep, int64(low))
	default:
		c.addLevels(rep, c.Definition)
		c.Values = append(c.Values, wide[len(wide)-c.Field.Width():]...)
	}
	return true
}
