package printable

import (
	"slices"
	"strings"
	"testing"
)

func TestControlCharactersAreSpelledOutHoweverTheTextIsSplit(t *testing.T) {
	const text = "a\x1b[2J\r\a\x7f \u009b\u202e \x9b\xe2\x82 é€😀\ufffd\t\n"
	const want = `a\u001b[2J\u000d\u0007\u007f \u009b\u202e \x9b\xe2\x82 ` + "é€😀\ufffd\t\n"
	for size := 1; size <= len(text); size++ {
		var out strings.Builder
		w := NewWriter(&out)
		for piece := range slices.Chunk([]byte(text), size) {
			if n, err := w.Write(piece); n != len(piece) || err != nil {
				t.Fatal(n, err)
			}
		}
		if out.String() != want {
			t.Fatalf("in pieces of %d: got %q, want %q", size, out.String(), want)
		}
	}
}
