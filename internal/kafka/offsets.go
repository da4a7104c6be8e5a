package kafka

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Kafka's own values for an offset and a leader epoch that are not known.
const (
	NoOffset int64 = -1
	NoEpoch  int32 = -1
)

// A Position is the next offset to read, with the leader epoch of the one before it, or NoEpoch.
// Given both, a broker can tell whether its log was truncated below that offset.
type Position struct {
	Offset int64
	Epoch  int32
}

// At returns a position whose epoch is not known.
func At(offset int64) Position { return Position{offset, NoEpoch} }

// A Commit is a group's offset for one partition.
type Commit struct {
	Position // its Offset is NoOffset if the group has none
	Metadata string
}

// Bounds are the offsets that a partition's log holds.
type Bounds struct {
	Start int64
	End   int64 // the last stable offset under read_committed, or else High
	High  int64 // the high watermark
}

// Answers collects what a broker says of each partition. The answers for some are valid even if others fail.
type Answers[T int64 | Commit] struct {
	got map[int32]T
	Err error
}

// Add notes one partition's answer, or its error.
func (a *Answers[T]) Add(partition int32, answer T, code int16) {
	if err := kerr.ErrorForCode(code); err != nil {
		a.Err = fmt.Errorf("partition %d: %w", partition, err)
		return
	}
	if a.got == nil {
		a.got = map[int32]T{}
	}
	a.got[partition] = answer
}

// Result returns the answers, and an error unless they are as many as were asked for.
func (a *Answers[T]) Result(doing string, asked int) (map[int32]T, error) {
	if a.Err == nil && len(a.got) < asked {
		a.Err = errors.New("the broker left a partition out of its answer")
	}
	if a.Err != nil {
		return a.got, fmt.Errorf("%s: %w", doing, a.Err)
	}
	return a.got, nil
}
