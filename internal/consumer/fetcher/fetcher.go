// Package fetcher gets records from the brokers, for all the consumers of one cluster. It sends its
// own Fetch requests, and knows nothing of groups or leases. It promises:
//
//   - No offset is chosen for a partition. Each response says which offset was asked for.
//   - A new offset is only part of the next request. It does not wait for a long poll to end, and drops no connection.
//   - Records take no more memory than the [Budget] has, except for one batch.
//   - A partition that fails, or whose records nobody takes, holds up no other for more than a second.
//
// Each broker has two fetch connections, called lanes, with one request in flight on each.
// The waiting lane long-polls the partitions that have caught up: the broker holds its request until
// one has a record. The prompt lane asks for all others, and may go on while their answers are unpacked.
//
//	reader.go  how a consumer says what it wants, and where its partitions are
//	plan.go    what to ask for next, as a pure function
//	lane.go    sends the planned requests
//	answer.go  what each answer means
//	unpack.go  from batches to records; timestamp.go and legacy.go correct what franz-go gets wrong there
//	budget.go  the memory
//	hooks.go   the user's franz-go hooks
//	once.go    a single fetch, for tools
package fetcher

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/perturb"
)

// DefaultPartitionBytes takes the place of franz-go's 1 MiB, which costs a backlog a round trip for each.
const DefaultPartitionBytes = 8 << 20

// Config sets up a Fetcher.
type Config struct {
	Waiting, Prompt *kgo.Client // one for each lane, since a client has one fetch connection to a broker
	Settings        Settings
	Budget          *Budget
	Events          *events.Recorder
	Perturb         perturb.Hook
	LookUp          func() // asks for a metadata refresh, whose result comes through Reader.Route. It does not wait
}

// Settings are the user's options about fetching.
type Settings struct {
	isolation                          int8
	maxWait, followFor                 time.Duration
	minBytes, maxBytes, partitionBytes int64
	rack                               string
	noCRC                              bool
	decompressor                       kgo.Decompressor
	pools                              []kgo.Pool
	hooks                              hooks
}

// SettingsOf reads them from a client.
func SettingsOf(client *kgo.Client) (s Settings) {
	minBytes, _ := client.OptValue(kgo.FetchMinBytes).(int32)
	maxBytes, _ := client.OptValue(kgo.FetchMaxBytes).(int32)
	partitionBytes, _ := client.OptValue(kgo.FetchMaxPartitionBytes).(int32)
	s.minBytes, s.maxBytes, s.partitionBytes = int64(minBytes), int64(maxBytes), int64(partitionBytes)
	s.isolation, _ = client.OptValue(kgo.FetchIsolationLevel).(int8)
	s.maxWait, _ = client.OptValue(kgo.FetchMaxWait).(time.Duration)
	s.followFor, _ = client.OptValue(kgo.RecheckPreferredReplicaInterval).(time.Duration)
	s.rack, _ = client.OptValue(kgo.Rack).(string)
	s.noCRC, _ = client.OptValue(kgo.DisableFetchCRCValidation).(bool)
	s.decompressor, _ = client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	s.pools, _ = client.OptValue(kgo.WithPools).([]kgo.Pool)
	s.hooks = hooksOf(client)
	return s
}

// A Fetcher is safe for concurrent use.
type Fetcher struct {
	cfg   Config
	ctx   context.Context
	lanes sync.WaitGroup

	// mu guards the rest, and every source, broker and Cursor. A consumer's mutex may be held when it
	// is taken, so it is never held across a call of a consumer, the network or a user's function.
	mu      sync.Mutex
	sources map[sourceID]*source
	brokers map[int32]*broker
}

// New returns a Fetcher that works until ctx ends.
func New(ctx context.Context, cfg Config) *Fetcher {
	return &Fetcher{cfg: cfg, ctx: ctx, sources: map[sourceID]*source{}, brokers: map[int32]*broker{}}
}

// Wait returns when the context has ended and every lane has stopped. No Reader may be in use.
func (f *Fetcher) Wait() { f.lanes.Wait() }
