package worker

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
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

func isBlank(line []byte) bool { return len(line) <= maxLineBytes && len(trim(line)) == 0 }

func trim(line []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))) }

// parse reads a line. After an error the request has what its answer should repeat, if that much could be read.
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
		verbs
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
		if !named.Ack {
			named.Stop, named.Abort = nil, nil
		}
		return request{assignment: assignment{ID: named.ID}, verbs: named.verbs}, err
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

func readLines(ctx context.Context, in io.Reader) (<-chan []byte, <-chan error) {
	lines, failed := make(chan []byte), make(chan error, 1)
	go func() {
		defer close(lines)
		for r := bufio.NewReader(in); ; {
			line, err := readLine(r)
			if err != nil {
				if !errors.Is(err, io.EOF) {
					failed <- fmt.Errorf("reading assignments: %w", err)
				}
				return
			}
			select {
			case lines <- line:
			case <-ctx.Done():
				return
			}
		}
	}()
	return lines, failed
}
