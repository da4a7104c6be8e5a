package avroplan

import (
	"encoding/json"

	"github.com/klease-io/klease/segment/typed/internal/datum"
)

// CompileRegistered is Compile for a registry's schema, and the values that come with its ID.
func CompileRegistered(text string, references []string) (*Plan, error) {
	var plain []string
	for _, reference := range references {
		plain = append(plain, withoutDefaults(reference))
	}
	p, err := Compile(withoutDefaults(text), plain)
	if err != nil {
		return nil, err
	}
	// Confluent's serializers write a value that is just bytes with no length.
	if kind := p.root.typ.Kind; p.root.op == opBytes && (kind == datum.Bytes || kind == datum.Decimal) {
		p.root.op = opRest
	}
	return p, nil
}

// withoutDefaults drops what decoding never uses. Registries hold schemas whose defaults do not fit their types,
// and decimals that cannot be.
func withoutDefaults(text string) string {
	var schema any
	if json.Unmarshal([]byte(text), &schema) != nil {
		return text
	}
	dropDefaults(schema)
	plain, _ := json.Marshal(schema) // It came from JSON.
	return string(plain)
}

func dropDefaults(node any) {
	switch node := node.(type) {
	case map[string]any:
		delete(node, "default")
		precision, _ := node["precision"].(float64)
		scale, _ := node["scale"].(float64)
		if node["logicalType"] == "decimal" && (precision < 1 || scale < 0 || scale > precision) {
			delete(node, "logicalType") // The specification says to ignore it.
		}
		for _, child := range node {
			dropDefaults(child)
		}
	case []any:
		for _, child := range node {
			dropDefaults(child)
		}
	}
}
