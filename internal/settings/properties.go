package settings

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes bounds a settings file and each file that it names.
const maxFileBytes = 1 << 20

// A property is one logical line of a Java properties file.
type property struct {
	key, value string
	line       int
	section    int  // how many INI headers came before it
	assigned   bool // the key was followed by = or :, not by a space alone
}

var sectionHeader = regexp.MustCompile(`^\[[^\]=]*\]\s*([#;].*)?$`)

// parseProperties follows java.util.Properties, but drops trailing spaces and
// passes over INI headers and comments. magiconair/properties is no help here:
// it keeps no line numbers, and does not continue a line across CRLF.
func parseProperties(name string, data []byte) (props []property, warnings []string, err error) {
	text := decodeText(data)
	if strings.ContainsRune(text, 0) {
		return nil, nil, fmt.Errorf("%s is not a text file; save it as UTF-8", name)
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	section, latest := 0, map[string]property{}
	for i := 0; i < len(lines); {
		number := i + 1
		line := strings.TrimLeftFunc(lines[i], isBlank)
		if line == "" || strings.ContainsAny(line[:1], "#!;") {
			i++
			continue
		}
		if sectionHeader.MatchString(line) {
			if section++; section == 2 {
				warnings = append(warnings, fmt.Sprintf("%s:%d: all sections are read as one", name, number))
			}
			i++
			continue
		}
		line, used := joinLines(lines[i:])
		i += used

		p := splitProperty(line)
		p.line = number
		value, dropped, err := unescape(p.value)
		if err != nil {
			return nil, nil, fmt.Errorf("%s:%d: %w", name, number, err)
		}
		if dropped {
			warnings = append(warnings, fmt.Sprintf(`%s:%d: a backslash was read as an escape, as in Java; write \\ to keep it`, name, number))
		}
		p.value, p.section = value, section
		// Such sections are alternatives, as [prod] and [test] are, and a mix of them would be neither.
		if key, known := canonical(strings.ToLower(p.key)); known {
			if other, ok := latest[key]; ok && other.section != section && other.value != value {
				return nil, nil, fmt.Errorf("%s:%d: %s has another value in the section of line %d; keep one of the sections", name, number, key, other.line)
			}
			latest[key] = p
		}
		props = append(props, p)
	}
	return props, warnings, nil
}

// joinLines returns the logical line that starts at lines[0], and how many lines it took.
func joinLines(lines []string) (string, int) {
	var joined strings.Builder
	for i, line := range lines {
		line = strings.TrimLeftFunc(line, isBlank)
		trimmed := strings.TrimRightFunc(line, isBlank)
		if backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`)); backslashes%2 == 0 {
			return joined.String() + trimmed, i + 1
		}
		body := trimmed[:len(trimmed)-1]
		// To Java a backslash before a trailing space is that space. After a
		// space, a comma or an equals sign it was meant to continue the line.
		if trimmed != line && strings.TrimRight(body, " \t,=") == body {
			return joined.String() + trimmed + " ", i + 1
		}
		joined.WriteString(body)
	}
	return joined.String(), len(lines)
}

func splitProperty(line string) property {
	end := strings.IndexFunc(line, func(r rune) bool { return r == '=' || r == ':' || isBlank(r) })
	if end < 0 {
		return property{key: line}
	}
	p := property{key: line[:end], value: strings.TrimLeftFunc(line[end:], isBlank)}
	if p.assigned = strings.HasPrefix(p.value, "=") || strings.HasPrefix(p.value, ":"); p.assigned {
		p.value = strings.TrimLeftFunc(p.value[1:], isBlank)
	}
	return p
}

// unescape also reports a backslash that Java drops for no reason, which in a
// file written for kcat was meant to stay.
func unescape(s string) (value string, dropped bool, err error) {
	// UTF-16, because Java writes a letter past U+FFFF as two escapes.
	var units []uint16
	runes := []rune(s)
	for i := 0; i < len(runes); i++ {
		r := runes[i]
		if r == '\\' && i+1 < len(runes) {
			i++
			switch r = runes[i]; r {
			case 'u':
				digits := runes[i+1 : min(i+5, len(runes))]
				unit, err := strconv.ParseUint(string(digits), 16, 16)
				if err != nil || len(digits) < 4 {
					return "", false, errors.New(`\u needs four hex digits; write \\ for a backslash`)
				}
				units = append(units, uint16(unit))
				i += 4
				continue
			case 't', 'n', 'r', 'f':
				r = controlCharacter(r)
			default:
				dropped = dropped || !strings.ContainsRune(`\:=#!"' `, r)
			}
		}
		units = utf16.AppendRune(units, r)
	}
	return string(utf16.Decode(units)), dropped, nil
}

// controlCharacter gives the character that r stands for after a backslash.
func controlCharacter(r rune) rune {
	if i := strings.IndexRune("tnrf", r); i >= 0 {
		return rune("\t\n\r\f"[i])
	}
	return r
}

// isBlank includes what copying from a web page or joining two files leaves behind.
func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' }

// decodeText reads UTF-8, or UTF-16 with a byte order mark, which PowerShell writes. It drops the mark.
func decodeText(data []byte) string {
	text, _, _ := transform.Bytes(encoding.BOMOverride(encoding.UTF8.NewDecoder()), data) // What is not text becomes U+FFFD, and is no error.
	return string(text)
}

// readAtMost reads a file or a pipe. Its errors leave the path to the caller.
func readAtMost(path string, limit int) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if err != nil {
		return nil, withoutPath(err)
	}
	if len(data) > limit {
		return nil, fmt.Errorf("longer than the limit of %d bytes", limit)
	}
	return data, nil
}

func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
