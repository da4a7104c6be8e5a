package main

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/klease-io/klease/internal/cli/settings"
	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/lease"
)

// A start is the flag that says where a partition with no segment begins.
type start struct {
	text      string
	at        lease.Start
	committed bool
	time      moment        // if it is one
	ago       time.Duration // if the settings count back from now
	setBy     string
}

func (s *start) String() string { return s.text }
func (*start) Type() string     { return "earliest|latest|committed|TIME" }

func (s *start) Set(text string) error {
	*s = start{text: text, setBy: "--start"}
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "earliest":
	case "latest":
		s.at = lease.Latest()
	case "committed":
		s.committed = true
	default:
		if s.time.Set(text) != nil {
			return errors.New("use earliest, latest, committed, " + momentForms)
		}
		s.at = lease.At(s.time.Time)
	}
	return nil
}

// defaultTo follows auto.offset.reset, unless the flag was given.
func (s *start) defaultTo(from *settings.Settings) {
	if s.setBy != "" {
		return
	}
	if s.ago, s.setBy = from.ResetAge, from.ResetOrigin; from.OffsetReset == "latest" {
		s.at = lease.Latest()
	}
}

// insist makes an "earliest" that was typed a time, like which it is an error if the chain has skipped what Kafka still has.
func (s *start) insist() {
	if s.text != "" && !s.committed && s.at == lease.Earliest() {
		s.at = lease.At(time.UnixMilli(0))
	}
}

// forConsumer is for one that opens now.
func (s *start) forConsumer() lease.Start {
	if s.ago > 0 {
		return lease.Start(consumer.StartAgo(s.ago))
	}
	return s.at
}

// describe gives the attributes of the first log line.
func (s *start) describe() []slog.Attr {
	where := "earliest: the log's start"
	switch {
	case s.committed:
		where = "committed: the group's commit, or else the log's start"
	case s.ago > 0:
		where = s.ago.String() + " ago, or the group's commit if that is earlier"
	case s.time.given:
		where = "the first record from " + s.time.String() + " on"
	case s.at == lease.Latest():
		where = "latest: the group's commit, or else the log's end"
	}
	return []slog.Attr{slog.String("with_no_segment_begin_at", where), slog.String("chosen_by", cmp.Or(s.setBy, "the default of --start"))}
}
