package datum

import (
	"errors"
	"strings"
	"time"
)

var (
	errDateTime = errors.New("it is not a date-time with a zone, such as 2026-01-31T08:00:00Z")
	errDate     = errors.New("it is not a date, such as 2026-01-31")
)

// ParseDateTime reads RFC 3339 as microseconds since 1970, and may change text.
func ParseDateTime(text []byte) (micros int64, rounded bool, err error) {
	const dateEnd, microsEnd = len(time.DateOnly), len("2006-01-02T15:04:05.999999")
	if len(text) <= dateEnd {
		return 0, false, errDateTime
	}
	// The RFC allows these, and package time does not.
	if text[dateEnd] == 't' || text[dateEnd] == ' ' {
		text[dateEnd] = 'T'
	}
	if last := len(text) - 1; text[last] == 'z' {
		text[last] = 'Z'
	}
	var t time.Time
	if t.UnmarshalText(text) != nil {
		if t, err = otherSpelling(string(text)); err != nil {
			return 0, false, errDateTime
		}
	}
	for i := len(time.DateTime) + 1; i < len(text) && text[i]-'0' <= 9; i++ {
		rounded = rounded || i >= microsEnd && text[i] != '0'
	}
	return t.UnixMicro(), rounded, nil
}

// otherSpelling reads what is not RFC 3339 and still names one instant: +0000 as strftime and Jackson write it,
// PostgreSQL's +00, and Java's times with no seconds or with the zone's name after the offset.
func otherSpelling(text string) (t time.Time, err error) {
	if before, zone, ok := strings.Cut(text, "["); ok && strings.HasSuffix(zone, "]") {
		text = before
	}
	for _, clock := range []string{"T15:04:05", "T15:04", "T15:04:05 "} {
		for _, zone := range []string{"Z0700", "Z07", "Z07:00"} {
			if t, err = time.Parse(time.DateOnly+clock+zone, text); err == nil {
				return t, nil
			}
		}
	}
	return t, err
}

// ParseDate reads a date as days since 1970.
func ParseDate(text []byte) (int64, error) {
	t, err := time.Parse(time.DateOnly, string(text))
	if err != nil {
		return 0, errDate
	}
	return t.Unix() / 86400, nil
}
