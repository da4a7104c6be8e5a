package duration

import (
	"testing"
	"time"
)

func TestDaysAndWeeksAreRead(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"0": 0, "90s": 90 * time.Second, "1h30m": 90 * time.Minute, "30d": 30 * day, " 30 Days ": 30 * day, "2W": 14 * day, "1 week": 7 * day,
		"1w2d12h": 9*day + 12*time.Hour, "1.5d": 36 * time.Hour, "-1d": -day,
	} {
		if got, err := Parse(text); got != want || err != nil {
			t.Errorf("%q gave %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "30", "d", "1.2.3d", "1M", "1y", "1,5d", "1d30", "99999999w", "1e3d"} {
		if got, err := Parse(text); err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}
