// Package duration reads a length of time as people type it.
package duration

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var daysOrWeeks = regexp.MustCompile(`(?i)([\d.]+) *(days?|weeks?|d|w) *`)

// Parse is time.ParseDuration with days of 24 hours, and weeks.
func Parse(text string) (time.Duration, error) {
	inHours := daysOrWeeks.ReplaceAllStringFunc(strings.TrimSpace(text), func(part string) string {
		m := daysOrWeeks.FindStringSubmatch(part)
		n, err := strconv.ParseFloat(m[1], 64)
		if err != nil {
			return part
		}
		if strings.ContainsAny(m[2], "wW") {
			n *= 7
		}
		return strconv.FormatFloat(24*n, 'f', -1, 64) + "h"
	})
	d, err := time.ParseDuration(inHours)
	if err != nil {
		return 0, errors.New("use a number with a unit, such as 90s, 10m, 1h30m, 30d or 2w")
	}
	return d, nil
}
