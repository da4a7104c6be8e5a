// Package apicheck keeps the promise that what a release offers stays: it compares a list of
// features with the recorded one.
package apicheck

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

var record = flag.Bool("record", false, "add new features to the recorded list")

// Compare fails if a recorded feature is gone or has changed, or if a new one is not recorded.
// With -record it records the new ones. It never removes one.
func Compare(t *testing.T, path string, features []string) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
	for _, feature := range recorded {
		if !slices.Contains(features, feature) {
			t.Errorf("removed or changed, which breaks programs: %s", feature)
		}
	}
	for _, feature := range features {
		switch {
		case slices.Contains(recorded, feature):
		case *record:
			recorded = append(recorded, feature)
		default:
			t.Errorf("new, and kept for good once released; if that is meant, run this test with -record: %s", feature)
		}
	}
	if *record {
		slices.Sort(recorded)
		if err := os.WriteFile(path, []byte(strings.Join(recorded, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
