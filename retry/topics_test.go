package retry_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/retry"
)

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b)
	return b
}

func (s source) config(topic, name string) string {
	s.t.Helper()
	all, err := s.Admin.DescribeTopicConfigs(kt.Context(s.t), topic)
	kt.Must(s.t, err)
	return all[0].Configs[slices.IndexFunc(all[0].Configs, func(c kadm.Config) bool { return c.Key == name })].MaybeValue()
}

func TestCreatedTopicsFollowTheSourceButNeverLoseARecord(t *testing.T) {
	s := newSource(t, 3, "cleanup.policy", "compact", "retention.ms", "3600000", "max.message.bytes", "2000000")
	s.Send(&kgo.Record{Key: []byte("k"), Partition: 2})
	s.run(retry.Config{Delays: []time.Duration{30 * 24 * time.Hour}}, reject)
	kt.Equal(t, "the dead letter's partition", s.read(s.name("dlt"), 1)[0].Partition, 2)
	for suffix, retention := range map[string]string{"dlt": "-1", "replay": "604800000", "retry-2592000000": "3196800000"} {
		kt.Equal(t, "the retention of "+suffix, s.config(s.name(suffix), "retention.ms"), retention)
		kt.Equal(t, "the policy of "+suffix, s.config(s.name(suffix), "cleanup.policy"), "delete")
		kt.Equal(t, "the size limit of "+suffix, s.config(s.name(suffix), "max.message.bytes"), "2008192")
	}
}

func TestTopicsThatWouldLoseRecordsAreNamedAtTheStart(t *testing.T) {
	s := newSource(t, 1)
	s.create(s.name("retry-1000"), "cleanup.policy", "compact")
	s.create(s.name("retry-60000"), "retention.ms", "60000")
	err := s.run(retry.Config{Delays: []time.Duration{time.Second, time.Minute}}, succeed).wait()
	kt.Says(t, err, s.name("retry-1000")+`" is compacted`, s.name("retry-60000")+`" would delete`)
}

func TestTopicsThatCannotBeCreatedAreNamedAtTheStart(t *testing.T) {
	t.Parallel()
	s := sourceOn(t, kt.StartFake(t), 1)
	s.Produce(1, 0)
	s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics, kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	m := s.run(retry.Config{Delays: []time.Duration{time.Second}}, succeed)
	kt.Is(t, m.wait(), kerr.TopicAuthorizationFailed, s.name("dlt"), s.name("replay"), s.name("retry-1000"))
	m.awaitCalls("", 0)
}

func TestAGroupWhoseNameNoTopicCanHoldGetsItsRetriesAndReplays(t *testing.T) {
	s := newSource(t, 1)
	s.Key.Group += " zürich/1"
	s.Produce(1, 0)
	dlt := s.Key.Topic + "-dead"
	m := s.run(retry.Config{Attempts: 1, Delays: []time.Duration{0}, DeadLetterTopic: dlt}, failing("0/0"))
	s.read(dlt, 1)
	kt.Equal(t, "replayed", s.replay(retry.ReplayConfig{Topic: dlt}).Groups[s.Key.Group], 1)
	s.read(dlt, 2)
	m.awaitCalls("", 4)
}

func TestGroupsWhoseTopicNamesCoincideKeepTheirRetriesApart(t *testing.T) {
	s := newSource(t, 1)
	s.Key.Group = "x-" + s.Key.Group
	s.create(s.name("retry-0"))
	s.put(s.name("retry-0"),
		record("theirs", "kafka_original-topic", s.Key.Topic+"-x", "klease_group", s.Key.Group[2:]),
		record("ours", "kafka_original-topic", s.Key.Topic, "klease_group", s.Key.Group))
	m := s.run(retry.Config{Delays: []time.Duration{0}}, succeed)
	m.awaitMark(s.name("retry-0"), 0, 2)
	kt.Equal(t, "the calls", m.values(""), "ours")
}

