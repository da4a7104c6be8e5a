package fetcher_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/kafka"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

// formatsEnd is the offset after the last in testdata/formats.log.
const formatsEnd = 124

// serveFormats has a fake broker answer fetches with testdata/formats.log, as no broker takes old formats from a producer.
func serveFormats(t *testing.T) *kt.Topic {
	t.Helper()
	log, err := os.ReadFile("testdata/formats.log")
	kt.Must(t, err)
	topic := kt.StartFake(t).NewTopic(1)
	topic.Produce(formatsEnd, 0)
	topic.Fake.ControlKey(int16(kmsg.Fetch), func(r kmsg.Request) (kmsg.Response, error, bool) {
		topic.Fake.KeepControl()
		req := r.(*kmsg.FetchRequest)
		if len(req.Topics) == 0 || req.Topics[0].Partitions[0].FetchOffset >= formatsEnd {
			return nil, nil, false
		}
		p := kmsg.NewFetchResponseTopicPartition()
		p.HighWatermark, p.LastStableOffset, p.RecordBatches = formatsEnd, formatsEnd, log
		// Each four offsets of the file are whole messages or batches.
		for from := req.Topics[0].Partitions[0].FetchOffset; int64(binary.BigEndian.Uint64(p.RecordBatches))/4 < from/4; {
			p.RecordBatches = p.RecordBatches[12+binary.BigEndian.Uint32(p.RecordBatches[8:]):]
		}
		resp := req.ResponseKind().(*kmsg.FetchResponse)
		resp.Topics = []kmsg.FetchResponseTopic{{Topic: req.Topics[0].Topic, TopicID: req.Topics[0].TopicID, Partitions: []kmsg.FetchResponseTopicPartition{p}}}
		return resp, nil, true
	})
	return topic
}

// asJavaReads returns what Kafka's console consumer printed, without the timestamps' types.
func asJavaReads(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("testdata/formats.txt")
	kt.Must(t, err)
	return regexp.MustCompile(`\w+Time:|\r`).ReplaceAllString(strings.ReplaceAll(string(text), "NO_TIMESTAMP", "-1"), "")
}

func spell(records []*kgo.Record) string {
	orNull := func(b []byte) string {
		if b == nil {
			return "null"
		}
		return string(b)
	}
	var text strings.Builder
	for _, r := range records {
		fmt.Fprintf(&text, "%d\tOffset:%d\t%s\t%s\n", kafka.Millis(r.Timestamp), r.Offset, orNull(r.Key), orNull(r.Value))
	}
	return text.String()
}

func TestALeaseReadsEveryMessageFormatAsJavaDoes(t *testing.T) {
	t.Parallel()
	var records []*kgo.Record
	for _, batch := range kt.Read(t, kt.NewProcess(t).Lease(serveFormats(t).Key), formatsEnd/4*3) {
		records = append(records, batch.Records...)
	}
	kt.Equal(t, "the records", spell(records), asJavaReads(t))
}

func TestASingleFetchReadsEveryMessageFormatAsJavaDoes(t *testing.T) {
	t.Parallel()
	topic := serveFormats(t)
	kt.Equal(t, "the records", spell(fetchOnce(t, topic, topic.Client(), 0).Records), asJavaReads(t))
}

func TestFranzGoStillMisreadsOldFormats(t *testing.T) {
	t.Parallel()
	log, err := os.ReadFile("testdata/formats.log")
	kt.Must(t, err)
	read := func(log []byte) kgo.FetchPartition {
		p, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &kmsg.FetchResponseTopicPartition{RecordBatches: log}, kgo.DefaultDecompressor(), nil)
		return p
	}
	kt.Equal(t, "records up to LZ4 in format 0", len(read(log).Records), 9)
	for binary.BigEndian.Uint64(log) < 32 {
		log = log[12+binary.BigEndian.Uint32(log[8:]):]
	}
	kt.Equal(t, "a timestamp under a wrapper's LogAppendTime", read(log).Records[0].Timestamp.UnixMilli(), 1_500_000_000_032)
}
