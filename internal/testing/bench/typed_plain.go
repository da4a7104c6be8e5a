package main

import (
	stock "github.com/parquet-go/parquet-go"
	"github.com/twmb/franz-go/pkg/kgo"
)

func (f field) node() stock.Node {
	group := stock.Group{}
	for _, part := range f.fields {
		group[part.name] = stock.Optional(part.node())
	}
	return map[string]stock.Node{
		"long": stock.Int(64), "double": stock.Leaf(stock.DoubleType), "string": stock.String(), "record": group, "array": stock.List(group),
	}[f.kind]
}

// mapLoop is for a schema that is not compiled in: it decodes each order to a map, which parquet-go writes.
func mapLoop(c codec) plainLoop[object] {
	columns := order.node().(stock.Group)
	columns["kafka_partition"], columns["kafka_offset"], columns["kafka_timestamp"] = stock.Int(32), stock.Int(64), stock.Int(64)
	return plainLoop[object]{
		options: []stock.WriterOption{stock.NewSchema("order", columns), stock.Compression(&stock.Snappy)},
		step:    256,
		row: func(r *kgo.Record) (object, error) {
			row, err := c.decode(r.Value[len(c.frame):])
			if err == nil {
				row["kafka_partition"], row["kafka_offset"], row["kafka_timestamp"] = r.Partition, r.Offset, r.Timestamp.UnixMilli()
			}
			return row, err
		},
	}
}
