package jsonplan

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/klease-io/klease/segment/typed/internal/datum"
)

// A ConnectPlan is a [datum.Plan] for the payloads of Kafka Connect's JsonConverter.
type ConnectPlan struct{ root *step }

// Type implements datum.Plan.
func (p *ConnectPlan) Type() *datum.Type { return p.root.typ }

// Decode implements datum.Plan.
func (p *ConnectPlan) Decode(tree *datum.Tree, value []byte) error {
	return decode(p.root, true, tree, value)
}

// A connectSchema is the "schema" of an envelope.
type connectSchema struct {
	Type, Name, Field   string
	Fields              []connectSchema
	Items, Keys, Values *connectSchema
	Parameters          map[string]string
}

// CompileConnect takes the "schema" of an envelope.
func CompileConnect(text []byte) (*ConnectPlan, error) {
	var schema connectSchema
	if json.Unmarshal(text, &schema) != nil { // Its error may quote the record.
		return nil, errors.New("it is not a schema of Kafka Connect's")
	}
	root, err := schema.compile(0)
	return &ConnectPlan{root}, err
}

var connectKinds = map[string]datum.Kind{
	"boolean": datum.Bool, "int8": datum.Int32, "int16": datum.Int32, "int32": datum.Int32, "int64": datum.Int64,
	"float": datum.Float, "double": datum.Double, "string": datum.String, "bytes": datum.Bytes,
}

func (c *connectSchema) compile(depth int) (*step, error) {
	if c == nil {
		return nil, errors.New("an array or a map has no schema for what it holds")
	}
	switch kind, plain := connectKinds[c.Type]; {
	case kind == datum.Bytes && c.Name == datum.ConnectDecimal:
		return &step{typ: cmp.Or(datum.DecimalOf(c.Parameters["connect.decimal.precision"], c.Parameters["scale"]), &datum.Type{Kind: datum.JSON})}, nil
	case plain:
		logical := datum.ConnectType(c.Name, kind)
		if logical != nil && !logical.Long {
			return &step{typ: logical}, nil
		}
		return &step{typ: &datum.Type{Kind: kind, Logical: logical}}, nil
	case depth >= datum.MaxDepth || c.Type == "struct" && len(c.Fields) == 0:
		return jsonText(), nil
	case c.Type == "struct":
		return c.record(depth)
	case c.Type == "array":
		item, err := c.Items.compile(depth + 1)
		if err != nil {
			return nil, err
		}
		return &step{typ: &datum.Type{Kind: datum.List, Elem: item.typ}, parts: []*step{item}}, nil
	case c.Type == "map":
		return c.entries(depth)
	}
	return nil, errors.New("its type is none of Kafka Connect's")
}

func (c *connectSchema) record(depth int) (*step, error) {
	s := newRecord(len(c.Fields))
	for i := range c.Fields {
		name := c.Fields[i].Field
		if _, twice := s.byName[name]; twice || len(name) > datum.MaxPath {
			return nil, fmt.Errorf("a field's name comes twice, or is over %d bytes", datum.MaxPath)
		}
		part, err := c.Fields[i].compile(depth + 1)
		if err != nil {
			return nil, datum.InField(name, err)
		}
		s.addField(name, part)
	}
	return s, nil
}

// entries gives a map's step two parts: the value, as for any map, and then the key.
func (c *connectSchema) entries(depth int) (*step, error) {
	key, err := c.Keys.compile(depth + 1)
	if err != nil {
		return nil, err
	}
	value, err := c.Values.compile(depth + 1)
	if err != nil {
		return nil, err
	}
	switch key.typ.Kind {
	case datum.String, datum.Int32, datum.Int64, datum.Bool:
		return &step{typ: &datum.Type{Kind: datum.Map, Key: key.typ, Elem: value.typ}, parts: []*step{value, key}}, nil
	default:
		return jsonText(), nil
	}
}
