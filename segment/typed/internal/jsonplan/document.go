package jsonplan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A document is one schema's text.
type document struct {
	name string
	text []byte
}

// A part is a JSON value in a document. It keeps what libraries drop: the order of an object's
// members, which is that of the columns, and the place, for errors.
type part struct {
	doc    *document
	offset int64
	base   *resource // what a $ref in it is relative to

	token    json.Token // a json.Delim for an object or an array
	names    []string   // of an object's members
	children []*part
}

func (p *part) isObject() bool { return p != nil && p.token == json.Delim('{') }
func (p *part) isArray() bool  { return p != nil && p.token == json.Delim('[') }

// get returns an object's member, or nil.
func (p *part) get(name string) *part {
	for i, n := range p.names {
		if n == name {
			return p.children[i]
		}
	}
	return nil
}

// text returns a string, or "" for anything else.
func (p *part) text() string {
	if p == nil {
		return ""
	}
	s, _ := p.token.(string)
	return s
}

// at follows a JSON Pointer, and returns nil if it leads nowhere.
func (p *part) at(pointer string) *part {
	for _, name := range strings.Split(pointer, "/")[1:] {
		if i, err := strconv.ParseUint(name, 10, 31); err == nil && p.isArray() && int(i) < len(p.children) {
			p = p.children[i]
		} else if p = p.get(strings.NewReplacer("~1", "/", "~0", "~").Replace(name)); p == nil {
			return nil
		}
	}
	return p
}

func (p *part) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p.doc.place(p.offset), fmt.Errorf(format, args...))
}

func (d *document) place(offset int64) string {
	before := d.text[:min(max(offset, 0), int64(len(d.text)))]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return fmt.Sprintf("%s:%d:%d", d.name, bytes.Count(before, []byte("\n"))+1, utf8.RuneCount(line)+1)
}

// CheckSyntax returns an error with the line and column if text is not JSON.
func CheckSyntax(name, text string) error {
	d := document{name, []byte(text)}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(d.text, new(json.RawMessage))); ok {
		return fmt.Errorf("%s: %w", d.place(syntax.Offset-1), syntax)
	}
	return nil
}

func parse(name, text string) (*part, error) {
	if err := CheckSyntax(name, text); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return (&document{name, []byte(text)}).next(decoder)
}

func (d *document) next(decoder *json.Decoder) (p *part, err error) {
	p = &part{doc: d, offset: int64(len(d.text) - len(bytes.TrimLeft(d.text[decoder.InputOffset():], " \t\r\n:,")))}
	if p.token, err = decoder.Token(); err != nil || !p.isObject() && !p.isArray() {
		return p, err
	}
	for decoder.More() {
		if p.isObject() {
			name, err := d.next(decoder)
			if err != nil {
				return nil, err
			}
			p.names = append(p.names, name.text())
		}
		child, err := d.next(decoder)
		if err != nil {
			return nil, err
		}
		p.children = append(p.children, child)
	}
	_, err = decoder.Token()
	return p, err
}
