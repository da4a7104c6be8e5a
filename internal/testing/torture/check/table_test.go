package check

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	h "github.com/klease-io/klease/internal/testing/torture/history"
)

// inTable makes the sound run one that wrote a table, and then changes it.
func inTable(c change) change {
	return func(e *Evidence) {
		for _, reader := range []string{"one", "another"} {
			e.Readings = append(e.Readings, Reading{Reader: reader, Rows: Records{0: slices.Clone(e.Acknowledged[0])}})
		}
		e.Segments, e.Events[stored] = nil, h.Event{Kind: h.Stored, Text: "second", Start: 2, Next: 5}
		c(e)
	}
}

func TestEachFaultOfATableBreaksItsRule(t *testing.T) {
	rows := func(records ...Record) change { return func(e *Evidence) { e.Readings[1].Rows[0] = records } }
	a, b, c := Record{0, 10}, Record{1, 11}, Record{3, 13}
	for name, test := range map[string]struct {
		change change
		want   []Rule
	}{
		"none":                          {rows(a, b, c), nil},
		"the segment before":            {insert(healed, h.Event{Kind: h.Created, Text: "first", Next: 2}), nil},
		"a row that one reader lacks":   {rows(a, c), []Rule{ExactlyOnce}},
		"a row that one reader repeats": {rows(a, b, b, c), []Rule{ExactlyOnce}},
		"a row with another value":      {rows(a, Record{1, 99}, c), []Rule{ExactlyOnce}},
		"an aborted row":                {rows(a, b, Record{2, 12}, c), []Rule{NoAborted}},
		"a reader that fails":           {func(e *Evidence) { e.Readings[0] = Reading{Failure: "no such file"} }, []Rule{Readable}},
		"segments that overlap":         {insert(healed, h.Event{Kind: h.Created, Text: "rival", Next: 3}), []Rule{Chain}},
		"a commit before its segment":   {swap(stored, builderSent), []Rule{CommitStored}},
	} {
		if got := brokenAfter(inTable(test.change)); !slices.Equal(got, test.want) {
			t.Errorf("%s broke %v, want %v", name, got, test.want)
		}
	}
}

func TestAReadersRowMatchesItsRecordOnlyIfAllOfItDoes(t *testing.T) {
	const line = `{"Partition":2,"Offset":7,"Timestamp":5000,"Key":"","Value":"dg==","Headers":[{"Key":"aA==","Value":null}]}`
	sent := &kgo.Record{Partition: 2, Offset: 7, Timestamp: time.UnixMilli(5), Key: []byte{}, Value: []byte("v"), Headers: []kgo.RecordHeader{{Key: "h"}}}
	for text, want := range map[string]bool{
		line:                                     true,
		strings.Replace(line, "5000", "5001", 1): false,
		strings.Replace(line, `""`, "null", 1):   false,
		strings.Replace(line, "null", `""`, 1):   false,
	} {
		rows, err := ReadTableRows(strings.NewReader(text), false)
		if got := rows.Holds(2, Record{7, h.Of(sent)}); err != nil || got != want {
			t.Errorf("%s: matches is %v, want %v; error %v", text, got, want, err)
		}
	}
}
