package parquetfile

import (
	"errors"
	"fmt"

	"github.com/parquet-go/parquet-go/encoding/thrift"

	"github.com/klease-io/klease/internal/storage/columns"
)

const (
	maxThriftDepth = 16
	maxThriftList  = 2*columns.MaxDepth*columns.MaxLeaves + 1 // the largest schema
)

// unmarshalThrift decodes the structure at the start of data, and returns its size. Strings in v point into data.
//
// parquet-go's decoder allocates any list length that the data claims, and has no limit on nesting,
// so walkThrift checks the data first.
func unmarshalThrift[T pageHeader | storedFooter](data []byte, v *T) (int, error) {
	var protocol thrift.CompactProtocol
	r := protocol.NewReaderFromBytes(data)
	if err := walkThrift(r, thrift.STRUCT, 0); err != nil {
		return 0, err
	}
	decoder := thrift.NewDecoder(protocol.NewReaderFromBytes(data))
	decoder.SetStrict(true)
	return r.BytesRead(), decoder.Decode(v)
}

// walkThrift passes over one value, allocating nothing. It knows only the types that a Writer uses.
func walkThrift(r thrift.Reader, t thrift.Type, depth int) (err error) {
	if depth > maxThriftDepth {
		return errors.New("structures are nested too deep")
	}
	switch t {
	case thrift.I16, thrift.I32, thrift.I64:
		_, err = r.ReadInt64()
	case thrift.BINARY:
		_, err = r.ReadBytes()
	case thrift.LIST:
		var list thrift.List
		if list, err = r.ReadList(); err == nil && list.Size > maxThriftList {
			return fmt.Errorf("a list of %d items is over the limit of %d", list.Size, maxThriftList)
		}
		for i := int32(0); i < list.Size && err == nil; i++ {
			err = walkThrift(r, list.Type, depth+1)
		}
	case thrift.STRUCT:
		for err == nil {
			var field thrift.Field
			if field, err = r.ReadField(); err != nil || field.Type == thrift.STOP {
				if err == nil && field.ID != 0 {
					return errors.New("a structure has no proper end")
				}
				break
			}
			if field.Type != thrift.TRUE && field.Type != thrift.FALSE { // these are their own values
				err = walkThrift(r, field.Type, depth+1)
			}
		}
	default:
		err = fmt.Errorf("unexpected Thrift type %d", t)
	}
	return err
}
