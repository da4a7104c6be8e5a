package segment

import (
	"context"
	"iter"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/chain"
)

// A Sink is where segments go: a database, an index, a table. A Store and a Format together are one too.
//
// It keeps the last Info of each partition's chain, and adds a segment only at that end. The builder does
// the rest. A Sink may filter, transform or route the records; an Info is about what was read.
//
// It is used from many goroutines and processes. Package segmenttest checks one against these rules.
// Its errors are tried again for two minutes, except those that match fs.ErrPermission. Package iceberg has one for tables.
//
// A Sink may have any of these methods too:
//
//	// ID tells this sink from others, and is the same for all that write to it. With it, a builder refuses
//	// to share a group with one that writes elsewhere. Sinks without it all count as one.
//	ID(ctx context.Context) (string, error)
//
//	// Prepare is called once in each assignment, before its first Publish.
//	Prepare(ctx context.Context, src Source) error
//
//	// Segments yields the chain in order, from the segment that holds from. With it, the Result of a range
//	// that is sent again lists all of the range's segments. Without, it lists only the chain's last.
//	// Either way, a range that the chain has skipped is an error.
//	Segments(ctx context.Context, src Source, partition int32, from int64) iter.Seq2[Info, error]
type Sink interface {
	// Last returns the last segment of the partition's chain, as Publish got it, or false if there is none.
	//
	// Find the chain by src.Topic and the partition. The builder refuses one that is from another
	// cluster, or from an earlier topic of that name.
	Last(ctx context.Context, src Source, partition int32) (Info, bool, error)

	// Publish stores the records and info together or not at all, and only if the chain ends at info.Start
	// or is empty. Otherwise it gives ErrConflict. After any other error the segment may or may not be stored.
	//
	// There may be no records. Each has its topic, partition, offset, timestamp, key, value and headers.
	// It may be changed, but is valid only until the next is asked for, so copy what you keep.
	// They may be gone over more than once, until Publish returns. If they yield an error, store nothing and return it.
	Publish(ctx context.Context, info Info, records iter.Seq2[*kgo.Record, error]) error
}

// ErrConflict is matched by the error of a Publish whose chain does not end where the segment starts.
var ErrConflict = chain.ErrConflict

// A Source is the topic that a segment was read from:
//
//	struct{ ClusterID, Topic, TopicID string }
//
// TopicID is as Kafka's tools print it, or empty before Kafka 2.8.
type Source = chain.Source

// Info describes a segment, and is stored with it. Store it whole, with encoding/json, whose Unmarshal
// refuses an Info that contradicts itself, comes from a newer klease or is over 60 KiB.
//
//	Version int    // of the stored form
//	Name    string // of its file in a Store; empty in any other Sink
//
//	ClusterID, Topic, TopicID string // which the method Source returns
//	Partition                 int32
//
//	Start, End                    int64     // the offsets covered, End excluded
//	Rows                          int64     // the records that were read
//	FirstTimestamp, LastTimestamp time.Time // of the first and the last of those; zero with none
//
//	Skipped       []Range // offsets that were never read: before a later start, or deleted by retention first
//	SkippedBefore []Range // those of earlier segments, in a Sink that cannot list them
//	LeaderEpoch   int32   // in which offset End-1 was written, or -1; it shows whether the log was truncated since
type Info = chain.Info

// A Range is a run of offsets, End excluded:
//
//	struct{ Start, End int64 }
type Range = chain.Range

// These are a Sink's optional methods.
type (
	identifier interface {
		ID(ctx context.Context) (string, error)
	}
	preparer interface {
		Prepare(ctx context.Context, src Source) error
	}
	lister interface {
		Segments(ctx context.Context, src Source, partition int32, from int64) iter.Seq2[Info, error]
	}
)
