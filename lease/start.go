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
