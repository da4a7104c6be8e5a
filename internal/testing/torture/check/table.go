package check

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

// A Reading is what a program that is not klease has found in a table.
type Reading struct {
	Reader  string // its name, and when it read
	Failure string // why it could not read the table, if it could not
	Rows    Records
}

// ReadTableRows parses a reader's rows, which are JSON objects with the timestamp in microseconds.
func ReadTableRows(r io.Reader, isTyped bool) (Records, error) {
	rows := Records{}
	for lines := json.NewDecoder(r); ; {
		var t typedRow
		if err := lines.Decode(&t); errors.Is(err, io.EOF) {
			rows.Sort()
			return rows, nil
		} else if err != nil {
			return nil, err
		}
		got := row{t.Partition, t.Offset, t.Timestamp, t.Key, t.Value, t.Headers}
		if isTyped {
			got = t.raw()
		}
		if got.Timestamp /= 1000; t.Timestamp%1000 != 0 {
			got.Timestamp = -1 // Kafka has no such time, so the record must show as altered.
		}
		rows.Add(got.Partition, got.record())
	}
}

// vouched returns the segments that the table has told a worker of, in order. A table does not keep them apart,
// so those that a command or a killed worker stored may be missing.
func vouched(events []history.Event) []Segment {
	named := map[string]Segment{}
	for _, e := range events {
		if e.Kind == history.Created || e.Kind == history.Stored {
			named[e.Text] = Segment{Name: e.Text, Partition: e.Partition, Start: e.Start, End: e.Next}
		}
	}
	return slices.SortedFunc(maps.Values(named), func(a, b Segment) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End))
	})
}

func (r *Report) checkTable(e Evidence) {
	for _, reading := range e.Readings {
		if reading.Failure != "" {
			r.violate(Readable, "%s: %s", reading.Reader, reading.Failure)
			continue
		}
		r.compareRows(e, reading.Rows, reading.Reader+": ")
	}

	before := map[int32]Segment{}
	for _, s := range e.Segments {
		if s.Start < before[s.Partition].End {
			r.violate(Chain, "the table vouched for %s, and for %s", before[s.Partition].Name, s.Name)
		}
		before[s.Partition] = s
	}

	made := map[string]bool{}
	for _, event := range e.Events {
		if event.Kind == history.Versioned {
			if made[event.Text] {
				r.Counts[VersionCameFree]++
			}
			made[event.Text] = true
		}
	}
}
