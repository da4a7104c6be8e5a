package verify

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/klease-io/klease/internal/cli/catalog"
)

// A Report is what a Verifier found.
type Report struct {
	folders  []*folder
	tables   []findings
	faults   []*catalog.Fault // of no one chain
	compared bool
}

// Faults is the error for a store that is not sound.
type Faults struct{ all []*catalog.Fault }

// Count says how many there are.
func (f *Faults) Count() string { return fmt.Sprint("faults found: ", len(f.all)) }

// Error names the first few.
func (f *Faults) Error() string {
	text := f.Count()
	for _, fault := range f.all[:min(len(f.all), 3)] {
		text += "\n" + fault.Error()
	}
	return text
}

// ErrUnchecked is the error for tables that have no fault, as far as they could be read.
var ErrUnchecked = errors.New("no fault was found, but not everything could be checked")

// Print writes a line for each chain, skipped range and fault. If there are faults, its error is a *Faults.
func (r *Report) Print(w io.Writer) error {
	var text strings.Builder
	faults := slices.Clone(r.faults)
	var rows, segments int64
	for _, f := range r.folders {
		for _, c := range f.chains {
			faults = append(faults, c.faults...)
			if c.end > 0 { // Else none of it could be read.
				rows, segments = rows+c.rows, segments+c.segments
				r.printChain(&text, c)
			}
		}
		for _, note := range f.notes {
			fmt.Fprintln(&text, note)
		}
	}
	line := func(kind, s string) { // A file's name must not pass for a line of ours.
		fmt.Fprintln(&text, kind+strings.ReplaceAll(s, "\n", `\n`))
	}
	var total findings
	for _, t := range r.tables {
		for _, s := range t.lines {
			line("", s)
		}
		faults, total.unchecked = append(faults, t.faults...), append(total.unchecked, t.unchecked...)
		total.rowCount, total.fileCount, total.missing = total.rowCount+t.rowCount, total.fileCount+t.fileCount, total.missing+t.missing
	}
	for _, s := range total.unchecked {
		line("NOT CHECKED: ", s)
	}
	for _, f := range faults {
		line("FAULT: ", f.Error())
	}
	var amounts []string
	if len(r.folders) > 0 {
		amounts = append(amounts, Amount(rows, segments))
	}
	if len(r.tables) > 0 {
		amounts = append(amounts, rowsIn(total.rowCount, total.fileCount)+" of "+plural(int64(len(r.tables)), "table"))
	}
	var verdict error
	switch amount := strings.Join(amounts, ", and "); {
	case len(faults) > 0:
		verdict = &Faults{faults}
	case len(total.unchecked) > 0:
		verdict = ErrUnchecked
	case total.missing > 0: // Deleting rows is a table's purpose, so it must not fail every later check.
		line("no fault: ", amount+"; someone may have deleted the "+plural(total.missing, "row")+" missing")
	default:
		line("ok: ", amount)
	}
	if _, err := io.WriteString(w, text.String()); err != nil {
		return err
	}
	return verdict
}

func andTheSame(valuesOmitted bool) string {
	if valuesOmitted {
		return " and the same in all but their values, which cannot be compared under --omit"
	}
	return " and the same"
}

func (r *Report) printChain(text *strings.Builder, c *chain) {
	fmt.Fprintf(text, "%s partition %d: offsets %d through %d, %s", c.Topic, c.Partition, c.start, c.end-1, Amount(c.rows, c.segments))
	if r.compared {
		fmt.Fprintf(text, ", %d of them still in Kafka%s", c.compared, andTheSame(c.omitted))
	}
	text.WriteString("\n")
	for _, s := range c.skipped {
		fmt.Fprintf(text, "  skipped offsets %d through %d\n", s.Start, s.End-1)
	}
	if c.unexplained > 0 {
		fmt.Fprintln(text, unexplained(c.unexplained))
	}
}

func unexplained(rows int64) string {
	return fmt.Sprintf("  Kafka lacks %d of them, which is right only if the topic is compacted; it takes the DescribeConfigs permission to tell", rows)
}

// Amount spells out so many rows in so many segments.
func Amount(rows, segments int64) string {
	return plural(rows, "row") + " in " + plural(segments, "segment")
}

func rowsIn(rows, files int64) string { return plural(rows, "row") + " in " + plural(files, "file") }

func plural(n int64, word string) string {
	return fmt.Sprint(n, " ", english.PluralWord(int(n), word, ""))
}
