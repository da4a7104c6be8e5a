// Package printable keeps others' text from commanding a terminal. All that the command prints goes through it.
//
// A control character is spelled as in JSON, where it can occur only inside a string. So JSON keeps its meaning.
package printable

import (
	"fmt"
	"io"
	"unicode"
	"unicode/utf8"
)

// Append adds text to b, with every control character but the tab and the newline spelled out.
func Append(b, text []byte) []byte {
	done := 0
	for i := 0; i < len(text); {
		if c := text[i]; ' ' <= c && c <= '~' || c == '\n' || c == '\t' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		switch {
		case r == utf8.RuneError && size == 1: // To a terminal that is not set to UTF-8, one such byte can begin a command.
			b, done = fmt.Appendf(append(b, text[done:i]...), `\x%02x`, text[i]), i+size
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			b, done = fmt.Appendf(append(b, text[done:i]...), `\u%04x`, r), i+size
		}
		i += size
	}
	return append(b, text[done:]...)
}

// A Writer passes on what is written to it, through Append. It is for one goroutine at a time.
type Writer struct {
	to      io.Writer
	partial []byte // the start of a character whose rest is yet to be written
	out     []byte
}

// NewWriter returns a Writer that needs no closing, as long as the text ends with a whole character.
func NewWriter(to io.Writer) *Writer { return &Writer{to: to} }

func (w *Writer) Write(p []byte) (int, error) {
	text := p
	if len(w.partial) > 0 {
		text = append(w.partial, p...)
	}
	whole := len(text)
	for i := max(0, whole-utf8.UTFMax+1); i < len(text); i++ {
		if !utf8.FullRune(text[i:]) {
			whole = i
			break
		}
	}
	w.out = Append(w.out[:0], text[:whole])
	w.partial = append(w.partial[:0], text[whole:]...)
	if _, err := w.to.Write(w.out); err != nil {
		return 0, err
	}
	return len(p), nil
}
