package demo

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/segment"
)

const maxLineBytes = 16 << 20

// load returns the lines of a file, or with no file, events that it makes up.
func load(path string) (values [][]byte, err error) {
	if path == "" {
		actions := []string{"view", "view", "view", "search", "add_to_cart", "buy"}
		for i := range 60_000 {
			values = append(values, fmt.Appendf(nil, `{"id":%d,"user":"u%d","action":%q,"cents":%d}`, i, rand.N(500), actions[rand.N(len(actions))], rand.N(10_000)))
		}
		return values, nil
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // It was only read.
	lines := bufio.NewScanner(f)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		values = append(values, append([]byte{}, lines.Bytes()...))
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("line %d of %s is over 16 MiB", len(values)+1, path)
	case err != nil:
		return nil, err
	case len(values) == 0:
		return nil, fmt.Errorf("%s has no lines", path)
	}
	values[0] = bytes.TrimPrefix(values[0], []byte("\uFEFF"))
	return values, nil
}

// produce returns the records with the offsets that the broker gave them.
func produce(ctx context.Context, brokers []string, values [][]byte) ([]*kgo.Record, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchMaxBytes(2*maxLineBytes))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	records := make([]*kgo.Record, len(values))
	for i, v := range values {
		records[i] = &kgo.Record{Topic: topic, Partition: int32(i % partitions), Value: v}
	}
	return records, client.ProduceSync(ctx, records...).FirstErr()
}

// An audit compares what is in a store with what was produced.
type audit struct{ rows, duplicates, missing, altered int }

func (a audit) exact(produced int) bool { return a == audit{rows: produced} }

func check(ctx context.Context, store segment.Store, format segment.Format, produced []*kgo.Record) (a audit, err error) {
	type place struct {
		partition int32
		offset    int64
	}
	want, seen := map[place][]byte{}, map[place]bool{}
	for _, r := range produced {
		want[place{r.Partition, r.Offset}] = r.Value
	}
	for name, err := range store.List(ctx, topic+"/", "") {
		if err == nil && strings.HasSuffix(name, format.Extension()) {
			err = eachRecord(ctx, store, format, name, func(r *kgo.Record) {
				at := place{r.Partition, r.Offset}
				a.rows++
				if value, ok := want[at]; !ok || !bytes.Equal(value, r.Value) {
					a.altered++
				} else if seen[at] {
					a.duplicates++
				} else {
					seen[at] = true
				}
			})
		}
		if err != nil {
			return a, err
		}
	}
	a.missing = len(want) - len(seen)
	return a, nil
}

func eachRecord(ctx context.Context, store segment.Store, format segment.Format, name string, visit func(*kgo.Record)) error {
	f, err := store.Open(ctx, name)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // It was only read.
	_, records, err := format.Read(ctx, f)
	if err != nil {
		return err
	}
	for r, err := range records {
		if err != nil {
			return err
		}
		visit(r)
	}
	return nil
}
