// Package order is the value of a typed run's records: Avro, in two versions, behind a registry's ID.
package order

import (
	"encoding/binary"
	"fmt"
)

// IDs is how many the registry has, from 1. The odd ones are version 1, and the even ones version 2.
// There are many so that a worker keeps meeting one that it must ask for.
const IDs = 2000

// An Order has the columns of both versions. Version 2 widens Count from int to long, and adds Note.
type Order struct {
	SchemaID int32
	Count    int64
	Payload  []byte
	Note     *string
}

// Schema returns the text that has this ID.
func Schema(id int) string {
	fields := `{"name":"count","type":"int"},{"name":"payload","type":"bytes"}`
	if id%2 == 0 {
		fields = `{"name":"count","type":"long"},{"name":"payload","type":"bytes"},{"name":"note","type":["null","string"],"default":null}`
	}
	return fmt.Sprintf(`{"type":"record","name":"Order","doc":"number %d","fields":[%s]}`, id, fields)
}

// Value returns the record's value. Avro's numbers are Go's varints.
func (o Order) Value() []byte {
	b := binary.BigEndian.AppendUint32([]byte{0}, uint32(o.SchemaID))
	b = appendBytes(binary.AppendVarint(b, o.Count), o.Payload)
	switch {
	case o.Note != nil:
		return appendBytes(binary.AppendVarint(b, 1), []byte(*o.Note))
	case o.SchemaID%2 == 0:
		return binary.AppendVarint(b, 0)
	}
	return b
}

func appendBytes(b, field []byte) []byte {
	return append(binary.AppendVarint(b, int64(len(field))), field...)
}
