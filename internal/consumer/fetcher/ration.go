package fetcher

import (
	"context"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// franz-go limits a fetch by its compressed bytes, for each broker and client, and unpacks all that
// comes at once. A megabyte can become gigabytes, and a broker sends one batch whatever the limit.
// So under a Budget, a Fetcher has a ration:
//
//   - It asks for as many bytes as should unpack to its share, going by the last round.
//   - An answer stays in the socket, or if it is small stays packed, until the round has a permit.
//   - Where the guess was far too low, the rest of the answer is left packed, to be fetched again.
const (
	firstExpansion = 16      // the guess at memory for each byte fetched, until a round has shown it
	firstCost      = 2 << 20 // a batch of the usual limit of a megabyte, as records
	smallAnswer    = 4 << 10 // such as every answer with no records

	// What franz-go allocates beside the bytes themselves.
	recordOverhead, headerOverhead = 200, 56

	// The least that Kafka's format spends beside them.
	batchHeaderBytes, recordFraming, headerFraming = 61, 7, 2
)

// A ration is one Fetcher's part in a Budget. The methods that Fetcher calls do nothing on nil.
type ration struct {
	budget   *Budget
	client   *kgo.Client
	dial     func(context.Context, string, string) (net.Conn, error)
	unpacker kgo.Decompressor
	maxBytes int32 // the user's limits
	maxEach  int32

	// The Budget's mutex guards the rest.
	polling   bool
	resting   bool          // from a lease's end to the next poll
	interrupt chan struct{} // closed while fetches are being interrupted
	next      *permit       // of the round that is coming in
	last      *permit       // of the round that is being delivered
	round     round
	answers   map[int32]answer // by broker
	unopened  map[int32]bool   // the brokers whose answer has come, and has not had its first batch
	lastCost  int64
	inflation float64 // memory for each unpacked byte
	fetch     int32   // bytes to ask each broker for
}

// A round is what has come from all brokers since the last poll. It shows how well batches compress, but
// not what a poll's records cost: an answer that is still being unpacked goes to the next poll.
type round struct {
	packed, unpacked int64
}

// An answer is what has been unpacked of one broker's, and not yet polled.
type answer struct {
	unpacked int64
	at       time.Time // when it last grew
}

func newRation(b *Budget) *ration {
	if b == nil {
		return nil
	}
	return &ration{budget: b, interrupt: make(chan struct{}), inflation: 8, lastCost: firstCost, answers: map[int32]answer{}, unopened: map[int32]bool{}}
}

// options come after the user's, whose dialer and decompressor the ration passes its calls on to.
func (r *ration) options() []kgo.Opt {
	if r == nil {
		return nil
	}
	return []kgo.Opt{kgo.WithHooks(r), kgo.WithDecompressor(r), kgo.Dialer(r.dialGated), kgo.DialTLSConfig(nil)} // The twin's dialer does the TLS.
}

// join is called before the client's first request. twin has the same options, without the ration's.
func (r *ration) join(client, twin *kgo.Client, unpacker kgo.Decompressor) {
	if r == nil {
		return
	}
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	r.client, r.unpacker = client, unpacker
	r.dial, _ = twin.OptValue(kgo.Dialer).(func(context.Context, string, string) (net.Conn, error))
	r.maxBytes, _ = twin.OptValue(kgo.FetchMaxBytes).(int32)
	r.maxEach, _ = twin.OptValue(kgo.FetchMaxPartitionBytes).(int32)
	r.budget.members++
	r.resizeLocked(float64(r.budget.shareLocked() / firstExpansion))
}

func (r *ration) leave() {
	if r == nil || r.client == nil {
		return
	}
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	r.budget.members--
	r.budget.returnLocked(r.next)
	r.budget.returnLocked(r.last)
}

func (r *ration) resizeLocked(bytes float64) {
	r.fetch = int32(min(max(bytes, 1), float64(r.maxBytes)))
	r.client.UpdateFetchMaxBytes(r.fetch, r.maxEach)
}

// beginPoll is called when the last round's records have gone. It reports whether the next waits for its permit.
func (r *ration) beginPoll() (waiting bool) {
	if r == nil {
		return false
	}
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	r.polling, r.resting = true, false
	r.budget.returnLocked(r.last)
	r.last = nil
	return r.next != nil && r.next.movedAt.IsZero()
}

// endPoll learns from what a poll returned.
func (r *ration) endPoll(fetches kgo.Fetches) {
	if r == nil {
		return
	}
	cost, unpacked := measure(fetches)
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	r.polling = false
	// A poll may return while the answer is still being read, and an answer may have had no record.
	if r.next != nil && !r.next.movedAt.IsZero() && (cost > 0 || time.Since(r.next.movedAt) > stalledAfter) {
		r.last, r.next = r.next, nil
		r.last.bytes, r.last.movedAt, r.last.resting = cost, time.Now(), r.resting
		r.budget.grantLocked()
	}
	if got := r.round; cost > 0 && got.packed > 0 {
		r.lastCost, r.inflation = cost, float64(cost)/float64(unpacked)
		expansion := r.inflation * float64(got.unpacked) / float64(got.packed)
		fits := float64(r.budget.shareLocked()) / expansion / float64(len(r.answers))
		r.resizeLocked(min(fits, 8*float64(r.fetch)))
		r.round = round{}
	}
	for broker, a := range r.answers {
		if time.Since(a.at) > stalledAfter/4 { // It has been polled, and no fetch has followed.
			r.answers[broker] = answer{}
		}
	}
}

// measure returns the memory that the records take, and the bytes that they took in their unpacked batches.
func measure(fetches kgo.Fetches) (cost, unpacked int64) {
	for record := range fetches.RecordsAll() {
		bytes := int64(len(record.Key) + len(record.Value))
		cost, unpacked = cost+recordOverhead+bytes, unpacked+recordFraming+bytes
		for _, h := range record.Headers {
			cost += int64(headerOverhead + 2*len(h.Key) + len(h.Value))
			unpacked += int64(headerFraming + len(h.Key) + len(h.Value))
		}
	}
	return cost, unpacked
}

// Rest says that nobody is working on the Fetcher's records, so that no Poll of another waits for them.
// It may be called at any time.
func (f *Fetcher) Rest() {
	r := f.ration
	if r == nil {
		return
	}
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	r.resting = true
	for _, p := range []*permit{r.last, r.next} {
		if p != nil {
			p.resting = true
		}
	}
	r.budget.grantLocked()
}

// during runs work, which waits for every fetch to return. None waits for a permit meanwhile.
func (r *ration) during(work func()) {
	if r == nil {
		work()
		return
	}
	r.budget.mu.Lock()
	close(r.interrupt)
	r.budget.mu.Unlock()
	work()
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	r.interrupt = make(chan struct{})
}

// admit waits until the round has its permit, or is about to be thrown away.
func (r *ration) admit() {
	r.budget.mu.Lock()
	if r.next == nil {
		r.next = r.budget.askLocked(r, max(r.budget.shareLocked(), r.lastCost))
	}
	ready, interrupt := r.next.ready, r.interrupt
	r.budget.mu.Unlock()
	select {
	case <-ready:
	case <-interrupt:
	case <-r.client.Context().Done():
	}
}

// Decompress lets each broker's answer have its first batch, or one broker's backlog would keep the others out.
// franz-go keeps the batches before one that is refused.
func (r *ration) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	r.admit()
	if !r.takeRoom() {
		return nil, errEnough
	}
	return r.unpacker.Decompress(src, codec)
}

