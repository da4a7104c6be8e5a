package cutter

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

// batchOf spells one offset with each character: a digit is a record of that size, "." has no
// record, and "x" was deleted unread.
func batchOf(start int64, offsets string) Batch {
	b := Batch{Start: start, Next: start + int64(len(offsets)), Skipped: int64(strings.Count(offsets, "x")), LeaderEpoch: 7}
	for i, c := range offsets {
		if offset := start + int64(i); c >= '0' && c <= '9' {
			b.Records = append(b.Records, &kgo.Record{Offset: offset, Value: make([]byte, c-'0'), LeaderEpoch: 7, Timestamp: time.UnixMilli(offset)})
		}
	}
	return b
}

func TestABatchThatDoesNotFollowTheLastIsRefused(t *testing.T) {
	for _, start := range []int64{9, 20} {
		c := New(Limits{Rows: 1, Bytes: 100, Skipped: 1}, 10, 10, true)
		cuts, rest, err := c.Add(batchOf(start, "11"), time.Time{})
		if position, _ := c.Position(); err == nil || len(cuts)+len(rest) > 0 || position != 10 {
			t.Errorf("a batch from %d gave %v and %v, with the error %v, and the position is %d", start, cuts, rest, err, position)
		}
	}
}

func TestWhereSegmentsAreCut(t *testing.T) {
	for name, c := range map[string]struct {
		exact, committed   bool
		chainEnd, position int64
		steps, want        string
	}{
		"at the limit of rows":                     {steps: "11 11111", want: "0-3:3 3-6:3 (6-7:1)"},
		"before the limit of bytes is passed":      {steps: "33 3 9 1", want: "0-2:2 2-3:1 3-4:1 (4-5:1)"},
		"at once when the bytes are reached":       {steps: "44", want: "0-2:2"},
		"with the markers of the last row's batch": {steps: "111. .", want: "0-4:3 (4-5:0)"},
		"exactly, without them":                    {exact: true, steps: "111. 5. 5", want: "0-3:3 3-5:1 (5-7:1)"},
		"at the age of the first offset":           {steps: "tick . tick 1 tick 1 tick", want: "0-2:1 (2-3:1)"},
		"never with nothing in it":                 {chainEnd: 5, position: 5, steps: "tick tick seal"},
		"from 0, for a chain that begins later":    {position: 5, steps: "seal 1 seal", want: "0-6:1[{0 5}]"},
		"not for a log that starts above 0":        {steps: "xxx seal x1", want: "(0-5:1[{0 4}])"},
		"for a gap behind a commit":                {committed: true, steps: "xx seal", want: "0-2:0[{0 2}]"},
		"for a gap behind a segment":               {steps: "111 xx seal", want: "0-3:3 3-5:0[{3 5}]"},
		"at the limit of skipped ranges":           {steps: "1 x. x. x", want: "0-5:1[{1 2} {3 4}] (5-6:0[{5 6}])"},
		"once on passing the end":                  {steps: "end=2 1 .1 1", want: "0-3:2 (3-4:1)"},
		"on hearing that the end was passed":       {steps: "11 end=1", want: "0-2:2"},
	} {
		t.Run(name, func(t *testing.T) {
			cutter := New(Limits{Rows: 3, Bytes: 8, Age: 2 * time.Second, Skipped: 2, Exact: c.exact}, c.chainEnd, c.position, c.committed)
			var got []string
			note := func(s Segment, ok bool) {
				if ok {
					got = append(got, strings.TrimSuffix(fmt.Sprintf("%d-%d:%d%v", s.Start, s.End, s.Rows, s.Skipped), "[]"))
				}
			}
			now := time.Unix(0, 0)
			for step := range strings.FieldsSeq(c.steps) {
				switch position, _ := cutter.Position(); {
				case step == "tick":
					now = now.Add(time.Second)
					note(cutter.Tick(now))
				case step == "seal":
					note(cutter.Seal())
				case strings.HasPrefix(step, "end="):
					note(cutter.SetGoals(int64(step[4]-'0'), 0))
				default:
					cuts, _, _ := cutter.Add(batchOf(position, step), now)
					for _, cut := range cuts {
						note(cut.Segment, true)
					}
				}
			}
			if s, ok := cutter.Open(); ok {
				note(s, ok)
				got[len(got)-1] = "(" + got[len(got)-1] + ")"
			}
			if got := strings.Join(got, " "); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func drawLimits(t *rapid.T) Limits {
	return Limits{
		Rows: rapid.Int64Range(1, 6).Draw(t, "rows"), Bytes: rapid.Int64Range(1, 20).Draw(t, "bytes"),
		Age: 3 * time.Second, Skipped: 3, Exact: rapid.Bool().Draw(t, "exact"),
	}
}

func TestSegmentsCoverEveryOffsetOnceWithinTheLimits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limits, start := drawLimits(t), rapid.Int64Range(0, 3).Draw(t, "start")
		c := New(limits, 0, start, true)
		log, covered := strings.Repeat("x", int(start)), ""
		now := time.Unix(0, 0)
		var held []*kgo.Record
		check := func(s Segment, ok bool) {
			if !ok {
				return
			}
			if s.Start != int64(len(covered)) || s.End <= s.Start || s.Rows != int64(len(held)) ||
				s.Rows > limits.Rows || s.Bytes > limits.Bytes && s.Rows > 1 || len(s.Skipped) > limits.Skipped {
				t.Fatalf("%+v with %d records, after %q", s, len(held), covered)
			}
			offsets := []byte(strings.Repeat(".", int(s.End-s.Start)))
			for _, r := range held {
				offsets[r.Offset-s.Start] = byte('0' + len(r.Value))
			}
			for _, gap := range s.Skipped {
				copy(offsets[gap.Start-s.Start:], strings.Repeat("x", int(gap.End-gap.Start)))
			}
			covered, held = covered+string(offsets), nil
		}
		add := func(offsets string) {
			cuts, rest, _ := c.Add(batchOf(int64(len(log)), offsets), now)
			log += offsets
			for _, cut := range cuts {
				held = append(held, cut.Records...)
				check(cut.Segment, true)
			}
			held = append(held, rest...)
		}
		t.Repeat(map[string]func(*rapid.T){
			"add":  func(t *rapid.T) { add(rapid.StringMatching(`x{0,2}[0-9.]{0,9}`).Draw(t, "batch")) },
			"seal": func(*rapid.T) { check(c.Seal()) },
			"goal": func(t *rapid.T) { check(c.SetGoals(rapid.Int64Range(0, 60).Draw(t, "end"), 0)) },
			"tick": func(t *rapid.T) {
				now = now.Add(time.Second)
				check(c.Tick(now))
				if s, open := c.Open(); open && now.Sub(s.Opened) >= limits.Age {
					t.Fatalf("%+v is over age", s)
				}
			},
		})
		add(".")
		if check(c.Seal()); covered != log {
			t.Fatalf("the segments hold %q of the log %q", covered, log)
		}
	})
}

func TestExactCutsDoNotDependOnTheBatches(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limits, log := drawLimits(t), rapid.StringMatching(`[0-9.]{1,40}`).Draw(t, "log")
		limits.Exact = true
		read := func() (segments []Segment) {
			c := New(limits, 0, 0, false)
			c.SetGoals(0, int64(len(log)))
			for at := 0; at < len(log); {
				n := rapid.IntRange(1, len(log)-at).Draw(t, "batch")
				b := batchOf(int64(at), log[at:at+n])
				if at += n; log[at-1] == '.' && rapid.Bool().Draw(t, "no epoch") {
					b.LeaderEpoch = noEpoch
				}
				cuts, _, _ := c.Add(b, time.Time{})
				for cut := range slices.Values(cuts) {
					segments = append(segments, cut.Segment)
				}
			}
			return segments
		}
		if a, b := read(), read(); !reflect.DeepEqual(a, b) || a[len(a)-1].End != int64(len(log)) {
			t.Fatalf("one reader cut\n%+v\nand the other\n%+v", a, b)
		}
	})
}
