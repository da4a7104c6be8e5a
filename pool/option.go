package pool

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/output"
)

// An Option changes one lease. The zero value changes nothing. Of two of a kind the later counts;
// their partitions or offsets are not added up.
type Option consumer.Option

// Partitions reads these partitions and joins no group. Their order and repeats make no difference.
//
// A key and a set of partitions name one consumer. Sets that share no partition are held side by
// side. One that overlaps a held set waits its turn, and an idle consumer that overlaps is closed
// first. A lease without Partitions overlaps every set of its key.
//
// The key's Group is only where offsets are kept, as for Kafka's assign(), and Kafka refuses these
// commits while the group has members. Another process may have had a turn since the last lease, so
// without From or Resume a lease asks for the commit first. Nothing fences two processes that hold
// one partition at once. With no Group nothing is committed, and marks last as long as the pool.
func Partitions(ids ...int32) Option {
	return Option(consumer.Terms{Choice: consumer.Choose(ids)}.Option())
}

// AllPartitions is [Partitions] with every partition of the topic, also those that are added later.
func AllPartitions() Option { return Option(consumer.Terms{Choice: &consumer.Choice{}}.Option()) }

// LogStart is an offset for [From] and [Resume]: the log's start, wherever that is, whatever the
// commit. The claim's Start is then 0, and the commit stays as it is until there is a mark.
const LogStart int64 = -2

// From says where chosen partitions begin. It is [Resume] with the answers known, and wins over it,
// but only for the lease's first claim on each: after a Rewind, reading goes on as without From.
// Where it equals the mark, the prefetched records are kept.
//
// It needs [Partitions] or [AllPartitions], and may name only those. An offset outside the log is a
// [*lease.OutOfRangeError] from Poll, and is not committed.
func From(next map[int32]int64) Option {
	return Option(consumer.Terms{From: consumer.OffsetsOf(next)}.Option())
}

// Until delivers nothing of a chosen partition from that offset on, and waits for it if the log is
// shorter. The records beyond stay queued for the next lease. When all of the lease's partitions
// have got there, Poll gives [lease.ErrDone]; so it never does if end leaves one of them out.
//
// It needs [Partitions] or [AllPartitions], and may name only those.
func Until(end map[int32]int64) Option {
	return Option(consumer.Terms{Until: consumer.OffsetsOf(end)}.Option())
}

// Grace lets the holder save its open work before the group takes a partition.
//
// The claim's Revoking channel closes, and Poll gives it one empty batch with Last set. The revoke
// goes ahead, and the marks are committed, as soon as all that was delivered is marked, the lease
// ends, or d has passed on the pool's clock; if that comes before the next Poll, there is no Last batch.
// The whole group may wait meanwhile, so in real time a grace ends within its rebalance timeout.
// A lost session has no grace, and chosen partitions are never revoked.
func Grace(d time.Duration) Option { return Option(consumer.Terms{Grace: d}.Option()) }

// An Output is where a holder stores a topic's records.
type Output struct {
	// ID is the same for all that write there, and differs for every other output. It is 1 to 64 letters, digits and underscores.
	ID string

	// Path, if set, names it in errors, and tells it from a copy that has the same ID.
	// Host is the machine that has it at that path, or empty for a URL.
	Path, Host string
}

// Mirror is for a holder that keeps its offsets with its data, as a segment builder does, and whose commits only
// mirror them. It needs [Resume]. The mark then moves only by the holder's own marks, even over offsets with no record.
//
// Unless to is zero, the group's member and its commits name it. A member that stores the topic in another
// output than the rest gets an error, since each output would get only some of the partitions.
func Mirror(to Output) Option {
	terms := consumer.Terms{Mirrors: true}
	if to != (Output{}) {
		terms.Output = new(output.Output(to))
	}
	return Option(terms.Option())
}

// Resume is for holders that keep their offsets with their data.
//
// where is asked as each claim begins, except after a Seek, by Poll, Claims or Lag, whether or not
// there are records. Its answer becomes the position and the mark, over the group's commit and the
// journal, and is committed if the log has it; ok == false leaves them alone. Its error comes from
// the call that asked, and it is asked again.
//
// It is called for one partition at a time, and must not call Poll, Claims, Lag or CatchUp.
func Resume(where func(ctx context.Context, partition int32) (next int64, ok bool, err error)) Option {
	if where == nil {
		return Option{}
	}
	return ResumeAll(func(ctx context.Context, partitions []int32) []Resumption {
		answers := make([]Resumption, len(partitions))
		for i, partition := range partitions {
			a := &answers[i]
			if a.Err = ctx.Err(); a.Err == nil {
				a.Next, a.OK, a.Err = where(ctx, partition)
			}
		}
		return answers
	})
}

// A Resumption says where one partition goes on.
type Resumption struct {
	// These are as [Resume]'s function returns them. An error holds up this partition alone.
	Next int64
	OK   bool
	Err  error

	// Read is for a holder that still has the records up to there in open work, from an earlier claim.
	// If it is above the mark, the claim begins there, with an empty batch, while the mark stays behind
	// until the holder marks that work on the new claim. It must be the Next of a batch that was delivered.
	Read int64

	// Announce has the claim begin with an empty batch, so that the holder gets it even if no record comes.
	Announce bool

	// LeaderEpoch, if set, is that of the batch that ended where reading goes on. If the log has since
	// been truncated below that, Poll gives a [*kgo.ErrDataLoss] and no record from there.
	LeaderEpoch *int32
}

// ResumeAll is [Resume] for a store that is best asked about many partitions at once, or that keeps
// leader epochs. where gives one answer for each partition, in their order.
func ResumeAll(where func(ctx context.Context, partitions []int32) []Resumption) Option {
	if where == nil {
		return Option{}
	}
	return Option(consumer.Terms{Resume: func(ctx context.Context, partitions []int32) []consumer.Answer {
		given := where(ctx, slices.Clone(partitions))
		answers := make([]consumer.Answer, len(partitions))
		for i := range answers {
			if len(given) != len(answers) {
				answers[i].Err = fmt.Errorf("ResumeAll's function gave %d answers for %d partitions", len(given), len(answers))
				continue
			}
			answers[i] = given[i].answer()
		}
		return answers
	}}.Option())
}

func (r Resumption) answer() consumer.Answer {
	a := consumer.Answer{Next: r.Next, Read: r.Read, Epoch: -1, OK: r.OK, Announce: r.Announce, Err: r.Err}
	if r.LeaderEpoch != nil {
		a.Epoch = max(-1, *r.LeaderEpoch)
	}
	return a
}
