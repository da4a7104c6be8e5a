// Package chain has the words that the builder and the sinks below it share. A chain is one
// partition's segments, each of which starts where the last one ended.
//
// Package segment gives users these types and errors under its own name.
package chain

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"
)

// A Source is the topic that a segment was read from. A topic that is deleted and created again is another Source.
type Source struct{ ClusterID, Topic, TopicID string }

// Differs says how stored differs from s, or returns nil. Its text follows the name of what is stored.
func Differs(s, stored Source) error {
	switch {
	case stored.Topic != s.Topic:
		return fmt.Errorf("belongs to the topic %q, not %q", stored.Topic, s.Topic)
	case stored.ClusterID != s.ClusterID:
		return fmt.Errorf("belongs to the cluster with ID %q, not %q", stored.ClusterID, s.ClusterID)
	case stored.TopicID != s.TopicID && stored.TopicID != "" && s.TopicID != "": // A topic gains its ID in an upgrade to Kafka 2.8.
		return fmt.Errorf("belongs to another topic named %q, with ID %q and not %q", s.Topic, stored.TopicID, s.TopicID)
	}
	return nil
}

// A File is an open file of a store.
type File interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

var (
	// ErrConflict is segment.ErrConflict.
	ErrConflict = errors.New("the chain does not end where the segment starts")

	// ErrUnavailable is segment.ErrUnavailable.
	ErrUnavailable = errors.New("a service that the format needs is unavailable")

	// ErrAway means that a table's catalog cannot be reached. The builder waits for it without limit.
	ErrAway = errors.New("the catalog is away")

	// ErrLeftBehind means that a sink holds a segment that is not part of its chain, and could not take it back.
	// The builder reports it even if the segment is no longer wanted.
	ErrLeftBehind = errors.New("it was published after a rival's segments had been pruned, and repeats their records; delete it")
)

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanentf is fmt.Errorf for a sink's error that trying again would not mend.
func Permanentf(format string, args ...any) error { return permanent{fmt.Errorf(format, args...)} }

// IsPermanent reports whether trying again would not mend a sink's error.
func IsPermanent(err error) bool {
	if errors.As(err, new(EncodeError)) {
		return !errors.Is(err, ErrUnavailable)
	}
	return errors.As(err, new(permanent)) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENAMETOOLONG)
}

// An EncodeError is a failure to turn records into what is stored, for which the store is not to blame.
// It is tried again only if it matches ErrUnavailable.
type EncodeError struct{ Err error }

func (e EncodeError) Error() string { return e.Err.Error() }
func (e EncodeError) Unwrap() error { return e.Err }
