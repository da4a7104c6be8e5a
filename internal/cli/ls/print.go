package ls

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/internal/storage/recordline"
)

// maxRanges keeps a line of the table short. JSON has every range.
const maxRanges = 3

// Print writes the folders' partitions, and then the tables.
func (s Summary) Print(w io.Writer, withLag bool) error {
	if len(s.Tables) == 0 {
		return printPartitions(w, s.Partitions, withLag)
	}
	if len(s.Partitions) > 0 {
		if err := printPartitions(w, s.Partitions, withLag); err != nil {
			return err
		}
		_, _ = fmt.Fprintln(w) // The next write fails too.
	}
	return printTables(w, s.Tables, withLag)
}

// printPartitions writes a line for each partition. Its offsets include the last.
func printPartitions(w io.Writer, partitions []Partition, withLag bool) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	typed := slices.ContainsFunc(partitions, func(p Partition) bool { return p.Typed })
	line := func(cells []string, lag, errors, newFields string) {
		if withLag {
			cells = append(cells, lag)
		}
		if typed {
			cells = append(cells, errors, newFields)
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) // Flush does the writing.
	}
	line(strings.Fields("TOPIC PARTITION SEGMENTS OFFSETS ROWS BYTES FIRST LAST SKIPPED"), "LAG", "ERRORS", "NEW_FIELDS")
	for _, p := range partitions {
		offsets := "-"
		if p.Segments > 0 {
			offsets = spellRanges([]files.Range{{Start: p.Start, End: p.End}})
		}
		line([]string{
			p.Topic, fmt.Sprint(p.Partition), fmt.Sprint(p.Segments), offsets, fmt.Sprint(p.Rows),
			spellBytes(p.Bytes), spellTime(p.First), spellTime(p.Last), spellRanges(p.Skipped),
		}, spellLag(p.Lag), fmt.Sprint(p.Errors), fmt.Sprint(p.NewFields))
	}
	return table.Flush()
}

func spellBytes(n int64) string { return strings.ReplaceAll(humanize.IBytes(uint64(n)), " ", "") }

func spellLag(lag *int64) string {
	if lag == nil {
		return "?"
	}
	return fmt.Sprint(*lag)
}

func spellTime(t *time.Time) string {
	if t == nil || kafka.Millis(*t) == kafka.NoTimestamp {
		return "-"
	}
	return t.UTC().Format(time.RFC3339)
}

func spellRanges(ranges []files.Range) string {
	var parts []string
	for _, r := range ranges[:min(len(ranges), maxRanges)] {
		parts = append(parts, fmt.Sprintf("%d-%d", r.Start, r.End-1))
	}
	if len(ranges) > maxRanges {
		parts = append(parts, fmt.Sprintf("+%d", len(ranges)-maxRanges))
	}
	return cmp.Or(strings.Join(parts, ","), "-")
}

func timestamp(t *time.Time) json.RawMessage {
	if t == nil {
		return nil
	}
	return recordline.AppendTimestamp(nil, *t)
}

// PrintJSON writes an object on a line for each partition and each table. Its ends are excluded, as in an Info.
func (s Summary) PrintJSON(w io.Writer) error {
	out := json.NewEncoder(w)
	for _, p := range s.Partitions {
		var errors, newFields *int64
		if p.Typed {
			errors, newFields = &p.Errors, &p.NewFields
		}
		err := out.Encode(struct {
			Topic     string          `json:"topic"`
			Partition int32           `json:"partition"`
			Segments  int             `json:"segments"`
			Start     int64           `json:"start"`
			End       int64           `json:"end"`
			Rows      int64           `json:"rows"`
			Bytes     int64           `json:"bytes"`
			First     json.RawMessage `json:"first_timestamp"`
			Last      json.RawMessage `json:"last_timestamp"`
			Skipped   []files.Range   `json:"skipped"`
			Lag       *int64          `json:"lag,omitempty"`
			Errors    *int64          `json:"errors,omitempty"`
			NewFields *int64          `json:"new_fields,omitempty"`
		}{
			p.Topic, p.Partition, p.Segments, p.Start, p.End, p.Rows, p.Bytes,
			timestamp(p.First), timestamp(p.Last), append([]files.Range{}, p.Skipped...), p.Lag, errors, newFields,
		})
		if err != nil {
			return err
		}
	}
	for _, t := range s.Tables {
		if err := encodeTable(out, t); err != nil {
			return err
		}
	}
	return nil
}
