package ls

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/klease-io/klease/internal/storage/files"
)

func (t *Table) dayRange() (first, last string) {
	if len(t.Days) == 0 {
		return "", ""
	}
	return t.Days[0].String(), t.Days[len(t.Days)-1].String()
}

// printTables writes a line for each table, and then one for each of their partitions.
func printTables(w io.Writer, tables []*Table, withLag bool) error {
	grid := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	line := func(withLast bool, cells ...string) {
		if !withLast {
			cells = cells[:len(cells)-1]
		}
		_, _ = fmt.Fprintln(grid, strings.Join(cells, "\t")) // Flush does the writing.
	}
	withDeletes := slices.ContainsFunc(tables, func(t *Table) bool { return t.Deletes > 0 })
	line(withDeletes, strings.Fields("TABLE TOPIC ROWS FILES BYTES DAYS FIRST_DAY LAST_DAY DELETES")...)
	for _, t := range tables {
		first, last := t.dayRange()
		line(withDeletes, spellName(t.Name), spellName(t.Topic), fmt.Sprint(t.Rows), fmt.Sprint(t.Files), spellBytes(t.Bytes),
			fmt.Sprint(len(t.Days)), cmp.Or(first, "-"), cmp.Or(last, "-"), fmt.Sprint(t.Deletes))
	}
	line(true)
	line(withLag, strings.Fields("TABLE PARTITION END LAST SKIPPED LAG")...)
	for _, t := range tables {
		for _, p := range t.Partitions {
			line(withLag, spellName(t.Name), fmt.Sprint(p.Partition), fmt.Sprint(p.End), spellTime(p.Last), spellRanges(p.Skipped), spellLag(p.Lag))
		}
	}
	return grid.Flush()
}

// spellName keeps a name that anyone may have chosen within its cell.
func spellName(name string) string {
	if strings.ContainsAny(name, " \t\n\v\f\"") {
		return fmt.Sprintf("%q", name)
	}
	return name
}

// encodeTable writes an object for the table, and then one for each partition.
func encodeTable(out *json.Encoder, t *Table) error {
	first, last := t.dayRange()
	err := out.Encode(struct {
		Table    string `json:"table"`
		Topic    string `json:"topic"`
		Rows     int64  `json:"rows"`
		Files    int64  `json:"files"`
		Bytes    int64  `json:"bytes"`
		Deletes  int64  `json:"deletes"`
		Days     int    `json:"days"`
		FirstDay string `json:"first_day,omitempty"`
		LastDay  string `json:"last_day,omitempty"`
	}{t.Name, t.Topic, t.Rows, t.Files, t.Bytes, t.Deletes, len(t.Days), first, last})
	for _, p := range t.Partitions {
		if err != nil {
			break
		}
		err = out.Encode(struct {
			Table     string          `json:"table"`
			Topic     string          `json:"topic"`
			Partition int32           `json:"partition"`
			End       int64           `json:"end"`
			Last      json.RawMessage `json:"last_timestamp"`
			Skipped   []files.Range   `json:"skipped"`
			Lag       *int64          `json:"lag,omitempty"`
		}{t.Name, t.Topic, p.Partition, p.End, timestamp(p.Last), append([]files.Range{}, p.Skipped...), p.Lag})
	}
	return err
}
