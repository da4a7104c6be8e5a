package fetcher

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/kafka"
)

// In these tests a Cursor stands at offset here, unless a trait moves it.
const (
	here     = 100
	longWait = time.Hour
	vast     = math.MaxInt32
)

var planTime = time.Unix(1e9, 0)

// A trait changes a Cursor from one that has just been put before a backlog.
type trait func(*Cursor)

func atEnd(c *Cursor)         { c.caughtUpAt, c.want.End = c.want.From, c.want.From }
func endUnknown(c *Cursor)    { c.want.End = kafka.NoOffset }
func unwanted(c *Cursor)      { c.want.Wanted = false }
func beingUnpacked(c *Cursor) { c.unpacking = true }
func polled(c *Cursor)        { c.reader.hungry = true }
func inLongPoll(c *Cursor)    { c.source.parkedAt = c.want.From }
func holding(c *Cursor)       { c.want.Held = 1 }
func rewound(c *Cursor)       { c.want.To = here + 1 }
func recreated(c *Cursor)     { c.reader.topic.ID, c.source.topicID = [16]byte{1}, [16]byte{2} }

func from(offset int64) trait        { return func(c *Cursor) { c.want.From = offset } }
func served(ago time.Duration) trait { return func(c *Cursor) { c.servedAt = planTime.Add(-ago) } }
func busy(ago time.Duration) trait   { return func(c *Cursor) { c.busyAt = planTime.Add(-ago) } }
func retryIn(d time.Duration) trait  { return func(c *Cursor) { c.retryAt = planTime.Add(d) } }
func grownTo(bytes int64) trait      { return func(c *Cursor) { c.reached, c.size = here, bytes } }
func batchesOf(bytes int64) trait    { return func(c *Cursor) { c.source.batchBytes = bytes } }
func expanding(times float64) trait  { return func(c *Cursor) { c.source.expansion = times } }

// reading returns a source with one Cursor.
func reading(traits ...trait) *source {
	return (&source{parkedAt: kafka.NoOffset, expansion: 1}).and(traits...)
}

func (s *source) and(traits ...trait) *source {
	c := &Cursor{
		reader: &Reader{}, source: s, caughtUpAt: kafka.NoOffset, reached: kafka.NoOffset,
		want: partition.Fetch{Wanted: true, From: here, End: 10 * here, To: partition.NoUntil, Also: kafka.NoOffset},
	}
	for _, apply := range traits {
		apply(c)
	}
	s.cursors = append(s.cursors, c)
	return s
}

// A circumstance changes a situation from one with the default settings and memory to spare.
type circumstance func(*situation)

func longPollOut(at *situation) { at.parked = true }
func crowded(at *situation)     { at.crowded = true }
func scarce(at *situation)      { at.scarce = true }

func minBytes(n int64) circumstance       { return func(at *situation) { at.minBytes = n } }
func maxBytes(n int64) circumstance       { return func(at *situation) { at.maxBytes = n } }
func partitionBytes(n int64) circumstance { return func(at *situation) { at.partitionBytes = n } }
func free(n int64) circumstance           { return func(at *situation) { at.free = n } }

func situated(circumstances ...circumstance) situation {
	at := situation{
		Settings: &Settings{maxWait: longWait, minBytes: 1, maxBytes: vast, partitionBytes: DefaultPartitionBytes},
		now:      planTime, brokers: 1, allowance: allowance{request: math.MaxInt64, free: 1 << 50},
	}
	for _, apply := range circumstances {
		if apply != nil {
			apply(&at)
		}
	}
	return at
}

// askedFor returns the indexes of the sources that a request has, in its order.
func askedFor(r request, sources []*source) (indexes []int) {
	for _, a := range r.asks {
		indexes = append(indexes, slices.Index(sources, a.source))
	}
	return indexes
}

