package lease_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// A handOver is a holder with 10 records of each of two partitions, of which it has marked 4, and a newcomer to its group.
type handOver struct {
	topic         *kt.Topic
	first, second *kt.Process
	member        string // the first
	holder, new   *lease.Lease
	claims        []*lease.Claim
}

func beginHandOver(t *testing.T, grace time.Duration, opts ...kgo.Opt) handOver {
	t.Helper()
	h := handOver{topic: kt.Start(t).NewTopic(2), first: kt.NewProcess(t, opts...)}
	h.holder = h.first.Lease(h.topic.Key, pool.Grace(grace))
	h.claims = readEach(t, h.holder, h.topic, 10)
	kt.Must(t, errors.Join(h.claims[0].Mark(0, 4), h.claims[1].Mark(0, 4)))
	h.member, h.second = h.topic.Members()[0], kt.NewProcess(t, opts...)
	h.new = h.second.Lease(h.topic.Key)
	return h
}

// announced waits for the announcement, and returns the claims that it is about.
func (h handOver) announced() (going []*lease.Claim) {
	select {
	case <-h.claims[0].Revoking():
	case <-h.claims[1].Revoking():
	}
	for _, p := range h.first.Stats().Consumers[0].Partitions {
		if p.Revoking {
			going = append(going, h.claims[p.Partition])
		}
	}
	return going
}

func causeOf(claim *lease.Claim) error {
	<-claim.Context().Done()
	return context.Cause(claim.Context())
}

func TestARevokeIsAnnouncedAndGoesAheadWhenAllIsMarked(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		ctx, h := kt.Context(t), beginHandOver(t, time.Hour, protocol)
		going := h.announced()
		h.topic.Produce(1, 0, 1)
		var last lease.Batch
		for range 2 { // One batch each: the last for a claim that goes, and the new record for one that stays.
			b, err := h.holder.Poll(ctx, 0)
			kt.Must(t, err)
			goes := len(going) == 2 || b.Claim == going[0]
			kt.Equal(t, "the batch is the last, and empty", [2]bool{b.Last, len(b.Records) == 0 && b.Start == 10 && b.Next == 10}, [2]bool{goes, goes})
			if goes {
				last = b
			}
		}
		brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		defer cancel()
		_, err := h.holder.Poll(brief, 0)
		kt.Is(t, err, context.DeadlineExceeded)

		for _, claim := range going {
			kt.Must(t, claim.Mark(4, 10))
		}
		kt.Equal(t, "where the newcomer starts", kt.Claims(t, h.new, 1)[0].Start(), 10)
		kt.Is(t, causeOf(going[0]), lease.ErrRevoked)
		kt.Must(t, last.Mark())
	})
}

func TestARevokeGoesAheadWhenTheLeaseEndsOrTheGraceHasPassed(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*testing.T, handOver, *lease.Claim){
		"Release": func(t *testing.T, h handOver, claim *lease.Claim) {
			h.holder.Release()
			kt.Is(t, causeOf(claim), lease.ErrEnded)
		},
		"the clock": func(t *testing.T, h handOver, claim *lease.Claim) {
			advance(t, h.first, time.Minute-time.Nanosecond)
			kt.Must(t, claim.Context().Err())
			advance(t, h.first, time.Nanosecond)
			kt.Is(t, context.Cause(claim.Context()), lease.ErrRevoked)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
				h := beginHandOver(t, time.Minute, protocol, kgo.RebalanceTimeout(2*kt.Patience))
				going := h.announced()
				for _, claim := range going {
					kt.Must(t, claim.Mark(4, 6))
				}
				end(t, h, going[0])
				kt.Equal(t, "where the newcomer starts", kt.Claims(t, h.new, 1)[0].Start(), 6)
			})
		})
	}
}

func TestAGraceNeverOutlastsTheRebalanceTimeout(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		h := beginHandOver(t, time.Hour, protocol, kgo.RebalanceTimeout(5*time.Second))
		kt.Is(t, causeOf(h.announced()[0]), lease.ErrRevoked)
		kt.Equal(t, "where the newcomer starts, as the last commit still counted", kt.Claims(t, h.new, 1)[0].Start(), 4)
	})
}

func TestAnIdleConsumerDelaysNoRevoke(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		topic, patient := kt.Start(t).NewTopic(2), kgo.RebalanceTimeout(2*kt.Patience)
		l := kt.NewProcess(t, protocol, patient).Lease(topic.Key, pool.Grace(time.Hour))
		readEach(t, l, topic, 10)
		l.Release()
		kt.Equal(t, "where the newcomer starts", kt.Claims(t, kt.NewProcess(t, protocol, patient).Lease(topic.Key), 1)[0].Start(), 0)
	})
}

func TestALossHasNoGrace(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		topic := kt.Start(t).NewTopic(1)
		topic.Produce(10, 0)
		claim := kt.Read(t, kt.NewProcess(t, protocol).Lease(topic.Key, pool.Grace(time.Hour)), 10)[0].Claim
		topic.Expel(topic.Members()[0])
		kt.Is(t, causeOf(claim), lease.ErrLost)
		kt.Is(t, claim.Mark(0, 10), lease.ErrClaimEnded)
		select {
		case <-claim.Revoking():
			t.Error("the loss was announced")
		default:
		}
	})
}

func TestEachCauseSaysWhyAndStillMatchesErrClaimEnded(t *testing.T) {
	t.Parallel()
	ctx, topic := kt.Context(t), kt.Start(t).NewTopic(1)
	topic.Produce(10, 0)
	eager := kgo.Balancers(kgo.StickyBalancer())
	l := kt.NewProcess(t, eager).Lease(topic.Key)
	ends := func(want error, end func(*lease.Claim) error) {
		t.Helper()
		claim := kt.Read(t, l, 1)[0].Claim
		kt.Must(t, end(claim))
		for _, cause := range []error{lease.ErrMoved, lease.ErrRevoked, lease.ErrLost} {
			kt.Equal(t, cause.Error(), errors.Is(causeOf(claim), cause), errors.Is(want, cause))
		}
		kt.Is(t, causeOf(claim), lease.ErrClaimEnded)
	}
	ends(lease.ErrMoved, (*lease.Claim).Rewind)
	ends(lease.ErrMoved, func(*lease.Claim) error { return l.Rewind() })
	ends(lease.ErrMoved, func(c *lease.Claim) error { return c.Seek(ctx, 3) })
	ends(lease.ErrRevoked, func(*lease.Claim) error { // With no grace, and a record unmarked.
		_, err := kt.NewProcess(t, eager).Acquire(ctx, topic.Key)
		return err
	})
}

func TestASessionThatIsLostDuringAGraceEndsEveryClaim(t *testing.T) {
	t.Parallel()
	kt.EachProtocol(t, func(t *testing.T, protocol kgo.Opt) {
		h := beginHandOver(t, time.Hour, protocol, kgo.RebalanceTimeout(2*kt.Patience))
		h.announced()
		h.topic.Expel(h.member)
		kt.Is(t, causeOf(h.claims[0]), lease.ErrLost)
		kt.Is(t, causeOf(h.claims[1]), lease.ErrLost)
		kt.Must(t, h.second.Close(kt.Context(t)))
		kt.Claims(t, h.holder, 2)
	})
}

func TestASeekBeyondTheLogIsAnErrorDuringAGraceToo(t *testing.T) {
	t.Parallel()
	h := beginHandOver(t, time.Hour, kgo.Balancers(kgo.StickyBalancer()))
	isBeyondTen(t, h.announced()[0].Seek(kt.Context(t), 1000), 1000)
}
