package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/klease-io/klease/internal/cli/duration"
)

// A choice is a flag with a few legal values, of which the first is the default.
type choice struct {
	value string
	legal []string
}

func (c *choice) register(cmd *cobra.Command, flags *pflag.FlagSet, name, usage string, legal ...string) {
	c.value, c.legal = legal[0], legal
	flags.Var(c, name, usage)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(legal, cobra.ShellCompDirectiveNoFileComp)))
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.legal, "|") }

func (c *choice) Set(s string) error {
	if s = strings.ToLower(s); !slices.Contains(c.legal, s) {
		return fmt.Errorf("use one of %s", strings.Join(c.legal, ", "))
	}
	c.value = s
	return nil
}

// A size is a flag of bytes, such as 128MiB.
type size int64

func (s *size) String() string { return strings.ReplaceAll(humanize.IBytes(uint64(*s)), " ", "") }
func (*size) Type() string     { return "SIZE" }

func (s *size) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > math.MaxInt64/2 || strings.Contains(text, ",") {
		return errors.New("use a size above zero, such as 128MiB, 1.5GB or 4096")
	}
	if _, err := strconv.Atoi(text); err == nil && n < 1024 {
		return fmt.Errorf("give it a unit: %dMiB, or %[1]dB if you do mean bytes", n)
	}
	*s = size(n)
	return nil
}

// A span is a flag of a length of time, such as 10m or 30d.
type span time.Duration

func (s *span) String() string { return time.Duration(*s).String() }
func (*span) Type() string     { return "DURATION" }

func (s *span) Set(text string) error {
	d, err := duration.Parse(text)
	*s = span(d)
	return err
}

// A moment is a flag of a time or a day.
type moment struct {
	time.Time
	given bool
}

func (*moment) Type() string { return "TIME" }

func (m *moment) String() string {
	if !m.given {
		return ""
	}
	return m.Format(time.RFC3339Nano)
}

const momentForms = "a time with its zone such as 2026-01-31T08:00:00Z, or a day in UTC such as 2026-01-31"

func (m *moment) Set(text string) error {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, strings.ToUpper(strings.TrimSpace(text))); err == nil {
			m.Time, m.given = t, true
			return nil
		}
	}
	return errors.New("use " + momentForms)
}
