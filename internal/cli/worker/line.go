package worker

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"
)

// maxLineBytes does not count the line's end.
const maxLineBytes = 64 << 10

var errTooLong = errors.New("the line is over 64 KiB")

// readLine returns the next line. Of one that is too long it keeps only enough to tell.
func readLine(r *bufio.Reader) ([]byte, error) {
	var line []byte
	for {
		part, more, err := r.ReadLine()
		if len(line) <= maxLineBytes {
			line = append(line, part...)
		}
		if errors.Is(err, io.EOF) && len(line) > 0 {
			return line, nil
		}
		if err != nil || !more {
			return line, err
		}
	}
}

// A target is a topic and a group, on the worker's one cluster.
type target struct {
	Topic string `json:"topic"`
	Group string `json:"group"`
}

type assignment struct {
	ID string `json:"id"`
	target
	MaxRecords  int64    `json:"max_records"`
	MaxDuration duration `json:"max_duration"`
	StopAtEnd   bool     `json:"stop_at_end"`
}

// A request is one line: an assignment, a stop or an evict.
type request struct {
	assignment
	Stop  *string `json:"stop"`
	Evict *target `json:"evict"`
}

type duration time.Duration

func (d *duration) UnmarshalJSON(data []byte) error {
	var text string
	err := json.Unmarshal(data, &text)
	if err == nil && text == "" {
		return nil
	}
	parsed, parseErr := time.ParseDuration(text)
	if err != nil || parseErr != nil || parsed < 0 {
		return fmt.Errorf(`"max_duration" is %.40s, and must be a string with a unit, such as "10m" or "90s"`, data)
	}
	*d = duration(parsed)
	return nil
}

func isBlank(line []byte) bool { return len(line) <= maxLineBytes && len(trim(line)) == 0 }

func trim(line []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))) }

// parse reads a line. After an error the request has the line's ID, if that much could be read.
func parse(line []byte) (request, error) {
	if len(line) > maxLineBytes {
		return request{}, errTooLong
	}
	line = trim(line)
	if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
		return request{}, errors.New("the line is not UTF-8")
	}
	var named struct {
		ID string `json:"id"`
	}
	if err, malformed := errors.AsType[*json.SyntaxError](json.Unmarshal(line, &named)); malformed {
		return request{}, fmt.Errorf("the line is not one JSON object: %w", err)
	}

	var req request
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	err := explain(decoder.Decode(&req))
	if err == nil {
		err = cmp.Or(checkCase(line), req.check())
	}
	if err != nil {
		return request{assignment: assignment{ID: named.ID}}, err
	}
	return req, nil
}

// checkCase refuses "ID" for "id", which encoding/json lets pass.
func checkCase(object []byte) error {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(object, &fields) // What is no object has no fields.
	for name := range fields {
		if name != strings.ToLower(name) {
			return fmt.Errorf("unknown field %q", name)
		}
	}
	if evict, ok := fields["evict"]; ok {
		return checkCase(evict)
	}
	return nil
}

// explain speaks of JSON, where encoding/json speaks of Go.
func explain(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case err == nil:
		return nil
	case !ok:
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	case wrong.Field == "":
		return fmt.Errorf("the line is a JSON %s, not an object", wrong.Value)
	}
	want := map[reflect.Kind]string{reflect.String: "a string", reflect.Int64: "a whole number with no decimal point", reflect.Bool: "true or false", reflect.Struct: "an object"}
	field := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:]
	return fmt.Errorf("%q must be %s, not %s", field, want[wrong.Type.Kind()], wrong.Value)
}

func (r request) check() error {
	isAssignment := r.assignment != assignment{}
	switch {
	case r.Stop != nil && r.Evict != nil, isAssignment && (r.Stop != nil || r.Evict != nil):
		return errors.New(`a line is an assignment, a "stop" or an "evict", and only one of them`)
	case r.Stop != nil || r.Evict != nil:
		return nil
	case r.ID == "":
		return errors.New(`an assignment needs an "id"`)
	case r.MaxRecords < 0:
		return fmt.Errorf(`"max_records" %d is negative`, r.MaxRecords)
	}
	return nil
}