func TestPlanGivesEachPartitionToTheRightLaneInTheRightOrder(t *testing.T) {
	type sources = []*source
	first := []int{0}
	for name, c := range map[string]struct {
		sources         sources
		at              circumstance
		prompt, waiting []int
		againIn         time.Duration
		withheld        bool
	}{
		"a backlog is prompt, and an end is waited at": {sources: sources{reading(atEnd), reading()}, prompt: []int{1}, waiting: first},
		"a seek from the end is prompt":                {sources: sources{reading(atEnd, inLongPoll, from(0))}, at: longPollOut, prompt: first},
		"what nobody can take is not asked for":        {sources: sources{reading(unwanted), reading(beingUnpacked), reading(recreated), reading(atEnd, unwanted)}},
		"an end that the long poll lacks is prompt too": {
			sources: sources{reading(atEnd), reading(atEnd, inLongPoll)}, at: longPollOut, prompt: first, waiting: []int{0, 1},
		},
		"but not under FetchMinBytes": {
			sources: sources{reading(atEnd), reading()}, at: func(at *situation) { at.parked, at.minBytes = true, 2 }, prompt: []int{1}, waiting: first,
		},
		"a jump goes first, and then who has waited longest": {
			sources: sources{reading(served(1)), reading(served(3)), reading(), reading(served(2))}, prompt: []int{2, 1, 3, 0},
		},
		"a back-off holds up no other, and the first to end is planned for": {
			sources: sources{reading(retryIn(3)), reading(retryIn(2), atEnd), reading(retryIn(0))}, prompt: []int{2}, againIn: 2,
		},
		"scarce memory is only for a Poll that waits": {
			sources: sources{reading(), reading(polled), reading(atEnd), reading(atEnd, polled)}, at: scarce, prompt: []int{1}, waiting: []int{3}, withheld: true,
		},
		"scarce memory withholds nothing that is not wanted": {sources: sources{reading(unwanted)}, at: scarce},
		"a busy end in a crowd is prompt for a while":        {sources: sources{reading(atEnd, busy(busyFor-1))}, at: crowded, prompt: first, againIn: 1},
		"a quiet end in a crowd waits":                       {sources: sources{reading(atEnd, busy(busyFor))}, at: crowded, waiting: first},
		"a busy end among few waits":                         {sources: sources{reading(atEnd, busy(0))}, waiting: first},
		"a backlog beyond FetchMaxBytes is left for the next request": {
			sources: sources{reading(served(1)), reading(served(3)), reading(served(2)), reading(atEnd)},
			at:      func(at *situation) { at.parked, at.maxBytes = true, 2*firstBytes }, prompt: []int{3, 1, 2}, waiting: []int{3},
		},
		"two readers of a partition may have a lane each": {sources: sources{reading(atEnd).and(from(0))}, prompt: first, waiting: first},
	} {
		t.Run(name, func(t *testing.T) {
			for l, want := range [][]int{prompt: c.prompt, waiting: c.waiting} {
				r := plan(lane(l), c.sources, situated(c.at))
				if got := askedFor(r, c.sources); !slices.Equal(got, want) {
					t.Errorf("lane %d asks for %v, want %v", l, got, want)
				}
				if r.againAt.IsZero() != (c.againIn == 0) || c.againIn != 0 && r.againAt.Sub(planTime) != c.againIn {
					t.Errorf("lane %d plans again at %v, want %v after %v", l, r.againAt, c.againIn, planTime)
				}
				if r.withheld != c.withheld {
					t.Errorf("lane %d waits for memory: %v, want %v", l, r.withheld, c.withheld)
				}
			}
		})
	}
}

func TestPlanNamesAPartitionOnceForTheReaderThatHasWaitedLongest(t *testing.T) {
	for name, c := range map[string]struct {
		source  *source
		offset  int64
		leftOut bool
	}{
		"the first":        {reading(from(1), served(2)).and(from(2), served(1)), 1, true},
		"the second":       {reading(from(1), served(1)).and(from(2), served(2)), 2, true},
		"one that jumped":  {reading(from(1), served(1)).and(from(2)), 2, true},
		"the only one due": {reading(from(1), served(2), retryIn(1)).and(from(2), served(1)), 2, false},
	} {
		r := plan(prompt, []*source{c.source}, situated())
		if len(r.asks) != 1 || r.asks[0].offset != c.offset || r.leftOut != c.leftOut {
			t.Errorf("%s: got %+v, want one ask from %d, and leftOut %v", name, r, c.offset, c.leftOut)
		}
	}
}

func TestPlanSizesAPartitionsFetch(t *testing.T) {
	const most, set = DefaultPartitionBytes, DefaultPartitionBytes + 1
	for name, c := range map[string]struct {
		source *source
		at     circumstance
		want   int64
	}{
		"it begins small":                           {reading(), nil, firstBytes},
		"it grows with a backlog":                   {reading(grownTo(firstBytes + 1)), nil, firstBytes + 1},
		"it grows only so far":                      {reading(grownTo(4 * most)), nil, most},
		"it is small again after a jump":            {reading(grownTo(most), from(0)), nil, firstBytes},
		"the user's size holds from the start":      {reading(), partitionBytes(set), set},
		"the user's size is never passed":           {reading(grownTo(most), batchesOf(most)), partitionBytes(10), 10},
		"a short rewind is small whatever the size": {reading(rewound), partitionBytes(set), firstBytes},
		"half of what is free may be used":          {reading(grownTo(most)), free(4 * minShare), 2 * minShare},
		"what compresses well is fetched in less":   {reading(grownTo(most), expanding(8)), free(4 * minShare), minShare / 4},
		"with nothing free there is still a share":  {reading(grownTo(most)), free(-1), minShare},
		"it has room for a batch, whatever is free": {reading(batchesOf(most - 1)), free(0), most - 1},
		"another reader that holds records halves the share": {
			reading(grownTo(most)).and(unwanted, holding), free(8 * minShare), 2 * minShare,
		},
		"each broker has its part of the memory": {
			reading(grownTo(most)), func(at *situation) { at.free, at.brokers = 12*minShare, 3 }, 2 * minShare,
		},
	} {
		if got := plan(prompt, []*source{c.source}, situated(c.at)).asks[0].bytes; got != c.want {
			t.Errorf("%s: got %d bytes, want %d", name, got, c.want)
		}
	}
}

