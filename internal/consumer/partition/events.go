package partition

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/kafka"
)

// An Event is something that the holder did, the group did, or the cluster answered.
type Event interface{ event() }

// A Ticket ties an answer to the period of ownership, and the place in it, that asked.
type Ticket struct {
	Partition int32
	Period    uint64
	Seek      uint64 // zero for an answer that holds for the whole period
}

// An Answer is an Event that took time to come, and so may be stale.
type Answer interface {
	Event
	For() Ticket
}

// For returns the ticket. Answers get it by embedding one.
func (t Ticket) For() Ticket { return t }
func (Ticket) event()        {}

// What the holder, the group and the fetcher do.
type (
	// Paused stops or restarts delivering and fetching, until the claim ends.
	Paused struct{ On bool }

	// Sought ends the claim, and moves the position and the mark.
	Sought struct{ Offset int64 }

	// RevokeAnnounced stops the records, and leaves the claim time to mark.
	RevokeAnnounced struct{}

	// Surrendered ends the claim for good. Only a last commit may follow.
	Surrendered struct{ Cause error }

	// Shed drops what was fetched and not delivered, because other partitions need the memory.
	Shed struct{}

	// LeaderChanged says that there has been an election, which may have truncated the log.
	LeaderChanged struct{}
)

func (Paused) event()          {}
func (Sought) event()          {}
func (RevokeAnnounced) event() {}
func (Surrendered) event()     {}
func (Shed) event()            {}
func (LeaderChanged) event()   {}

// Where to begin, if that is not an offset.
const (
	LogStart   int64 = -2 // wherever the log begins
	Unresolved int64 = -3 // Latest or At, whose offset is not known yet
)

// The answers.
type (
	// CommitFetched answers FetchCommit.
	CommitFetched struct {
		Ticket
		Commit  Found
		Journal *Entry // if the journal has one for this log
		Start   int64  // where to begin with no commit
	}

	// StartResolved answers ResolveStart.
	StartResolved struct {
		Ticket
		Offset int64
	}

	// Resumed is the holder's word on where the next claim begins, and begins it.
	Resumed struct {
		Ticket
		Mark  int64 // or LogStart. NoOffset leaves it alone, and begins no claim on a partition that is Stale
		Read  int64 // if above the mark, the holder still has the records up to here
		Epoch int32 // of the offset before the higher of the two

		Mirrors bool   // the holder is a builder, which marks just what it has stored
		Output  string // the builder's store, if there is a group to tell of it

		Announce bool // the claim begins with an empty batch
	}

	// Fetched is the run of the log from the offset that was asked for up to Next. If it is empty, only End is news.
	Fetched struct {
		Ticket
		From       int64
		Records    []*kgo.Record    // committed ones only, without transaction markers; the partition keeps the slice
		Markers    []kafka.Position // what follows each batch that does not end in one of the Records
		FirstEpoch int32            // of the first batch
		Next       kafka.Position   // what follows the last batch
		End        int64            // of the log
		Bytes      int64            // of memory that the Records take
	}

	// OutOfRange is a fetch that the broker refused for its offset.
	OutOfRange struct {
		Ticket
		From int64
	}

	// FetchFailed is any other error of a fetch that the holder has to hear of.
	FetchFailed struct {
		Ticket
		From   int64
		Err    error
		Recurs bool // the next fetch gives it again unless its cause is gone
		Stuck  bool // no fetch gets past it
	}

	// EndListed says where the log ends.
	EndListed struct {
		Ticket
		End int64
	}

	// BoundsListed answers ListBounds.
	BoundsListed struct {
		Ticket
		kafka.Bounds
	}

	// EpochEnded answers ValidateEpoch. End is where the epoch before Of ended, or negative if the broker does not know.
	EpochEnded struct {
		Ticket
		Of  kafka.Position
		End int64
	}

	// MarkChecked answers CheckMark, or a Commit that is Unverified.
	MarkChecked struct {
		Ticket
		kafka.Bounds
	}

	// Committed says that the broker accepted a commit.
	Committed struct {
		Ticket
		Offset int64
		Output string
	}

	// CommitFailed says that the mark could not be committed, or that nobody knows.
	CommitFailed struct{ Ticket }

	// CommitStrayed says that a request to commit Offset got no answer. It may yet arrive, even after a later one.
	CommitStrayed struct {
		Ticket
		Offset int64
	}

	// StraysExpired says that no such request can still be on its way.
	StraysExpired struct{ Ticket }

	// CommitSeen answers a Look.
	CommitSeen struct {
		Look
		Found Found
	}
)

// An Effect is something for the consumer to do before it lets go of its lock, so within the period.
type Effect interface{ effect() }

// The effects.
type (
	// EndClaim tells the holder. WorkLost means that it did not choose to, and had records unmarked.
	EndClaim struct {
		Cause    error
		WorkLost bool
	}

	// ScheduleCommit follows a change of the mark.
	ScheduleCommit struct{}

	// PutJournal and DropJournal set the partition's entry.
	PutJournal  struct{ Entry }
	DropJournal struct{}

	// Skip counts offsets that were deleted unread, under SkipGaps.
	Skip struct{ From, To int64 }

	// Warn is trouble for the status page. With Loss it is for the log too, since the partition may go before a Poll.
	Warn struct {
		Err  error
		Loss bool
	}
)

func (EndClaim) effect()       {}
func (ScheduleCommit) effect() {}
func (PutJournal) effect()     {}
func (DropJournal) effect()    {}
func (Skip) effect()           {}
func (Warn) effect()           {}

// An Entry is a mark whose commit failed. Base is the last offset then known to be committed.
type Entry struct {
	Base int64
	Mark kafka.Position
}
