package runner

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/klease-io/klease/internal/cli/topics"
	"github.com/klease-io/klease/internal/cli/verify"
	"github.com/klease-io/klease/lease"
)

// errStoppedEarly keeps a job that was interrupted from passing for one that is done.
var errStoppedEarly = errors.New("stopped before the end; run it again to store the rest")

// report prints what was stored of each topic, and returns the errors of those that were failing at the end.
func (j Job) report(out io.Writer, keeper *topics.Keeper, totals map[string]topics.Total) error {
	failing := map[string]error{}
	for _, t := range keeper.States() {
		failing[t.Name] = t.Err
	}
	late := slices.DeleteFunc(slices.Sorted(maps.Keys(totals)), func(topic string) bool { return slices.Contains(keeper.Initial(), topic) })
	var errs []error
	var unfinished []string
	for _, topic := range slices.Concat(keeper.Initial(), late) {
		total, err := totals[topic], failing[topic]
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w%s", topic, err, hint(err)))
		} else if j.finite() && total.Stopped {
			unfinished = append(unfinished, topic)
		}
		if err == nil || total.Segments > 0 {
			_, err := fmt.Fprintf(out, "%s: %s\n", topic, Amount(total))
			errs = append(errs, err)
		}
	}
	if len(unfinished) > 0 {
		errs = append(errs, fmt.Errorf("%s: %w", abridge(unfinished), errStoppedEarly))
	}
	return errors.Join(errs...)
}

// Amount spells a total. It has the counts that only typed rows have, if they are not zero.
func Amount(total topics.Total) string {
	text := verify.Amount(total.Rows, total.Segments)
	if total.Errors > 0 {
		text += ", " + english.Plural(int(total.Errors), "row with an error", "rows with errors")
	}
	if total.NewFields > 0 {
		text += ", " + english.Plural(int(total.NewFields), "row", "") + " with new fields"
	}
	return text
}

// hint adds the way out that only the command has.
func hint(err error) string {
	if gap, ok := errors.AsType[*lease.OutOfRangeError](err); ok && gap.Offset < gap.LogStart {
		return "; to go on without them, use --skip-gaps"
	}
	if strings.Contains(err.Error(), "invalid large response size") { // franz-go has no type for it.
		return "; check security.protocol"
	}
	return ""
}
