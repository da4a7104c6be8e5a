package pool_test

import (
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
)

// startRateLimited returns a key with one record. Its broker turns logins away as Amazon MSK does, while toRefuse is positive.
func startRateLimited(t *testing.T, toRefuse *atomic.Int32) (c *kt.Cluster, key pool.Key, login kgo.Opt) {
	c = kt.StartFake(t, kfake.NumBrokers(1), kfake.EnableSASL(), kfake.Superuser("PLAIN", "me", "secret"), kfake.SeedTopics(1, "events"))
	login = kgo.SASL(plain.Auth{User: "me", Pass: "secret"}.AsMechanism())
	producer := c.Client(login)
	kt.Must(t, producer.ProduceSync(kt.Context(t), &kgo.Record{Topic: "events"}).FirstErr())
	producer.Close()
	c.Fake.ControlKey(kmsg.SASLAuthenticate.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		c.Fake.KeepControl()
		if toRefuse.Add(-1) < 0 {
			return nil, nil, false
		}
		resp := req.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("[7d1e]: Too many connects")
		return resp, nil, true
	})
	return c, pool.Key{Topic: "events", Group: "readers", Cluster: c.Addrs}, login
}

func TestTooManyConnectsIsWaitedOutInAcquireAndPoll(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	var toRefuse atomic.Int32
	_, key, login := startRateLimited(t, &toRefuse)
	toRefuse.Store(5) // More than an opening tries for other errors.
	l := kt.NewProcess(t, login, kgo.MetadataMinAge(100*time.Millisecond)).Lease(key)
	toRefuse.Store(2) // For the member.
	kt.Claims(t, l, 1)
	toRefuse.Store(2) // For the fetcher.
	kt.Equal(t, "the offset", kt.NextOffset(t, l), 0)
}

func TestTooManyConnectsIsWaitedOutInACommitOfChosenPartitions(t *testing.T) {
	t.Parallel()
	var toRefuse atomic.Int32
	c, key, login := startRateLimited(t, &toRefuse)
	l := kt.NewProcess(t, login, quickRetries()).Lease(key, pool.AllPartitions())
	kt.Must(t, kt.Read(t, l, 1)[0].Mark())
	c.Fake.ControlKey(kmsg.OffsetCommit.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		toRefuse.Store(3)               // More than franz-go retries by itself.
		return nil, net.ErrClosed, true // The broker hangs up.
	})
	kt.Must(t, l.Commit(kt.Context(t)))
}

// A tally is a hook that counts its calls.
type tally struct{ newClients, closedClients, connects, commits, inBatches, buffered, polled atomic.Int64 }

func (h *tally) OnNewClient(*kgo.Client)    { h.newClients.Add(1) }
func (h *tally) OnClientClosed(*kgo.Client) { h.closedClients.Add(1) }

func (h *tally) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, conn net.Conn, _ error) {
	if conn != nil {
		h.connects.Add(1)
	}
}

func (h *tally) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, _ kgo.BrokerE2E) {
	if kmsg.Key(key) == kmsg.OffsetCommit {
		h.commits.Add(1)
	}
}

func (h *tally) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, _ int32, m kgo.FetchBatchMetrics) {
	h.inBatches.Add(int64(m.NumRecords))
}

func (h *tally) OnFetchRecordBuffered(*kgo.Record) { h.buffered.Add(1) }

func (h *tally) OnFetchRecordUnbuffered(_ *kgo.Record, polled bool) {
	if polled {
		h.polled.Add(1)
	}
}

func TestHooksHearOfEachEventOnce(t *testing.T) {
	t.Parallel()
	var heard tally
	topics, p := kt.Start(t).NewTopics(3, 1), kt.NewProcess(t, kgo.WithHooks(&heard))
	for i, l := range leaseAll(t, p, topics, 1) {
		passOne(t, l, topics[i])
	}
	kt.Must(t, p.Close(kt.Context(t)))
	kt.Equal(t, "clients made and closed", [2]int64{heard.newClients.Load(), heard.closedClients.Load()}, [2]int64{1, 1})
	kt.Equal(t, "records read, buffered and polled", [3]int64{heard.inBatches.Load(), heard.buffered.Load(), heard.polled.Load()}, [3]int64{3, 3, 3})
	kt.Equal(t, "commits", int(heard.commits.Load()), p.Wire.Count(kmsg.OffsetCommit))
	kt.Await(t, func() error {
		opened, _ := p.Wire.Connections()
		return kt.Want("connections", int(heard.connects.Load()), opened)
	})
}

