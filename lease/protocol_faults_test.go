package lease_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The error codes of a Fetch. The holder is to hear of the lasting ones, and never of those that pass.
var (
	passingCodes = []*kerr.Error{
		kerr.NotLeaderForPartition, kerr.LeaderNotAvailable, kerr.ReplicaNotAvailable, kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch,
		kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.InconsistentTopicID, kerr.KafkaStorageError, kerr.OffsetNotAvailable,
	}
	lastingCodes = []*kerr.Error{
		kerr.TopicAuthorizationFailed, kerr.UnknownServerError, kerr.CorruptMessage, kerr.UnsupportedCompressionType,
		kerr.UnsupportedVersion, kerr.OffsetMovedToTieredStorage, kerr.OffsetOutOfRange,
	}
	requestCodes = []*kerr.Error{
		kerr.FetchSessionIDNotFound, kerr.InvalidFetchSessionEpoch, kerr.FetchSessionTopicIDError, kerr.UnknownServerError, kerr.UnsupportedVersion,
	}
)

// isStaged reports whether an error from Poll is one that fetchFaults may cause.
func isStaged(err error) bool {
	return strings.Contains(err.Error(), "crc") || slices.ContainsFunc(lastingCodes, func(code *kerr.Error) bool { return errors.Is(err, code) })
}

// fetchFaults has brokers give, now and then, each answer that the protocol allows.
type fetchFaults struct {
	*stagedBrokers
	random    *rand.Rand
	brokers   int32
	followers bool
	left      int // so that the test ends, however slow the machine is
}

func (f *fetchFaults) strikes(oneIn int) bool {
	if f.left == 0 || f.random.IntN(oneIn) != 0 {
		return false
	}
	f.left--
	return true
}

func (f *fetchFaults) anyOf(codes []*kerr.Error) int16 { return codes[f.random.IntN(len(codes))].Code }

func (f *fetchFaults) onPartition(at stagedAsk, p *kmsg.FetchResponseTopicPartition) {
	follower := at.broker != at.log.leader
	switch {
	case f.strikes(150):
		f.electLocked(at, f.random.Int32N(f.brokers))
		p.ErrorCode = kerr.NotLeaderForPartition.Code
	case f.strikes(60):
		p.ErrorCode = f.anyOf(passingCodes)
	case f.strikes(60):
		p.ErrorCode = f.anyOf(lastingCodes)
	case follower && !f.followers:
		f.t.Errorf("%s was asked for at a follower that nobody had named", at.log.name)
	case follower && f.strikes(30): // It lags.
		p.ErrorCode = f.anyOf([]*kerr.Error{kerr.OffsetOutOfRange, kerr.OffsetNotAvailable})
	case !follower && f.followers && f.strikes(15):
		p.PreferredReadReplica = (at.broker + 1 + f.random.Int32N(f.brokers-1)) % f.brokers
	case f.random.IntN(2) == 0: // A broker may always send less, as it does where a segment ends.
		at.PartitionMaxBytes = min(at.PartitionMaxBytes, f.random.Int32N(3000))
	}
}

func (f *fetchFaults) onAnswer(resp *kmsg.FetchResponse) error {
	switch {
	case f.strikes(80):
		return errors.New("the connection is dropped")
	case f.strikes(40):
		resp.ErrorCode, resp.Topics = f.anyOf(requestCodes), nil
	case f.strikes(20):
		resp.ThrottleMillis, resp.Topics = 1+f.random.Int32N(20), nil
	case f.strikes(40):
		resp.ThrottleMillis = 1 + f.random.Int32N(20)
	}
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			switch p := &topic.Partitions[i]; {
			case len(p.RecordBatches) == 0:
			case f.strikes(40): // Tiered storage has not answered in time.
				p.RecordBatches, p.AbortedTransactions = nil, nil
			case len(p.RecordBatches) > 30 && f.strikes(60): // The damage is to a timestamp, which the checksum covers.
				p.RecordBatches[30]++
			case f.random.IntN(4) == 0:
				p.AbortedTransactions = slices.Repeat(p.AbortedTransactions, 2)
			}
		}
	}
	return nil
}
