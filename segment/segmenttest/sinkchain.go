package segmenttest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/segment"
)

// An id has 15 digits, so that it also survives as a float64. Its prefix tells it from a row's other numbers.
const idFormat = "7355000%08d"

var idPattern = regexp.MustCompile(`7355000\d{8}`)

type recordSeq = iter.Seq2[*kgo.Record, error]

// A draft is a segment for the sink to publish.
type draft struct {
	info    segment.Info
	records []*kgo.Record
	ids     []string // of the records
}

// all yields records that stay as they are, so that a sink that keeps them breaks only the rule about that.
func (d draft) all() recordSeq { return d.beforeLast(func() error { return nil }) }

// beforeLast calls f when the last record is asked for. An error from f takes that record's place.
func (d draft) beforeLast(f func() error) recordSeq {
	return func(yield func(*kgo.Record, error) bool) {
		for i, r := range d.records {
			if i == len(d.records)-1 {
				if err := f(); err != nil {
					yield(nil, err)
					return
				}
			}
			if !yield(cloneRecord(r), nil) {
				return
			}
		}
	}
}

// A testChain is a chain in the sink, with the segments that it should have.
type testChain struct {
	check     *sinkCheck
	source    segment.Source
	partition int32
	want      []draft
}

func newTopic() string { return "segmenttest_" + strings.ToLower(rand.Text()[:16]) }

func (c *sinkCheck) chainOf(topic string, partition int32) *testChain {
	source := segment.Source{ClusterID: "segmenttest-cluster", Topic: topic, TopicID: "q1Z3n8xYQ0a4bW9yZV9pZA"}
	return &testChain{check: c, source: source, partition: partition}
}

// onNewChain gives f a chain in a new topic. It has a segment for each of sizes, with that many rows.
func (c *sinkCheck) onNewChain(sizes []int, f func(*testChain) error) error {
	ch := c.chainOf(newTopic(), 3)
	if err := ch.prepare(); err != nil {
		return err
	}
	for _, rows := range sizes {
		if err := ch.add(ch.next(rows)); err != nil {
			return err
		}
	}
	return f(ch)
}

func (ch *testChain) end() int64 {
	if len(ch.want) == 0 {
		return 0
	}
	return ch.want[len(ch.want)-1].info.End
}

func (ch *testChain) next(rows int) draft { return ch.draftAt(ch.end(), rows) }

// draftAt puts a record at every second offset, as in a compacted topic. So neither
// Start plus Rows nor the last record's offset says where the segment ends.
func (ch *testChain) draftAt(start int64, rows int) draft {
	d := draft{info: segment.Info{
		Version: 1, ClusterID: ch.source.ClusterID, Topic: ch.source.Topic, TopicID: ch.source.TopicID, Partition: ch.partition,
		Start: start, End: start + 2*int64(rows) + 2, Rows: int64(rows),
	}}
	for i := range int64(rows) {
		id := fmt.Sprintf(idFormat, ch.check.ids.Add(1))
		d.ids = append(d.ids, id)
		d.records = append(d.records, &kgo.Record{
			Topic: ch.source.Topic, Partition: ch.partition, Offset: start + 2*i + 1, Timestamp: time.UnixMilli(1_700_000_000_123 + i),
			Key: []byte(id), Value: fmt.Appendf(nil, `{"id":%q}`, id), Headers: []kgo.RecordHeader{{Key: "id", Value: []byte(id)}},
		})
		if fill := ch.check.rows.Fill; fill != nil {
			fill(d.records[i], id)
		}
	}
	if rows > 0 {
		d.info.FirstTimestamp, d.info.LastTimestamp = d.records[0].Timestamp.UTC(), d.records[rows-1].Timestamp.UTC()
	}
	return d
}

func (ch *testChain) prepare() error {
	sink, ok := ch.check.sink.(preparer)
	if !ok {
		return nil
	}
	return ch.check.call("Prepare", func(ctx context.Context) error { return sink.Prepare(ctx, ch.source) })
}

func (ch *testChain) publish(d draft, records recordSeq) error {
	return ch.check.call("Publish", func(ctx context.Context) error { return ch.publishIn(ctx, d, records) })
}

// publishIn does not take a sink's word that it has seen every record.
func (ch *testChain) publishIn(ctx context.Context, d draft, records recordSeq) error {
	var sawAll atomic.Bool
	err := ch.check.sink.Publish(ctx, chain.Clone(d.info), func(yield func(*kgo.Record, error) bool) {
		seen := 0
		records(func(r *kgo.Record, err error) bool {
			if seen++; seen == len(d.records) {
				sawAll.Store(true)
			}
			return yield(r, err)
		})
	})
	if err == nil && len(d.records) > 0 && !sawAll.Load() {
		return errUnread
	}
	return err
}

