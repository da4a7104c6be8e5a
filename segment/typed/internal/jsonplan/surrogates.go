package jsonplan

import (
	"strconv"
	"unicode"
	"unicode/utf16"
)

// mendSurrogates overwrites each escape of half a surrogate pair in valid JSON, and reports whether
// there was one. JSON's grammar allows it, but one in a file makes DuckDB fail the whole query.
func mendSurrogates(text []byte) (mended bool) {
	const size = len(`\ud83d`)
	escapeAt := func(i int) rune {
		if i+size > len(text) || text[i] != '\\' || text[i+1] != 'u' {
			return 0
		}
		code, _ := strconv.ParseUint(string(text[i+2:i+size]), 16, 16) // The text is valid.
		return rune(code)
	}
	for i := 0; i < len(text); i++ {
		if text[i] != '\\' {
			continue
		}
		switch first := escapeAt(i); {
		case !utf16.IsSurrogate(first):
		case utf16.DecodeRune(first, escapeAt(i+size)) != unicode.ReplacementChar:
			i += size
		default:
			mended = true
			copy(text[i:], `\ufffd`)
		}
		i++ // past what is escaped, which may be a backslash
	}
	return mended
}