func TestASeekWaitsOutNoLongPollAndOpensNoConnection(t *testing.T) {
	t.Parallel()
	ctx, c := kt.Context(t), kt.StartFake(t, kfake.NumBrokers(1))
	topics, p := c.NewTopics(2, 1), kt.NewProcess(t, longPoll())
	parked := c.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Observe: true, Count: -1, When: func(req kmsg.Request) bool {
		return req.(*kmsg.FetchRequest).MaxWaitMillis > int32(kt.Patience.Milliseconds())
	}})
	topics[0].Produce(10, 0)
	leases := leaseAll(t, p, topics, 1)
	go func() { _, _ = leases[1].Poll(ctx, 0) }() // The other topic has no record, so its long poll never ends.
	kt.Must(t, parked.Wait(ctx, 1))

	seek := func(offset int64) {
		kt.Must(t, kt.Claims(t, leases[0], 1)[0].Seek(ctx, offset))
		kt.Equal(t, "the offset after a seek", kt.Read(t, leases[0], 10-int(offset))[0].Records[0].Offset, offset)
	}
	seek(9) // Each client has had to connect by the end of this one.
	before, _ := p.Wire.Connections()
	for offset := range int64(10) {
		seek(offset)
	}
	after, _ := p.Wire.Connections()
	kt.Equal(t, "new connections", after-before, 0)
}

func TestTheUsersFetchOptionsReachTheBroker(t *testing.T) {
	t.Parallel()
	c := kt.StartFake(t)
	topic := c.NewTopic(1)
	var last atomic.Value
	c.Fake.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		c.Fake.KeepControl()
		req := request.(*kmsg.FetchRequest)
		last.Store(fmt.Sprintln(req.MinBytes, req.Topics[0].Partitions[0].PartitionMaxBytes, req.MaxBytes, req.MaxWaitMillis, req.Rack, req.IsolationLevel))
		return nil, nil, false
	})
	l := kt.NewProcess(t, kgo.FetchMinBytes(7), kgo.FetchMaxPartitionBytes(300_000), kgo.FetchMaxBytes(400_000),
		kgo.FetchMaxWait(1234*time.Millisecond), kgo.Rack("north"), kgo.FetchIsolationLevel(kgo.ReadUncommitted())).Lease(topic.Key)
	passOne(t, l, topic)
	ctx := kt.Context(t)
	go func() { _, _ = l.Poll(ctx, 0) }()
	kt.Await(t, func() error { return kt.Want("the last fetch", last.Load().(string), "7 300000 400000 1234 north 0\n") })
}

// A closingLogin is a mechanism that is of no use once it is closed, as Kerberos is.
type closingLogin struct {
	sasl.Mechanism
	closed atomic.Int64
}

func (m *closingLogin) Close() { m.closed.Add(1) }

func TestALoginIsClosedOnlyWithTheLastKeyThatUsesIt(t *testing.T) {
	t.Parallel()
	_, key, _ := startRateLimited(t, new(atomic.Int32))
	login := &closingLogin{Mechanism: plain.Auth{User: "me", Pass: "secret"}.AsMechanism()}
	ctx, p, other := kt.Context(t), kt.NewProcess(t, kgo.SASL(login)), key
	other.Group = "others"
	p.Lease(key)
	kt.Equal(t, "the other group's offset", kt.NextOffset(t, p.Lease(other)), 0)
	kt.Must(t, p.Evict(ctx, other))
	kt.Equal(t, "closings once another group's member has left", login.closed.Load(), 0)
	kt.Must(t, p.Close(ctx))
	kt.Equal(t, "closings in the end", login.closed.Load(), 1)
}