var errUnread = errors.New("it returned nil before it had asked for every record")

func (ch *testChain) add(d draft) error { return ch.addFrom(d, d.all()) }

// addFrom publishes a segment that the sink should take.
func (ch *testChain) addFrom(d draft, records recordSeq) error {
	err := ch.publish(d, records)
	if err == nil {
		ch.want = append(ch.want, d)
		err = during("Publish returned nil, but", ch.verify())
	}
	return during(span(d.info), err)
}

// last returns the zero Info for an empty chain.
func (ch *testChain) last() (segment.Info, error) {
	var last segment.Info
	err := ch.check.call("Last", func(ctx context.Context) (err error) {
		last, err = ch.lastIn(ctx, ch.source)
		return err
	})
	if err != nil {
		return segment.Info{}, err
	}
	return last, nil
}

func (ch *testChain) lastIn(ctx context.Context, source segment.Source) (segment.Info, error) {
	last, exists, err := ch.check.sink.Last(ctx, source, ch.partition)
	switch {
	case err != nil || !exists:
		return segment.Info{}, err
	case last.End == 0:
		return segment.Info{}, errors.New("it gave true with an empty Info")
	}
	return last, nil
}

// verify checks that the sink has just what it should of the chain.
func (ch *testChain) verify() error {
	last, err := ch.last()
	if err != nil {
		return err
	}
	if err := ch.endsWith(last); err != nil {
		return err
	}
	return ch.verifyRows()
}

func (ch *testChain) endsWith(last segment.Info) error {
	var want segment.Info
	if len(ch.want) > 0 {
		want = ch.want[len(ch.want)-1].info
	}
	return compareInfo("Last", last, want)
}

func (ch *testChain) verifyRows() error {
	read := ch.check.rows.Read
	if read == nil {
		return nil
	}
	var rows []string
	if err := ch.check.call("Rows.Read", func(ctx context.Context) (err error) {
		rows, err = read(ctx, ch.source, ch.partition)
		return err
	}); err != nil {
		return err
	}
	counts := map[string]int{}
	for _, row := range rows {
		id := idPattern.FindString(row)
		if id == "" {
			return fmt.Errorf("the row %.80q has no record's id in it", row)
		}
		counts[id]++
	}
	wanted := 0
	for _, d := range ch.want {
		for i, id := range d.ids {
			switch n := counts[id]; {
			case len(rows) == 0:
				return errors.New("there are no rows; if the sink filters them out, have Rows.Fill make records that it keeps")
			case n == 0:
				return fmt.Errorf("the record at offset %d has 0 rows, want 1; if the sink filters it out, have Rows.Fill make records that it keeps", d.records[i].Offset)
			case n != 1:
				return fmt.Errorf("the record at offset %d has %d rows, want 1", d.records[i].Offset, n)
			}
		}
		wanted += len(d.ids)
	}
	if len(rows) > wanted {
		return fmt.Errorf("%d rows are stored that belong to no segment of the chain", len(rows)-wanted)
	}
	return nil
}

func span(info segment.Info) string {
	if info.End == 0 {
		return "no segment"
	}
	return fmt.Sprintf("the segment from %d to %d", info.Start, info.End)
}

// compareInfo names the first field in which a method's answer differs from what was published.
func compareInfo(method string, got, want segment.Info) error {
	if got.Start != want.Start || got.End != want.End {
		return fmt.Errorf("%s gave %s, want %s", method, span(got), span(want))
	}
	// A sink of files adds their name, and the version of their format.
	if got.Name != "" {
		want.Name, want.Version = got.Name, got.Version
	}
	fields := func(i segment.Info) reflect.Value {
		i.Version = max(i.Version, 1) // Zero is written as 1.
		i.FirstTimestamp, i.LastTimestamp = i.FirstTimestamp.UTC(), i.LastTimestamp.UTC()
		i.Skipped, i.SkippedBefore = slices.Concat(i.Skipped), slices.Concat(i.SkippedBefore) // Empty becomes nil.
		return reflect.ValueOf(i)
	}
	g, w := fields(got), fields(want)
	for field, value := range g.Fields() {
		if wanted := w.FieldByIndex(field.Index); !reflect.DeepEqual(value.Interface(), wanted.Interface()) {
			return fmt.Errorf("%s gave an Info whose %s is %.80q, want %.80q", method, field.Name, fmt.Sprint(value), fmt.Sprint(wanted))
		}
	}
	return nil
}