func TestADeadLetterIsTheSameBytesWhateverTheHandlerDid(t *testing.T) {
	s := newSource(t, 1)
	want := []kgo.Record{
		{Key: nil, Value: []byte{}},
		{Key: []byte{}, Value: nil},
		{Key: []byte{0xff, 0}, Value: noise(900_000)},
		{Value: []byte("headers"), Headers: []kgo.RecordHeader{{Key: "a", Value: []byte{0xfe}}, {Key: "a"}, {Key: "", Value: []byte{}}}},
	}
	then := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	for _, r := range want {
		r.Timestamp = then
		s.Send(&r)
	}
	m := s.run(retry.Config{Attempts: 1, Delays: []time.Duration{0}}, func(_ context.Context, r *kgo.Record) error {
		clear(r.Key)
		clear(r.Value)
		for i := range r.Headers {
			clear(r.Headers[i].Value)
			r.Headers[i].Key = "changed"
		}
		r.Offset = 99
		return errBroken
	})
	for i, got := range s.read(s.name("dlt"), len(want)) {
		w := want[i]
		sameHeaders := len(w.Headers) == 0 || reflect.DeepEqual(got.Headers[:len(w.Headers)], w.Headers)
		if !reflect.DeepEqual(got.Key, w.Key) || !reflect.DeepEqual(got.Value, w.Value) || !sameHeaders {
			t.Errorf("record %d was altered: key %q, value %.20q, headers %q", i, got.Key, got.Value, got.Headers)
		}
		kt.Equal(t, "the topic", header(t, got, "kafka_original-topic"), s.Key.Topic)
		kt.Equal(t, "the partition", header(t, got, "kafka_original-partition"), int32Bytes(0))
		kt.Equal(t, "the offset", header(t, got, "kafka_original-offset"), int64Bytes(int64(i)))
		kt.Equal(t, "the timestamp", header(t, got, "kafka_original-timestamp"), int64Bytes(then.UnixMilli()))
	}
	for _, c := range m.awaitCalls("", 2*len(want)) {
		kt.Equal(t, "the handler's timestamp", c.Timestamp.UnixMilli(), then.UnixMilli())
	}
}

func TestATimestampInMicrosecondsReachesTheRetryAndTheDeadLetter(t *testing.T) {
	var configs []string
	if kt.Real() { // By default Kafka 4 refuses such a record, as the retry topic would.
		configs = []string{"message.timestamp.after.max.ms", "9223372036854775807"}
	}
	s := newSource(t, 1, configs...)
	const micros = 1_790_000_000_000_000
	s.SendAt(0, micros)
	m := s.run(retry.Config{Attempts: 1, Delays: []time.Duration{0}}, failing("v"))
	kt.Equal(t, "the header", header(t, s.read(s.name("dlt"), 1)[0], "kafka_original-timestamp"), int64Bytes(micros))
	kt.Equal(t, "the retry's timestamp", m.awaitCalls("v", 2)[1].Timestamp.UnixMilli(), micros)
}

func TestASourceRecordsOwnRetryHeadersAreSetAsideAndNotBelieved(t *testing.T) {
	s := newSource(t, 1)
	s.Send(record("v", "kafka_original-topic", "elsewhere", "klease_group", "others",
		"retry_topic-attempts", int32Bytes(50), "retry_topic-backoff-timestamp", int64Bytes(1<<50)))
	m := s.run(retry.Config{Attempts: 1, Delays: []time.Duration{0}}, failing("v"))
	dead := s.read(s.name("dlt"), 1)[0]
	m.awaitCalls("v", 2)
	kt.Equal(t, "the topic", header(t, dead, "kafka_original-topic"), s.Key.Topic)
	kt.Equal(t, "the group", header(t, dead, "klease_group"), s.Key.Group)
	kt.Equal(t, "the earlier topic", header(t, dead, "klease_earlier-kafka_original-topic"), "elsewhere")
}

func TestAMalformedHeaderCausesNoLoopAndNoLongerWait(t *testing.T) {
	s := newSource(t, 1)
	waiting := s.name("retry-60000")
	s.create(waiting)
	bad := []string{"", "\x00", "\xff\xff\xff\xff", "\x7f\xff\xff\xff", int64Bytes(1 << 62), strings.Repeat("\xff", 100)}
	var records []*kgo.Record
	for _, b := range bad {
		records = append(records, record("v", "retry_topic-attempts", b, "retry_topic-backoff-timestamp", b, "kafka_original-partition", b))
	}
	s.put(waiting, records...)
	m := s.run(retry.Config{Delays: []time.Duration{time.Minute}}, failing("v"))
	kt.Await(t, func() error {
		m.advance(time.Minute)
		return kt.Want("calls", len(m.callsFor("")), len(bad))
	})
	s.read(s.name("dlt"), len(bad))
	s.read(waiting, len(bad))
}

