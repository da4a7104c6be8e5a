package lease

import (
	"time"

	"github.com/klease-io/klease/internal/consumer"
)

// Start says where a partition begins when the group has no commit for it. The zero value is [Earliest].
// For a segment builder it says where a partition with no segment begins, and only [Latest] heeds a commit.
//
// [Latest] and [At] are resolved when the consumer opens, and committed before the first record is
// delivered. A partition that is added while the consumer is open starts at its beginning.
type Start consumer.Start

// Earliest begins at the start of the log.
func Earliest() Start { return Start{} }

// Latest begins at the end of the log.
func Latest() Start { return Start(consumer.StartLatest()) }

// At begins at the first record with a timestamp of t or later, or at the end if there is none.
func At(t time.Time) Start { return Start(consumer.StartAt(t)) }

// Ago is [At] for the time that is d before this call. That is a later time after each restart, so a
// segment builder begins at the group's commit if it is earlier, and passes over nothing.
func Ago(d time.Duration) Start { return Start(consumer.StartAgo(d)) }

// IsLatest reports whether s is from [Latest].
func (s Start) IsLatest() bool { return s.inner().IsLatest() }

// IsTime reports whether s is from [At] or [Ago].
func (s Start) IsTime() bool { return s.inner().IsTime() }

// IsAgo reports whether s is from [Ago].
func (s Start) IsAgo() bool { return s.inner().IsRelative() }

func (s Start) inner() consumer.Start { return consumer.Start(s) }
