package verify

import (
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
	for _, f := range faults {
		fmt.Fprintf(&text, "FAULT: %s\n", strings.ReplaceAll(f.Error(), "\n", `\n`)) // A file's name must not pass for a line of ours.
	}
	if len(faults) == 0 {
		fmt.Fprintf(&text, "ok: %s\n", Amount(rows, segments))
	}
	if _, err := io.WriteString(w, text.String()); err != nil || len(faults) == 0 {
		return err
	}
	return &Faults{faults}
}

func (r *Report) printChain(text *strings.Builder, c *chain) {
	fmt.Fprintf(text, "%s partition %d: offsets %d through %d, %s", c.Topic, c.Partition, c.start, c.end-1, Amount(c.rows, c.segments))
	if r.compared {
		fmt.Fprintf(text, ", %d of them still in Kafka and the same", c.compared)
	}
	text.WriteString("\n")
	for _, s := range c.skipped {
		fmt.Fprintf(text, "  skipped offsets %d through %d\n", s.Start, s.End-1)
	}
	if c.unexplained > 0 {
		fmt.Fprintf(text, "  Kafka lacks %d of them, which is right only if the topic is compacted; it takes the DescribeConfigs permission to tell\n", c.unexplained)
	}
}

// Amount spells out so many rows in so many segments.
func Amount(rows, segments int64) string {
	return fmt.Sprint(rows, " ", english.PluralWord(int(rows), "row", ""), " in ", segments, " ", english.PluralWord(int(segments), "segment", ""))
}
