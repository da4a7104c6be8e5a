package lease_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
)

// stagedBrokers are a kfake that keeps the metadata and the commits, and serves stagedLogs in place of its own.
type stagedBrokers struct {
	*kt.Cluster
	t     *testing.T
	names map[[16]byte]string     // of topics
	logs  map[string][]*stagedLog // by topic and partition

	// These are set before serve, if at all, and called with mu held. alter may change a partition's answer
	// before it has records. finish may change the whole, or give an error to drop the connection.
	alter  func(at stagedAsk, p *kmsg.FetchResponseTopicPartition)
	finish func(*kmsg.FetchResponse) error

	mu      sync.Mutex
	changed chan struct{} // is closed and replaced when a log grows or gets a new leader
}

// A stagedAsk is one partition of a Fetch.
type stagedAsk struct {
	*kmsg.FetchRequestTopicPartition
	log    *stagedLog
	topic  string
	broker int32
}

func newStagedBrokers(t *testing.T, brokers int) *stagedBrokers {
	return &stagedBrokers{
		Cluster: kt.StartFake(t, kfake.NumBrokers(brokers)), t: t,
		names: map[[16]byte]string{}, logs: map[string][]*stagedLog{}, changed: make(chan struct{}),
		alter:  func(stagedAsk, *kmsg.FetchResponseTopicPartition) {},
		finish: func(*kmsg.FetchResponse) error { return nil },
	}
}

// addTopic returns a key for a topic with empty logs.
func (s *stagedBrokers) addTopic(partitions int32) (lease.Key, []*stagedLog) {
	name := fmt.Sprint("topic", len(s.logs))
	kt.Must(s.t, s.Fake.CreateTopic(name, partitions, nil))
	s.names[s.Fake.TopicInfo(name).TopicID] = name
	for id := range partitions {
		info := s.Fake.PartitionInfo(name, id)
		s.logs[name] = append(s.logs[name], &stagedLog{name: fmt.Sprintf("%s/%d", name, id), leader: info.Leader, epoch: info.Epoch})
	}
	return lease.Key{Topic: name, Group: "group", Cluster: s.Addrs}, s.logs[name]
}

func (s *stagedBrokers) serve() {
	s.Fake.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		s.Fake.KeepControl()
		switch req := request.(type) {
		case *kmsg.FetchRequest:
			resp, err := s.fetch(req, s.Fake.CurrentNode())
			return resp, err, true
		case *kmsg.ListOffsetsRequest:
			return s.listOffsets(req), nil, true
		case *kmsg.OffsetForLeaderEpochRequest:
			return s.epochEnds(req), nil, true
		}
		return nil, nil, false
	})
}

// show appends so many batches to a log, and reports whether it has more to come.
func (s *stagedBrokers) show(log *stagedLog, batches int) (more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	log.show(batches)
	s.announceLocked()
	return log.shown < len(log.batches)
}

func (s *stagedBrokers) announceLocked() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// electLocked is for alter. The election is a clean one.
func (s *stagedBrokers) electLocked(at stagedAsk, leader int32) {
	if err := s.Fake.MoveTopicPartition(at.topic, at.Partition, leader); err != nil {
		s.t.Error(err)
	}
	at.log.leader, at.log.epoch = leader, at.log.epoch+1
	s.announceLocked()
}

// fetch keeps a request until it has something to say, or its wait is over.
func (s *stagedBrokers) fetch(req *kmsg.FetchRequest, broker int32) (*kmsg.FetchResponse, error) {
	wait, cancel := context.WithTimeout(s.t.Context(), time.Duration(req.MaxWaitMillis)*time.Millisecond)
	defer cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		resp, due := s.answerLocked(req, broker)
		if due || wait.Err() != nil {
			return resp, s.finish(resp)
		}
		changed := s.changed
		s.mu.Unlock()
		s.Fake.SleepControl(func() {
			select {
			case <-changed:
			case <-wait.Done():
			}
		})
		s.mu.Lock()
	}
}

func (s *stagedBrokers) answerLocked(req *kmsg.FetchRequest, broker int32) (_ *kmsg.FetchResponse, due bool) {
	resp, bytes := req.ResponseKind().(*kmsg.FetchResponse), 0
	for _, topic := range req.Topics {
		answer, name := kmsg.FetchResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}, topic.Topic
		if name == "" {
			name = s.names[topic.TopicID]
		}
		for _, ask := range topic.Partitions {
			if slices.ContainsFunc(answer.Partitions, func(p kmsg.FetchResponseTopicPartition) bool { return p.Partition == ask.Partition }) {
				s.t.Errorf("a request names partition %d of %s twice", ask.Partition, name)
			}
			log, p := s.logs[name][ask.Partition], kmsg.NewFetchResponseTopicPartition()
			p.Partition, p.LogStartOffset = ask.Partition, 0
			p.LastStableOffset, p.HighWatermark = log.ends(log.shown)
			switch {
			case ask.CurrentLeaderEpoch != log.epoch:
				p.ErrorCode = kerr.FencedLeaderEpoch.Code
			case ask.FetchOffset > p.HighWatermark:
				p.ErrorCode = kerr.OffsetOutOfRange.Code
			default:
				s.alter(stagedAsk{&ask, log, name, broker}, &p)
			}
			if p.ErrorCode != 0 || p.PreferredReadReplica >= 0 {
				due = true
			} else {
				log.read(&p, ask.FetchOffset, max(0, min(int(ask.PartitionMaxBytes), int(req.MaxBytes)-bytes)), bytes == 0)
			}
			bytes += len(p.RecordBatches)
			answer.Partitions = append(answer.Partitions, p)
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp, due || bytes >= int(req.MinBytes)
}

func (s *stagedBrokers) listOffsets(req *kmsg.ListOffsetsRequest) kmsg.Response {
	const latest = -1
	s.mu.Lock()
	defer s.mu.Unlock()
	resp := req.ResponseKind().(*kmsg.ListOffsetsResponse)
	for _, topic := range req.Topics {
		answer := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
		for _, ask := range topic.Partitions {
			log, p := s.logs[topic.Topic][ask.Partition], kmsg.ListOffsetsResponseTopicPartition{Partition: ask.Partition, Timestamp: -1, LeaderEpoch: -1}
			if stable, high := log.ends(log.shown); ask.Timestamp == latest {
				if p.Offset = high; req.IsolationLevel == 1 {
					p.Offset = stable
				}
			}
			answer.Partitions = append(answer.Partitions, p)
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}

func (s *stagedBrokers) epochEnds(req *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	s.mu.Lock()
	defer s.mu.Unlock()
	resp := req.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
	for _, topic := range req.Topics {
		answer := kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic}
		for _, ask := range topic.Partitions {
			answer.Partitions = append(answer.Partitions, kmsg.OffsetForLeaderEpochResponseTopicPartition{
				Partition: ask.Partition, LeaderEpoch: ask.LeaderEpoch, EndOffset: s.logs[topic.Topic][ask.Partition].epochEnd(ask.LeaderEpoch),
			})
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}
