package verify

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// maxNamed is how many faults the error repeats. The printed report has them all.
const maxNamed = 3

// A fault is something wrong with one file.
type fault struct{ file, what string }

func faultf(file, format string, args ...any) *fault {
	return &fault{file, fmt.Sprintf(format, args...)}
}

func (f *fault) Error() string { return f.file + " " + f.what }

// A Report is what a Verifier found.
type Report struct {
	chains   []*chain
	faults   []*fault // of no one chain
	compared bool
}

// Print writes a line for each chain, skipped range and fault. If there are faults, its error names the first few.
func (r *Report) Print(w io.Writer) error {
	var text strings.Builder
	faults := r.faults
	var rows, segments int64
	for _, c := range r.chains {
		faults = append(faults, c.faults...)
		if c.end == 0 {
			continue // None of it could be read.
		}
		rows, segments = rows+c.rows, segments+int64(len(c.places))
		fmt.Fprintf(&text, "%s partition %d: offsets %d through %d, %s", c.topic, c.partition, c.places[0].Start, c.end-1, Amount(c.rows, int64(len(c.places))))
		if r.compared {
			fmt.Fprintf(&text, ", %d of them still in Kafka and the same", c.compared)
		}
		text.WriteString("\n")
		for _, s := range c.skipped {
			fmt.Fprintf(&text, "  skipped offsets %d through %d\n", s.Start, s.End-1)
		}
	}
	errs := []error{fmt.Errorf("faults found: %d", len(faults))}
	for i, f := range faults {
		fmt.Fprintf(&text, "FAULT: %v\n", f)
		if i < maxNamed {
			errs = append(errs, f)
		}
	}
	if len(faults) == 0 {
		errs = nil
		fmt.Fprintf(&text, "ok: %s\n", Amount(rows, segments))
	}
	_, err := io.WriteString(w, text.String())
	return errors.Join(append(errs, err)...)
}

// Amount spells out so many rows in so many segments.
func Amount(rows, segments int64) string {
	return fmt.Sprint(rows, " ", english.PluralWord(int(rows), "row", ""), " in ", segments, " ", english.PluralWord(int(segments), "segment", ""))
}
