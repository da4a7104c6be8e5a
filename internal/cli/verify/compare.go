package verify

import (
	"bytes"
	"context"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/internal/storage/recordfile"
)

// A comparison walks one segment's rows and Kafka's records side by side.
type comparison struct {
	log   *logReader
	info  files.Info
	chain *chain // whose counts it keeps
}

func (l *logReader) compare(info files.Info, c *chain) *comparison {
	l.seek(info.Start)
	return &comparison{log: l, info: info, chain: c}
}

// next checks that row is Kafka's next record, or is no longer in Kafka for a good reason.
func (c *comparison) next(ctx context.Context, stored *recordfile.Row) error {
	row := stored.Record
	theirs, err := c.reach(ctx, row.Offset, row.Offset+1)
	switch {
	case err != nil:
		return err
	case theirs == nil && (row.Offset < c.log.start || c.log.topic.compacted):
		return nil
	case theirs == nil && c.log.topic.policyHidden:
		c.chain.unexplained++
		return nil
	case theirs == nil:
		return catalog.Faultf(c.info.Name, "has a row at offset %d, where Kafka has no committed record", row.Offset)
	case !sameRecord(stored, theirs):
		return catalog.Faultf(c.info.Name, "differs from Kafka at offset %d", row.Offset)
	}
	c.log.drop()
	c.chain.compared++
	c.chain.omitted = c.chain.omitted || stored.Dropped && stored.CRC32 == nil
	return nil
}

// finish checks that Kafka has nothing more within the segment's offsets.
func (c *comparison) finish(ctx context.Context) error {
	_, err := c.reach(ctx, c.info.End, c.info.End)
	return err
}

// reach returns Kafka's record at offset, if it has one and that is below limit. A record before it is one that the segment lacks.
func (c *comparison) reach(ctx context.Context, offset, limit int64) (*kgo.Record, error) {
	for {
		theirs, err := c.log.peek(ctx, limit)
		switch {
		case err == errPastEnd: //nolint:errorlint // It is never wrapped.
			return nil, catalog.Faultf(c.info.Name, "reaches past the end of Kafka's log, which may have been truncated")
		case err != nil || theirs == nil || theirs.Offset >= offset:
			return theirs, err
		case !skips(c.info.Skipped, theirs.Offset):
			return nil, catalog.Faultf(c.info.Name, "lacks the record that Kafka has at offset %d", theirs.Offset)
		}
		c.log.drop()
	}
}

func sameRecord(row *recordfile.Row, b *kgo.Record) bool {
	a := row.Record
	sameValue := sameBytes(a.Value, b.Value)
	if row.Dropped {
		sameValue = b.Value != nil && (row.CRC32 == nil || crc32.ChecksumIEEE(b.Value) == *row.CRC32)
	}
	sameKey := sameBytes(a.Key, b.Key)
	if row.KeyDropped {
		sameKey = b.Key != nil
	}
	sameHeader := func(a, b kgo.RecordHeader) bool { return a.Key == b.Key && sameBytes(a.Value, b.Value) }
	return sameKey && sameValue && kafka.Millis(a.Timestamp) == kafka.Millis(b.Timestamp) &&
		slices.EqualFunc(a.Headers, b.Headers, sameHeader)
}

func sameBytes(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }
