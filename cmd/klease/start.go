package main

import (
	"errors"
	"strings"

	"github.com/klease-io/klease/internal/cli/ingest"
)

// A start is the flag that says where a partition with no segment begins.
type start struct{ ingest.Start }

func (s *start) String() string { return s.Text }
func (*start) Type() string     { return "earliest|latest|committed|TIME" }

func (s *start) Set(text string) error {
	s.Start = ingest.Start{Text: text}
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "earliest":
	case "latest":
		s.Latest = true
	case "committed":
		s.Committed = true
	default:
		var m moment
		if m.Set(text) != nil {
			return errors.New("use earliest, latest, committed, " + momentForms)
		}
		s.Time = &m.Time
	}
	return nil
}
