package prune

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// PrintTable writes a line for each segment, and one for their sum.
func PrintTable(w io.Writer, segments []Segment) error {
	if len(segments) == 0 {
		_, err := fmt.Fprintln(w, "nothing to delete: no segment is that old, except perhaps a partition's newest")
		return err
	}
	size := func(n int64) string { return strings.ReplaceAll(humanize.IBytes(uint64(n)), " ", "") }
	lines, bytes := []string{"SEGMENT\tWRITTEN\tBYTES"}, int64(0)
	for _, s := range segments {
		lines, bytes = append(lines, s.Name+"\t"+s.Written.Format(time.RFC3339)+"\t"+size(s.Bytes)), bytes+s.Bytes
	}
	sum := fmt.Sprint(len(segments), " ", english.PluralWord(len(segments), "segment", ""), ", ", size(bytes))
	if segments[0].Deleted {
		sum = "deleted " + sum
	} else {
		sum = "would delete " + sum + "; add --yes to do so"
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := fmt.Fprintln(table, strings.Join(append(lines, sum), "\n")); err != nil {
		return err
	}
	return table.Flush()
}

// PrintJSON writes an object on a line for each segment.
func PrintJSON(w io.Writer, segments []Segment) error {
	out := json.NewEncoder(w)
	for _, s := range segments {
		if err := out.Encode(s); err != nil {
			return err
		}
	}
	return nil
}