// Each partition holds what it was sent until its turn comes, so with no limit on memory their sum needs one.
func TestPlanSharesGrowthAmongThePartitionsThatAreBehind(t *testing.T) {
	for name, c := range map[string]struct {
		others int
		at     circumstance
		want   int64
	}{
		"a few grow in full":     {3, nil, DefaultPartitionBytes},
		"more share":             {15, nil, requestBytes / 16},
		"a thousand get a floor": {999, nil, minShare},
		"the user's size holds":  {999, partitionBytes(1 << 20), 1 << 20},
	} {
		sources := []*source{reading(grownTo(DefaultPartitionBytes)), reading(atEnd, holding)}
		for range c.others {
			sources = append(sources, reading(unwanted, holding))
		}
		if got := plan(prompt, sources, situated(c.at)).asks[0].bytes; got != c.want {
			t.Errorf("%s: got %d bytes, want %d", name, got, c.want)
		}
	}
}

func TestPlanSetsARequestsWaitAndLimits(t *testing.T) {
	type limits struct {
		wait                        time.Duration
		minBytes, maxBytes, backlog int64
	}
	limited := func(at *situation) { at.request = 3 * firstBytes }
	for name, c := range map[string]struct {
		lane    lane
		sources []*source
		at      circumstance
		want    limits
	}{
		"the long poll is the user's":              {waiting, []*source{reading(atEnd)}, minBytes(7), limits{longWait, 7, vast, 0}},
		"the prompt lane lingers at an end":        {prompt, []*source{reading(atEnd)}, longPollOut, limits{linger, 1, vast, 0}},
		"a new offset does not wait":               {prompt, []*source{reading(endUnknown), reading(atEnd)}, longPollOut, limits{0, 1, vast, firstBytes}},
		"a known backlog waits for tiered storage": {prompt, []*source{reading(), reading(endUnknown)}, minBytes(7), limits{backlogWait, 1, vast, 2 * firstBytes}},
		"but no longer than FetchMaxWait":          {prompt, []*source{reading()}, func(at *situation) { at.maxWait = 1 }, limits{1, 1, vast, firstBytes}},
		"FetchMaxBytes holds":                      {prompt, []*source{reading(), reading()}, maxBytes(10), limits{backlogWait, 1, 10, firstBytes}},
		"a full request takes no more":             {prompt, []*source{reading(), reading()}, partitionBytes(2 * requestBytes), limits{backlogWait, 1, vast, 2 * requestBytes}},
		"under a limit little comes unforeseen":    {prompt, []*source{reading()}, limited, limits{backlogWait, 1, 2 * firstBytes, firstBytes}},
		"so a long poll brings little":             {waiting, []*source{reading(atEnd)}, limited, limits{longWait, 1, firstBytes, 0}},
		"but enough for FetchMinBytes": {
			waiting, []*source{reading(atEnd)}, func(at *situation) { at.request, at.minBytes = 1, firstBytes }, limits{longWait, firstBytes, firstBytes, 0},
		},
	} {
		r := plan(c.lane, c.sources, situated(c.at))
		if got := (limits{r.wait, r.minBytes, r.maxBytes, r.backlog}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestAFetchGrowsWhileItsPartitionStaysBehind(t *testing.T) {
	s := reading()
	c := s.cursors[0]
	// fetch returns the size that was asked for, and has one offset come.
	fetch := func(l lane, end int64) int64 {
		a := plan(l, []*source{s}, situated()).asks[0]
		got := run{Fetched: partition.Fetched{From: a.offset, Next: kafka.At(a.offset + 1), End: end}}
		if err := c.learnLocked(a, got, true, false); err != nil {
			t.Fatal(err)
		}
		c.want.From++
		return a.bytes
	}
	for was := int64(0); was < DefaultPartitionBytes; {
		size := fetch(prompt, vast)
		if size <= was {
			t.Fatalf("a fetch of %d bytes follows one of %d", size, was)
		}
		was = size
	}
	fetch(prompt, c.want.From+1)
	if size := fetch(waiting, vast); size != firstBytes {
		t.Errorf("at the end of the log it asks for %d bytes, want %d", size, firstBytes)
	}
}
