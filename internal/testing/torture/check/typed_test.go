package check

import (
	"bytes"
	"testing"
)

func TestATypedRowGivesItsValueBackOnlyIfEveryColumnIsRight(t *testing.T) {
	v1, v2 := []byte{0, 0, 0, 0, 1, 6, 2, 'p'}, []byte{0, 0, 0, 0, 2, 6, 2, 'p', 2, 2, 'n'}
	p, junk := []byte("p"), []byte{0xff}
	for name, c := range map[string]struct {
		row   typedRow
		value []byte
		right bool
	}{
		"version 1":                    {typedRow{SchemaID: 1, Count: 3, Payload: p, Value: v1}, v1, true},
		"version 2, its bytes dropped": {typedRow{SchemaID: 2, Count: 3, Payload: p, Note: new("n")}, v2, true},
		"a tombstone":                  {typedRow{}, nil, true},
		"junk, with its error":         {typedRow{Value: junk, Error: "no ID"}, junk, true},
		"junk, with no error":          {typedRow{Value: junk}, junk, false},
		"a wrong column":               {typedRow{SchemaID: 1, Count: 4, Payload: p, Value: v1}, v1, false},
		"wrong bytes":                  {typedRow{SchemaID: 1, Count: 3, Payload: p, Value: v2}, v1, false},
		"a column that was left out":   {typedRow{SchemaID: 2, Count: 3, Payload: p}, v2, false},
		"an order with an error":       {typedRow{SchemaID: 1, Value: v1, Error: "the registry is away"}, v1, false},
	} {
		if got := c.row.raw().Value; bytes.Equal(got, c.value) != c.right {
			t.Errorf("%s gave %q", name, got)
		}
	}
}
