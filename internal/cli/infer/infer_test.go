package infer_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/klease-io/klease/internal/cli/infer"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

// draft returns the schema of the field f, given its values, and the warnings.
func draft(t *testing.T, values ...string) (schema, warnings string) {
	t.Helper()
	var d infer.Draft
	for _, value := range values {
		d.Add([]byte(`{"f":` + value + `}`))
	}
	kt.Equal(t, "records that are JSON", d.JSON, len(values))
	text, said := d.Schema()
	var whole struct{ Properties struct{ F json.RawMessage } }
	var compact bytes.Buffer
	kt.Must(t, json.Unmarshal(text, &whole))
	kt.Must(t, json.Compact(&compact, whole.Properties.F))
	return compact.String(), strings.Join(said, "\n")
}

func TestAFieldGetsTheTypeThatHoldsAllItsValues(t *testing.T) {
	for want, values := range map[string][]string{
		`{"type":"integer"}`:                          {`1`, `-9223372036854775808`},
		`{"type":"number"}`:                           {`1`, `1.0`},
		`{"type":["number","null"]}`:                  {`9223372036854775808`, `null`},
		`{"type":"string","format":"date-time"}`:      {`"2026-01-31T08:00:00.5+01:00"`},
		`{"type":"string","format":"date"}`:           {`"2026-01-31"`},
		`{"type":"string"}`:                           {`"2026-01-31"`, `"2026-01-31T08:00:00Z"`},
		`{"type":"array"}`:                            {`[]`},
		`{"type":"array","items":{"type":"boolean"}}`: {`[]`, `[true]`},
		`{"type":"object","properties":{"z":{"type":"integer"},"a\"":{"type":"string"}}}`: {`{"z":1}`, `{"a\"":"x","z":2}`},
	} {
		schema, warnings := draft(t, values...)
		kt.Equal(t, fmt.Sprint(values), schema+warnings, want)
	}
}

func TestAFieldWithMixedTypesIsLeftUntypedWithAWarning(t *testing.T) {
	for want, values := range map[string][]string{
		`field "f" has mixed types (integer, string)`:   {`1`, `"1"`},
		`field "f[].a" has mixed types (array, object)`: {`[{"a":{}},{"a":[]}]`},
		`field "f" is always null`:                      {`null`},
		`is nested too deep`:                            {strings.Repeat("[", 5000) + strings.Repeat("]", 5000)},
	} {
		schema, warnings := draft(t, values...)
		kt.Equal(t, schema+warnings, strings.Contains(warnings, want) && strings.Contains(schema, `{"$comment":"Untyped`), true)
	}
}

func TestAnObjectWhoseNamesAreDataIsAMap(t *testing.T) {
	values := []string{`{"first":{"early":true}}`}
	for i := range 600 {
		values = append(values, fmt.Sprintf(`{"user%d":{"n":1}}`, i))
	}
	schema, _ := draft(t, values...)
	kt.Equal(t, "the schema", schema, `{"type":"object","additionalProperties":{"type":"object","properties":{"early":{"type":"boolean"},"n":{"type":"integer"}}}}`)
}
