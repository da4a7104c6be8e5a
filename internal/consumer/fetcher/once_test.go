package fetcher_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/consumer/fetcher"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

// fetchOnce gives no topic ID, as for a topic that has none.
func fetchOnce(t *testing.T, topic *kt.Topic, client *kgo.Client, from int64) fetcher.Fetched {
	t.Helper()
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic.Key.Topic}}
	meta, err := req.RequestWith(kt.Context(t), client)
	kt.Must(t, err)
	found, err := fetcher.FetchOnce(kt.Context(t), client, fetcher.Place{Topic: topic.Key.Topic, Leader: meta.Topics[0].Partitions[0].Leader, Offset: from})
	kt.Must(t, err)
	return found
}

func TestASingleFetchNamesATopicThatHasNoID(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(3, 0)
	kt.Equal(t, "records", len(fetchOnce(t, topic, topic.Client(), 0).Records), 3)
}

func TestASingleFetchLeavesTieredStorageTimeToAnswer(t *testing.T) {
	t.Parallel()
	topic := kt.StartFake(t).NewTopic(1)
	topic.Produce(1, 0)
	sent := make(chan *kmsg.FetchRequest, 1)
	topic.Fake.ControlKey(int16(kmsg.Fetch), func(r kmsg.Request) (kmsg.Response, error, bool) {
		sent <- r.(*kmsg.FetchRequest)
		return nil, nil, false
	})
	fetchOnce(t, topic, topic.Client(), 0)
	req := <-sent
	kt.Equal(t, "the wait and the least bytes", [2]int32{req.MaxWaitMillis, req.MinBytes}, [2]int32{5000, 1})
}

func TestASingleFetchUnpacksLittleOfWhatCompressesWell(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	client := topic.Client(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	value := bytes.Repeat([]byte{0}, 600<<10)
	for range 9 {
		kt.Must(t, client.ProduceSync(kt.Context(t), &kgo.Record{Topic: topic.Key.Topic, Value: value}).FirstErr())
	}
	for from := int64(0); from < 9; {
		fetched := fetchOnce(t, topic, client, from)
		kt.Equal(t, "records", int64(len(fetched.Records)), min(2, 9-from))
		kt.Equal(t, "the first", fetched.Records[0].Offset, from)
		from = fetched.Next
	}
}

func TestAFetchThatNamesItsTopicMayWaitLongerThanOtherRequests(t *testing.T) {
	t.Parallel()
	const overhead = time.Second
	topic := kt.StartFake(t, kfake.NumBrokers(1)).NewTopic(1)
	topic.Produce(1, 0)
	topic.Fake.ControlKey(int16(kmsg.Fetch), func(kmsg.Request) (kmsg.Response, error, bool) {
		topic.Fake.SleepControl(func() { time.Sleep(overhead + overhead/4) })
		return nil, nil, false
	})
	client := topic.Client(kgo.RequestTimeoutOverhead(overhead))
	kt.Await(t, func() error { // On a busy machine, connecting may take longer than the overhead.
		_, err := fetcher.FetchOnce(t.Context(), client, fetcher.Place{Topic: topic.Key.Topic})
		return err
	})
}
