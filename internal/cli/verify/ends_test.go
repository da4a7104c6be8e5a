package verify_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/cli/verify"
	"github.com/klease-io/klease/internal/storage/files"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

// storeAndLeave is store, but begins at start, and then leaves the group.
func storeAndLeave(t *testing.T, topic *kt.Topic, start lease.Start, dir string) *stored {
	t.Helper()
	s := &stored{Topic: topic, t: t, dir: dir}
	var err error
	s.store, err = segment.OpenDir(s.dir)
	kt.Must(t, err)
	p := kt.NewProcessWith(t, pool.Config{}, pool.ConsumerConfig{Start: start}).Pool
	b, err := segment.NewBuilder(p, segment.Config{Store: s.store, Format: parquet.Format{}, MaxRows: 10})
	kt.Must(t, err)
	_, err = b.Run(kt.Context(t), segment.Assignment{Key: topic.Key, StopAtEnd: true})
	kt.Must(t, errors.Join(err, p.Close(kt.Context(t))))
	return s
}

// sendOld sends records that are dated well before the store is made.
func sendOld(topic *kt.Topic, age time.Duration, n int, partitions ...int32) {
	for i := range n {
		for _, p := range partitions {
			topic.SendAt(p, time.Now().Add(-age).UnixMilli()+int64(i))
		}
	}
}

func (s *stored) removePartition(p string) {
	kt.Must(s.t, os.RemoveAll(filepath.Join(s.dir, s.Key.Topic, "partition="+p)))
}

func (s *stored) mustPass(words ...string) {
	s.t.Helper()
	out, err := s.verify(true)
	kt.Must(s.t, err)
	kt.Says(s.t, errors.New(out), words...)
}

// readAsAnotherProgram leaves commits of a group that has nothing to do with the store.
func (s *stored) readAsAnotherProgram(offsets ...int64) {
	var commits kadm.Offsets
	for p, at := range offsets {
		commits.AddOffset(s.Key.Topic, int32(p), at, -1)
	}
	kt.Must(s.t, kadm.NewClient(s.Client()).CommitAllOffsets(kt.Context(s.t), s.Key.Group+"-other", commits))
}

func TestAPartitionWhoseFolderIsGoneIsAFault(t *testing.T) {
	t.Parallel()
	for _, partitions := range [][]int32{{0}, {0, 1}} {
		topic := kt.Start(t).NewTopic(len(partitions))
		sendOld(topic, time.Minute, 12, partitions...)
		s := storeAndLeave(t, topic, lease.Earliest(), t.TempDir())
		s.readAsAnotherProgram(3)
		s.mustPass()
		s.removePartition("0")
		_, err := s.verify(true)
		kt.Says(t, err, "faults found: 1", "/partition=0 has no segment", topic.Key.Group, "offset 12")
	}
}

func TestAChainWhoseNewestSegmentsAreGoneIsAFault(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(2)
	topic.Produce(25, 0, 1)
	s := storeAndLeave(t, topic, lease.Earliest(), t.TempDir())
	topic.Produce(5, 0)
	s.readAsAnotherProgram(30, 25)
	s.mustPass()
	kt.Must(t, os.Remove(s.path(20)))
	_, err := s.verify(true)
	kt.Says(t, err, "faults found: 1", "/partition=0 ends at offset 20", "committed 25")

	// A group that is named is taken at its word.
	v := &verify.Verifier{Store: s.store, Formats: []files.Format{parquet.Format{}}, Kafka: s.Client(), Group: topic.Key.Group + "-other"}
	report, err := v.Run(kt.Context(t))
	kt.Must(t, err)
	kt.Says(t, report.Print(new(kt.Log)), "committed 30")
}

func TestAPartitionThatHasNoSegmentYetIsNoFault(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(3)
	topic.Produce(12, 0)
	s := storeAndLeave(t, topic, lease.Earliest(), t.TempDir())
	sendOld(topic, 72*time.Hour, 3, 1)
	s.readAsAnotherProgram(12, 3)
	s.mustPass("partition 1: no segment yet, with offsets 0 through 2 in Kafka")
}

func TestTheCommitOfALateStartIsNotTakenForASegments(t *testing.T) {
	t.Parallel()
	for _, before := range [][]int32{{0, 1}, {0}} {
		topic := kt.Start(t).NewTopic(2)
		sendOld(topic, time.Minute, 3, before...)
		s := storeAndLeave(t, topic, lease.Latest(), t.TempDir())
		topic.AwaitCommit(0, 3)
		sendOld(topic, -time.Second, 2, 1)
		storeAndLeave(t, topic, lease.Latest(), s.dir).mustPass("ok: 2 rows")

		sendOld(topic, -time.Second, 1, 0)
		storeAndLeave(t, topic, lease.Latest(), s.dir).removePartition("0")
		_, err := s.verify(true)
		kt.Says(t, err, "/partition=0 has no segment", "offset 4")
	}
}

func TestTheLogAloneShowsAPartitionThatIsLongOverdue(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(2)
	sendOld(topic, 48*time.Hour, 3, 0, 1)
	s := storeAndLeave(t, topic, lease.Earliest(), t.TempDir())
	_, err := kadm.NewClient(s.Client()).DeleteGroup(kt.Context(t), topic.Key.Group)
	kt.Must(t, err)
	s.removePartition("1")
	s.mustPass("partition 1: no segment yet") // A store this young may have it open.

	made := time.Now().Add(-47 * time.Hour)
	kt.Must(t, os.Chtimes(filepath.Join(s.dir, s.Key.Topic, "_klease.json"), made, made))
	_, err = s.verify(true)
	kt.Says(t, err, "/partition=1 has no segment", "offset 0 for over a day")
}

func TestComparingNeedsNoRightToDescribeConfigs(t *testing.T) {
	t.Parallel()
	topic := kt.StartFake(t).NewTopic(1, "cleanup.policy", "compact")
	for _, key := range "baac" {
		topic.Send(&kgo.Record{Key: []byte{byte(key)}, Value: []byte("v")})
	}
	s := store(t, topic)
	topic.Fake.ControlKey(int16(kmsg.DescribeConfigs), func(r kmsg.Request) (kmsg.Response, error, bool) {
		resp := r.ResponseKind().(*kmsg.DescribeConfigsResponse)
		resp.Resources = []kmsg.DescribeConfigsResponseResource{
			{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic.Key.Topic, ErrorCode: kerr.TopicAuthorizationFailed.Code},
		}
		return resp, nil, true
	})
	topic.Fake.Compact()
	s.mustPass("3 of them still in Kafka", "Kafka lacks 1 of them", "DescribeConfigs")
}
