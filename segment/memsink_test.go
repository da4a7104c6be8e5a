package segment_test

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment"
)

// A memSink is a user's Sink of one topic, with none of the optional methods.
type memSink struct {
	mu     sync.Mutex
	infos  map[int32][]segment.Info
	values map[int32][]string
}

func newMemSink() *memSink {
	return &memSink{infos: map[int32][]segment.Info{}, values: map[int32][]string{}}
}

func (m *memSink) Last(_ context.Context, _ segment.Source, partition int32) (segment.Info, bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if infos := m.infos[partition]; len(infos) > 0 {
		return infos[len(infos)-1], true, nil
	}
	return segment.Info{}, false, nil
}

func (m *memSink) Publish(_ context.Context, info segment.Info, records iter.Seq2[*kgo.Record, error]) error {
	var values []string
	for r, err := range records {
		if err != nil {
			return err
		}
		values = append(values, string(r.Value))
	}
	var stored segment.Info // It goes through JSON, as in a database.
	data, err := json.Marshal(info)
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	p := info.Partition
	if infos := m.infos[p]; len(infos) > 0 && infos[len(infos)-1].End != info.Start {
		return fmt.Errorf("too late: %w", segment.ErrConflict)
	}
	m.infos[p], m.values[p] = append(m.infos[p], stored), append(m.values[p], values...)
	return nil
}

func (m *memSink) stored(partition int32) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.values[partition])
}

// chain describes the segments of partition 0.
func (m *memSink) chain() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return offsetsOf(m.infos[0])
}

func offsetsOf(infos []segment.Info) string {
	var words []string
	for _, i := range infos {
		words = append(words, fmt.Sprintf("%d-%d", i.Start, i.End))
	}
	return strings.Join(words, " ")
}

// storedOnce fails unless each partition holds exactly the first n records that were produced to it.
func (m *memSink) storedOnce(t *testing.T, n int, partitions ...int32) {
	t.Helper()
	for _, p := range partitions {
		values := m.stored(p)
		kt.Equal(t, "records", len(values), n)
		for i, v := range values {
			kt.Equal(t, "the value", v, kt.Value(p, i))
		}
	}
}

type records = iter.Seq2[*kgo.Record, error]

// A hookedSink has its hooks stand in for the Sink's methods.
type hookedSink struct {
	segment.Sink
	last    func(ctx context.Context, src segment.Source, partition int32) (segment.Info, bool, error)
	publish func(ctx context.Context, info segment.Info, records records) error
}

func (h hookedSink) Last(ctx context.Context, src segment.Source, partition int32) (segment.Info, bool, error) {
	if h.last != nil {
		return h.last(ctx, src, partition)
	}
	return h.Sink.Last(ctx, src, partition)
}

func (h hookedSink) Publish(ctx context.Context, info segment.Info, records records) error {
	if h.publish != nil {
		return h.publish(ctx, info, records)
	}
	return h.Sink.Publish(ctx, info, records)
}