// takeRoom reports whether one more batch may be unpacked.
func (r *ration) takeRoom() bool {
	r.budget.mu.Lock()
	defer r.budget.mu.Unlock()
	var unpacked int64
	for _, a := range r.answers {
		unpacked += a.unpacked
	}
	if float64(unpacked)*r.inflation <= 2*float64(r.budget.shareLocked()) {
		return true
	}
	// franz-go does not say whose batch it is. If it is another broker's, this one's next answer has the right again.
	for broker := range r.unopened {
		delete(r.unopened, broker)
		return true
	}
	return false
}

func (r *ration) OnBrokerRead(broker kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if key == kmsg.Fetch.Int16() && err == nil {
		r.budget.mu.Lock()
		defer r.budget.mu.Unlock()
		r.unopened[broker.NodeID] = true
	}
}

// OnBrokerWrite hears of the next fetch, which franz-go sends only when the last has been polled or dropped.
func (r *ration) OnBrokerWrite(broker kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.Fetch.Int16() {
		r.budget.mu.Lock()
		defer r.budget.mu.Unlock()
		delete(r.unopened, broker.NodeID)
		if _, ok := r.answers[broker.NodeID]; ok {
			r.answers[broker.NodeID] = answer{}
		}
	}
}

func (r *ration) OnFetchBatchRead(broker kgo.BrokerMetadata, _ string, _ int32, m kgo.FetchBatchMetrics) {
	if m.NumRecords > 0 {
		r.budget.mu.Lock()
		defer r.budget.mu.Unlock()
		delete(r.unopened, broker.NodeID)
		r.round.packed += int64(batchHeaderBytes + m.CompressedBytes)
		r.round.unpacked += int64(m.UncompressedBytes)
		r.answers[broker.NodeID] = answer{r.answers[broker.NodeID].unpacked + int64(m.UncompressedBytes), time.Now()}
	}
}