func TestNothingIsCommittedPastARecordWhileTheDeadLetterTopicRefusesIt(t *testing.T) {
	s := newSource(t, 3)
	s.create(s.name("dlt"), "max.message.bytes", "1000")
	s.Produce(1, 2)
	s.Send(&kgo.Record{Partition: 2, Value: noise(5000)})
	s.Produce(1, 2)
	handle := func(_ context.Context, r *kgo.Record) error {
		if r.Partition == 2 && r.Offset != 1 {
			return nil
		}
		return errBroken
	}
	m := s.run(retry.Config{Attempts: 1}, handle, kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite())
	for i := range 3 {
		m.awaitLog("the partition waits", i+1)
		s.Produce(1, 0) // Its dead letter shares the one partition, and gets through.
		m.awaitMark(s.Key.Topic, 0, int64(i+1))
		kt.Equal(t, "writes with no time passing", m.Wire.Count(kmsg.Produce), 2*(i+1))
		m.advance(time.Minute)
	}
	m.awaitLog("the partition waits", 4)
	m.cancel()
	kt.Is(t, m.wait(), kerr.MessageTooLarge, "offset 1 of partition 2", s.name("dlt"), "max.message.bytes")
	kt.Equal(t, "the commit", s.Committed(2), 1)

	m.run(s.Key, retry.Config{Attempts: 1}, handle).awaitLog("the partition waits", 5)
	_, err := s.Admin.AlterTopicConfigs(kt.Context(t), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("10000")}}, s.name("dlt"))
	kt.Must(t, err)
	kt.Await(t, func() error {
		m.advance(time.Minute)
		return kt.Want("the commit", s.Committed(2), 3)
	})
	kt.Equal(t, "the dead letter's partition", header(t, s.read(s.name("dlt"), 4)[3], "kafka_original-partition"), int32Bytes(2))
	m.stop()
}

func TestAWriteThatTheClientWouldRetryInSilenceIsLogged(t *testing.T) {
	t.Parallel()
	s := sourceOn(t, kt.StartFake(t), 1)
	s.Produce(1, 0)
	fault := s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1})
	m := s.run(retry.Config{}, reject)
	m.awaitLog("the partition waits", 1)
	kt.Says(t, errors.New(m.logged()), "NOT_ENOUGH_REPLICAS")
	m.awaitMark(s.Key.Topic, 0, 0)
	fault.Remove()
	m.advance(time.Second)
	m.awaitMark(s.Key.Topic, 0, 1)
	s.read(s.name("dlt"), 1)
}

func TestARecordNearTheLimitGainsOneSmallSetOfHeaders(t *testing.T) {
	s := newSource(t, 1, "max.message.bytes", "1500000")
	value := noise(1_499_800)
	big := s.Client(kgo.ProducerBatchMaxBytes(2 << 20))
	kt.Must(t, big.ProduceSync(kt.Context(t), &kgo.Record{Topic: s.Key.Topic, Value: value}).FirstErr())
	m := s.run(retry.Config{Attempts: 1, Delays: make([]time.Duration, 5)}, func(context.Context, *kgo.Record) error {
		return errors.New(strings.Repeat("€", 34_000))
	})
	dead := s.read(s.name("dlt"), 1)[0]
	m.awaitCalls("", 6)
	size := 0
	for _, h := range dead.Headers {
		size += len(h.Key) + len(header(t, dead, h.Key))
	}
	if size >= 4000 || !bytes.Equal(dead.Value, value) {
		t.Fatalf("the headers have %d bytes, and the value %d", size, len(dead.Value))
	}
	kt.Equal(t, "the message", header(t, dead, "kafka_exception-message"), strings.Repeat("€", 682))
}

func TestTheMessageIsShortenedIfThatMakesTheRecordFit(t *testing.T) {
	s := newSource(t, 1)
	s.create(s.name("dlt"), "max.message.bytes", "1000")
	s.Produce(1, 0)
	message := fmt.Sprintf("%x", noise(2000))
	s.run(retry.Config{Attempts: 1}, func(context.Context, *kgo.Record) error { return errors.New(message) })
	kt.Equal(t, "the message", header(t, s.read(s.name("dlt"), 1)[0], "kafka_exception-message"), message[:100])
}

func TestProducerOptionsThatCannotBeOverriddenAreRefused(t *testing.T) {
	s := newSource(t, 1)
	kt.Says(t, s.run(retry.Config{}, succeed, kgo.ManualFlushing()).wait(), "ManualFlushing")
	redirected := s.run(retry.Config{}, succeed, kgo.DefaultProduceTopic(s.Key.Topic), kgo.DefaultProduceTopicAlways())
	kt.Says(t, redirected.wait(), "DefaultProduceTopicAlways")
}
