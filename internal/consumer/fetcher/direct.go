package fetcher

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/klease-io/klease/internal/kafka"
)

// directBytes is what a direct fetch asks for, and what it unpacks of each partition.
const directBytes = 1 << 20

// A Fetched is what one direct fetch found in a partition. Unlike a poll, it says how far it
// got when it found nothing to deliver.
type Fetched struct {
	kgo.FetchPartition
	Next int64
}

// FetchOnce asks one leader for about a megabyte from the given offsets. If there is anything, that comes at once.
// It unpacks batches until it has a megabyte of a partition, so what compresses well takes more fetches, not more memory.
func FetchOnce(ctx context.Context, client *kgo.Client, leader int32, topic string, id [16]byte, from map[int32]int64) (map[int32]Fetched, error) {
	answers, err := sendDirect(ctx, client, leader, directRequest(client, topic, id, from))
	if err != nil {
		return nil, err
	}
	found := map[int32]Fetched{}
	for i := range answers {
		p := &answers[i]
		found[p.Partition] = unpack(unpackOptions(client, topic, p.Partition, from[p.Partition]), p, newCapped(client, directBytes))
	}
	return found, nil
}

func sendDirect(ctx context.Context, client *kgo.Client, leader int32, req *kmsg.FetchRequest) ([]kmsg.FetchResponseTopicPartition, error) {
	var sent kmsg.Request = req
	if req.Topics[0].TopicID == [16]byte{} {
		sent = byName{req}
	}
	answer, err := client.Broker(int(leader)).Request(ctx, sent)
	if err != nil {
		return nil, err
	}
	resp := answer.(*kmsg.FetchResponse)
	if len(resp.Topics) != 1 {
		return nil, errors.Join(errors.New("the broker answered a fetch with no records"), kerr.ErrorForCode(resp.ErrorCode))
	}
	return resp.Topics[0].Partitions, nil
}

// directRequest waits as the client's own fetches do. Tiered storage gives up on its remote read when the wait is over.
func directRequest(client *kgo.Client, topic string, id [16]byte, from map[int32]int64) *kmsg.FetchRequest {
	wanted := kmsg.FetchRequestTopic{Topic: topic, TopicID: id}
	for partition, offset := range from {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, offset, directBytes
		wanted.Partitions = append(wanted.Partitions, p)
	}
	wait, _ := client.OptValue(kgo.FetchMaxWait).(time.Duration)
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.IsolationLevel, req.Topics = -1, isolation(client), []kmsg.FetchRequestTopic{wanted}
	req.MinBytes, req.MaxBytes, req.MaxWaitMillis = 1, directBytes, int32(min(max(wait, 500*time.Millisecond), 5*time.Second).Milliseconds())
	return req
}

// byName is a fetch from a topic that has no ID. Later versions of the request have no room for its name.
type byName struct{ *kmsg.FetchRequest }

func (byName) MaxVersion() int16 { return 12 }

func unpackOptions(client *kgo.Client, topic string, partition int32, from int64) kgo.ProcessFetchPartitionOpts {
	opts := kgo.ProcessFetchPartitionOpts{Topic: topic, Partition: partition, Offset: from}
	opts.DisableCRCValidation, _ = client.OptValue(kgo.DisableFetchCRCValidation).(bool)
	if isolation(client) == readCommitted {
		opts.IsolationLevel = kgo.ReadCommitted()
	}
	return opts
}

func unpack(opts kgo.ProcessFetchPartitionOpts, p *kmsg.FetchResponseTopicPartition, limit *capped) Fetched {
	f, next := kgo.ProcessFetchPartition(opts, p, limit, nil)
	if errors.Is(f.Err, errEnough) {
		f.Err = nil
	}
	if err := stampFromLog(p.RecordBatches, f.Records, limit.Decompressor); err != nil {
		return Fetched{kgo.FetchPartition{Partition: f.Partition, Err: err}, opts.Offset}
	}
	return Fetched{f, next}
}

var errEnough = errors.New("enough has been unpacked")

// A capped Decompressor refuses a batch once those before it have used up what was left.
type capped struct {
	kgo.Decompressor
	left int
}

func newCapped(client *kgo.Client, bytes int) *capped {
	d, _ := client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	return &capped{&legacyDecompressor{Decompressor: d}, bytes}
}

func (r *capped) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if r.left <= 0 {
		return nil, errEnough
	}
	out, err := r.Decompressor.Decompress(src, codec)
	r.left -= len(out)
	return out, err
}

// newDirectClient connects as the Fetcher does, but without the user's hooks. On the Fetcher's own client
// a direct fetch would queue behind the long poll, and on the member's a fetch quota would hold up the group.
func (f *Fetcher) newDirectClient(ctx context.Context) (*kgo.Client, error) {
	seeds, _ := f.twin.OptValue(kgo.SeedBrokers).([]string)
	dial, _ := f.twin.OptValue(kgo.Dialer).(func(context.Context, string, string) (net.Conn, error)) // It includes TLS.
	mechanisms, _ := f.twin.OptValue(kgo.SASL).([]sasl.Mechanism)
	id, _ := f.twin.OptValue(kgo.ClientID).(string)
	versions, _ := f.twin.OptValue(kgo.MaxVersions).(*kversion.Versions)
	decompressor, _ := f.twin.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	opts := []kgo.Opt{
		kgo.WithContext(ctx), kgo.SeedBrokers(seeds...), kgo.Dialer(dial), kgo.SASL(mechanisms...), kgo.ClientID(id), kgo.MaxVersions(versions),
		kgo.WithDecompressor(decompressor), kgo.WithLogger(kafka.ClientLog(f.cfg.Log)), kgo.DisableClientMetrics(),
	}
	if f.readCommitted {
		opts = append(opts, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	return kgo.NewClient(opts...)
}
