package ingest

import (
	"math"
	"strings"
	"testing"
)

func TestTheProcessFitsItsCgroupOrSaysWhyNot(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		asked                     footprint
		limit                     int64
		segmentsGiven, coresGiven bool
		want                      footprint
		refusal                   string
	}{
		"no limit":                {asked: footprint{256 * mib, 64}, limit: math.MaxInt64, want: footprint{256 * mib, 64}},
		"just enough":             {asked: footprint{256 * mib, 2}, limit: 512 * mib, segmentsGiven: true, want: footprint{256 * mib, 2}},
		"the default shrinks":     {asked: footprint{256 * mib, 2}, limit: 400_000_000, want: footprint{125 * mib, 2}},
		"a node's cores go first": {asked: footprint{256 * mib, 64}, limit: 1024 * mib, want: footprint{256 * mib, 23}},
		"and then the default":    {asked: footprint{256 * mib, 64}, limit: 384 * mib, want: footprint{128 * mib, 2}},
		"a size that was given": {asked: footprint{256 * mib, 2}, limit: 511 * mib, segmentsGiven: true,
			refusal: "needs 512MiB in all, and this container's memory limit is 511MiB; raise the limit, or give --memory 255MiB"},
		"cores that were given": {asked: footprint{256 * mib, 64}, limit: 1024 * mib, coresGiven: true, refusal: "or lower GOMAXPROCS"},
		"too little for any":    {asked: footprint{256 * mib, 2}, limit: 256 * mib, refusal: "--memory 16MiB on 2 cores needs 272MiB"},
	} {
		got, err := c.asked.within(c.limit, c.segmentsGiven, c.coresGiven)
		if c.refusal == "" && (err != nil || got != c.want) || c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}
