package segment

import (
	"context"
	"fmt"
	"io"
	"iter"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/storage/files"
)

// A Store keeps files that never change, under slash-separated names.
// Exactly-once rests on Create: of all writers of one name, in any process, one wins.
//
// A Store whose segments are ever deleted should have this method too, as klease's own do. With it a
// writer takes back a file that it has published after the chain was pruned past it; without, that is an error.
//
//	Delete(ctx context.Context, name string) error
//
// A Store is used from many goroutines. Package segmenttest checks one against these rules.
type Store interface {
	// Create stores what write writes, whole and durable or not at all. A taken name gives
	// fs.ErrExist. After any other error the file may or may not exist, and Create is called
	// again, unless the error matches fs.ErrPermission.
	Create(ctx context.Context, name string, write func(io.Writer) error) error

	// Open opens a file, which is durable by the time Open returns. A missing one gives fs.ErrNotExist.
	Open(ctx context.Context, name string) (File, error)

	// List yields the whole names that start with prefix and sort after after, in byte order.
	List(ctx context.Context, prefix, after string) iter.Seq2[string, error]
}

// A File is an open file of a Store:
//
//	interface {
//		io.ReaderAt
//		io.Closer
//		Size() int64
//	}
type File = chain.File

// A Format turns a segment into a file and back. It keeps each record's partition, offset,
// timestamp, key, value and headers exactly: null differs from empty, and headers keep their
// order and repeats.
//
// A Format with a method Typed() bool that returns true, as package typed's, has folders of its
// own kind, which other formats refuse. A type that wraps one must pass that method on.
//
// A Format is used from many goroutines. Package segmenttest checks one against these rules.
type Format interface {
	// Extension ends the name of every file, and starts with a dot.
	Extension() string

	// Write writes info and the records. It may use each record only until it asks for the next,
	// and may go over them more than once. Its error ends the assignment, unless it is w's or
	// matches [ErrUnavailable].
	Write(ctx context.Context, w io.Writer, info Info, records iter.Seq2[*kgo.Record, error]) error

	// Read returns what Write wrote. It touches the records only if they are iterated.
	Read(ctx context.Context, f File) (Info, iter.Seq2[*kgo.Record, error], error)
}

// ErrUnavailable is matched by an error of a Format's Write that time may mend, such as a schema
// registry that is away. The segment waits, as it does for a store that fails.
var ErrUnavailable = chain.ErrUnavailable

// Segments yields the segments of a partition's chain in order, from the one that holds the offset from. With it
// a catalog catches up on what was published while it was down: give the End of the last segment that it has.
//
// If that segment has been pruned, the first is the oldest that is left, and starts above from. A chain that ends
// at or below from yields nothing, and neither does one that is empty. A hole in the chain is an error, and so is one
// that pruning opens during the call. Nothing is tried twice.
func Segments(ctx context.Context, s Store, f Format, topic string, partition int32, from int64) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		var last Info
		for info, err := range files.Segments(ctx, s, f, topic, partition, from) {
			if err == nil && last.End > 0 && info.Start > last.End {
				err = fmt.Errorf("offsets %d to %d were pruned meanwhile", last.End, info.Start)
			}
			if err != nil {
				yield(Info{}, fmt.Errorf("segment: listing the segments of partition %d of topic %q: %w", partition, topic, err))
				return
			}
			if last = info; !yield(info, nil) {
				return
			}
		}
	}
}
