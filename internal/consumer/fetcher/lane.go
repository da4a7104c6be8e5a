package fetcher

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/perturb"
	"github.com/klease-io/klease/internal/timers"
)

// A broker has the sources that are read from it, and a goroutine for each lane.
type broker struct {
	id      int32
	sources []*source
	awake   []*source        // those that are not resting, so that the prompt lane need not scan quiet partitions
	parked  bool             // the waiting lane has a request under way
	woken   [2]chan struct{} // by lane
}

func (f *Fetcher) brokerLocked(id int32) *broker {
	b := f.brokers[id]
	if b == nil {
		b = &broker{id: id, woken: [2]chan struct{}{make(chan struct{}, 1), make(chan struct{}, 1)}}
		f.brokers[id] = b
		f.lanes.Go(func() { f.run(b, prompt, f.cfg.Prompt) })
		f.lanes.Go(func() { f.run(b, waiting, f.cfg.Waiting) })
	}
	return b
}

// wake has both lanes plan again when they are free. b may be nil.
func (b *broker) wake() {
	for l := prompt; b != nil && l <= waiting; l++ {
		select {
		case b.woken[l] <- struct{}{}:
		default:
		}
	}
}

// run never cancels a request before the Fetcher's end, since that would drop the connection.
func (f *Fetcher) run(b *broker, l lane, client *kgo.Client) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for f.ctx.Err() == nil {
		r, eased := f.next(b, l)
		if len(r.asks) > 0 {
			f.fetch(b, l, client, r)
			b.wake()
			continue
		}
		if !r.withheld {
			eased = nil
		} else {
			f.cfg.Budget.records.reclaim(staleAfter)
			r.againAt = timers.Earlier(r.againAt, time.Now().Add(pollReclaimAfter))
		}
		if timer.Stop(); !r.againAt.IsZero() {
			timer.Reset(time.Until(r.againAt))
		}
		select {
		case <-b.woken[l]:
		case <-eased:
		case <-timer.C:
		case <-f.ctx.Done():
		}
	}
}

func (f *Fetcher) next(b *broker, l lane) (request, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	select {
	case <-b.woken[l]: // The plan below covers whatever caused this wake-up.
	default:
	}
	allowed, eased := f.cfg.Budget.allowance()
	sources := b.sources
	if l == prompt && b.parked {
		sources = b.awake
	}
	r := plan(l, sources, situation{&f.cfg.Settings, time.Now(), b.parked, len(b.sources) > crowd, int64(len(f.brokers)), allowed})
	if l == waiting && len(r.asks) > 0 {
		b.parked = true
		for _, a := range r.asks {
			a.source.parkedAt, a.source.resting = a.offset, len(a.source.cursors) == 1
		}
		b.awake = slices.DeleteFunc(append(b.awake[:0], b.sources...), func(s *source) bool { return s.resting })
		if r.leftOut {
			b.wake()
		}
	}
	return r, eased
}

func (f *Fetcher) fetch(b *broker, l lane, client *kgo.Client, r request) {
	if wire := &f.cfg.Budget.wire; r.backlog > 0 {
		var room charge
		room.shed = func() { wire.set(&room, 0) } // A broker that does not answer must not block fetches from the others.
		wire.take(f.ctx, &room, min(r.backlog, r.maxBytes))
		defer room.shed()
	}
	f.cfg.Perturb.At(perturb.BeforeFetch)
	began := time.Now()
	answers, err := send(f.ctx, client.Broker(int(b.id)), &f.cfg.Settings, r)
	if f.ctx.Err() != nil {
		return
	}
	if l == waiting {
		f.unpark(b)
	}
	if err != nil {
		client.ForceMetadataRefresh() // The broker may have another address by now.
		f.requestFailed(b, r, err)
		return
	}
	var bytes int
	for _, p := range answers {
		bytes += len(p.RecordBatches)
	}
	f.cfg.Events.Add(events.Fetched, 1)
	f.cfg.Events.Observe(events.FetchSize, float64(bytes))
	f.cfg.Events.Observe(events.FetchWait, time.Since(began).Seconds())
	f.cfg.Perturb.At(perturb.AfterFetch)
	f.answered(b, r, answers, bytes)
	if r.backlog == 0 && bytes > 0 {
		runtime.Gosched() // A Poll that has just been woken would otherwise wait while the next request is written.
	}
}

func (f *Fetcher) unpark(b *broker) {
	f.mu.Lock()
	defer f.mu.Unlock()
	b.parked = false
	for _, s := range b.sources {
		s.parkedAt, s.resting = kafka.NoOffset, false
	}
}

// send returns an answer for each partition, in the request's order. One that the broker left out, as it does
// under a quota, is empty and has no high watermark. It opens no fetch session.
func send(ctx context.Context, to *kgo.Broker, s *Settings, r request) ([]kmsg.FetchResponseTopicPartition, error) {
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.IsolationLevel, req.Rack = -1, s.isolation, s.rack
	req.MaxWaitMillis, req.MinBytes, req.MaxBytes = int32(r.wait.Milliseconds()), int32(r.minBytes), int32(r.maxBytes)

	type answerID struct {
		sourceID
		topicID [16]byte
	}
	topics, answers := make(map[string]int, len(r.asks)), make([]kmsg.FetchResponseTopicPartition, len(r.asks))
	for i, a := range r.asks {
		t, ok := topics[a.source.topic]
		if !ok {
			t, topics[a.source.topic] = len(req.Topics), len(req.Topics)
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: a.source.topic, TopicID: a.topicID})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.CurrentLeaderEpoch, p.FetchOffset, p.PartitionMaxBytes = a.source.partition, a.epoch, a.offset, int32(a.bytes)
		req.Topics[t].Partitions = append(req.Topics[t].Partitions, p)
		answers[i].HighWatermark, answers[i].LastStableOffset, answers[i].PreferredReadReplica = -1, -1, -1
	}
	var sent kmsg.Request = req
	if slices.ContainsFunc(r.asks, func(a ask) bool { return a.topicID == [16]byte{} }) {
		sent = byName{req}
	}
	answer, err := to.Request(ctx, sent)
	if err != nil {
		return nil, err
	}
	resp := answer.(*kmsg.FetchResponse)
	idOf := func(topic string, topicID [16]byte, partition int32) answerID {
		if resp.Version > lastByName {
			return answerID{sourceID{"", partition}, topicID}
		}
		return answerID{sourceID: sourceID{topic, partition}}
	}
	open := make(map[answerID]int, len(r.asks))
	for i, a := range r.asks {
		open[idOf(a.source.topic, a.topicID, a.source.partition)] = i
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if i, asked := open[idOf(t.Topic, t.TopicID, p.Partition)]; asked {
				answers[i] = p
			}
		}
	}
	return answers, kerr.ErrorForCode(resp.ErrorCode)
}

// lastByName is the last version of Fetch that names topics. Later ones have only their IDs.
const lastByName = 12

// franz-go does not recognize a byName as a Fetch, so it has to be told how long the answer may take.
type byName struct{ *kmsg.FetchRequest }

func (byName) MaxVersion() int16         { return lastByName }
func (r byName) Timeout() int32          { return r.MaxWaitMillis }
func (r byName) SetTimeout(millis int32) { r.MaxWaitMillis = millis }
