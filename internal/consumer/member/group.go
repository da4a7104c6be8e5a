package member

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/output"
)

// A group is one member of a consumer group, for any number of topics.
type group struct {
	offsets
	set    *Set
	log    *slog.Logger
	writer output.Writer

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	changed chan struct{} // the subscription may need to change
	session chan struct{} // a session has begun, or the subscription has grown
	gone    chan struct{} // closed when it has left

	returning bool // it is static, and its first assignment has not been checked; only confirm touches this

	sent, answered atomic.Int64 // requests to commit, the client's own retries included

	// The Set's mutex guards these two.
	users    int
	stopping bool // a consumer has left because the process is stopping, so a static member keeps its place

	// mu guards the rest, and every topic. It is never held across a Listener or franz-go.
	mu         sync.Mutex
	topics     map[string]*topic
	subscribed map[string]*topic         // the topics that franz-go has been told to consume
	held       map[string]map[int32]bool // the partitions that franz-go considers assigned
	moved      chan struct{}             // closed and replaced when either of those changes
	opening    int                       // how many topics are still opening
	inSession  bool
	gaveUp     bool // the Listeners were told of a loss that franz-go has not reported
}

// newGroup makes a member. further says that the Set already has a member of this group, for another output.
func newGroup(s *Set, cfg Config, further bool) (*group, error) {
	g := &group{
		set: s, log: s.cfg.Log.With("group", cfg.Group), writer: cfg.Writer, returning: s.instanceID() != "" && !s.serverSide(),
		changed: make(chan struct{}, 1), session: make(chan struct{}, 1), gone: make(chan struct{}), moved: make(chan struct{}),
		topics: map[string]*topic{}, subscribed: map[string]*topic{}, held: map[string]map[int32]bool{},
	}
	g.ctx, g.cancel = context.WithCancel(s.ctx)
	opts := append(s.cfg.Options(g.ctx),
		kgo.ConsumerGroup(cfg.Group),
		kgo.DisableAutoCommit(),
		kgo.OnPartitionsAssigned(g.assigned),
		kgo.OnOffsetsFetched(g.commitsFetched),
		kgo.AdjustFetchOffsetsFn(noCursors),
		kgo.OnPartitionsRevoked(g.revoked),
		kgo.OnPartitionsLost(g.lost),
		kgo.OnPartitionsCallbackBlocked(nil),
		kgo.WithHooks(g),
	)
	if cfg.Writer.ID != "" { // The fetcher keeps the user's client ID, so that a quota on fetches still applies.
		id, _ := s.cfg.Settings.OptValue(kgo.ClientID).(string)
		opts = append(opts, kgo.ClientID(cfg.Writer.ClientID(id)))
	}
	if instance := s.instanceID(); instance != "" && further { // Two members with one ID would fence each other.
		opts = append(opts, kgo.InstanceID(instance+"-"+output.Digest(cfg.Writer.ID+cfg.Writer.Path)))
	}
	if balancers, _ := s.cfg.Settings.OptValue(kgo.Balancers).([]kgo.GroupBalancer); !s.serverSide() { // franz-go uses KIP-848 only with its own.
		opts = append(opts, kgo.Balancers(remembering(balancers)...))
	}
	client, err := kgo.NewClient(opts...)
	if err != nil {
		g.cancel()
		return nil, err
	}
	g.init(client, cfg.Group, g.commit)
	g.running.Go(g.keepSubscribed)
	g.running.Go(g.confirmIdleTopics)
	return g, nil
}

func (g *group) close() {
	g.cancel() // Without this, closing waits for a broker that does not answer.
	g.client.CloseAllowingRebalance()
	g.running.Wait()
	g.set.forget(g)
}

func (g *group) id() string {
	id, _ := g.client.GroupMetadata()
	return id
}

// listening returns the topics whose consumers have asked for partitions.
func (g *group) listening() []*topic {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(g.topics)), func(t *topic) bool { return t.stage == opening })
}

func (g *group) assigned(_ context.Context, _ *kgo.Client, added map[string][]int32) {
	kept := map[string][]int32{}
	var told []*topic
	g.mu.Lock()
	if g.gaveUp { // franz-go has joined afresh, and thinks that it kept these all along.
		for name, ids := range g.held {
			kept[name] = slices.Collect(maps.Keys(ids))
		}
	}
	g.gaveUp, g.inSession = false, true
	for name, ids := range added {
		for _, id := range ids {
			if g.held[name] == nil {
				g.held[name] = map[int32]bool{}
			}
			g.held[name][id] = true
		}
	}
	for name, t := range g.topics {
		if t.stage == subscribing && len(added[name]) > 0 {
			t.stage = joined
		}
		if t.stage == joined {
			told, t.awaiting = append(told, t), t.awaiting || len(added[name]) > 0
		}
	}
	g.mu.Unlock()
	for _, t := range told {
		if ids := kept[t.topic]; len(ids) > 0 {
			t.listener.Assigning(ids)
			t.listener.Assigned(nil)
		}
		t.listener.Assigning(added[t.topic])
	}
	signal(g.session)
}

// commitsFetched never fails, because that would cost the member all its partitions.
func (g *group) commitsFetched(_ context.Context, _ *kgo.Client, resp *kmsg.OffsetFetchResponse) error {
	var told []*topic
	byID := names{}
	g.mu.Lock()
	for _, t := range g.topics {
		if t.awaiting {
			told, byID[t.topicID], t.awaiting = append(told, t), t.topic, false
		}
	}
	g.mu.Unlock()
	answers := fetched(resp.Groups[0], byID)
	for _, t := range told {
		commits := map[int32]kafka.Commit{}
		for id, a := range answers[t.topic] {
			if a.code == 0 {
				commits[id] = a.commit
			}
		}
		t.listener.Assigned(commits)
	}
	return nil
}

// noCursors gives franz-go no offsets to read from, so that this client sends no fetch.
func noCursors(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	return nil, nil
}

// revoked tells the topics side by side, so that their graces run at once and their last commits can share a request.
func (g *group) revoked(ctx context.Context, _ *kgo.Client, revoked map[string][]int32) {
	timeout, _ := g.client.OptValue(kgo.RebalanceTimeout).(time.Duration)
	heartbeat, _ := g.client.OptValue(kgo.HeartbeatInterval).(time.Duration) // The rebalance may have begun that long ago.
	g.mu.Lock()
	for name, ids := range revoked {
		for _, id := range ids {
			delete(g.held[name], id)
		}
		if len(g.held[name]) == 0 {
			delete(g.held, name)
		}
	}
	g.movedLocked()
	g.mu.Unlock()

	ctx, stop := context.WithCancel(ctx)
	var watching, telling sync.WaitGroup
	watching.Go(func() { g.watchForLoss(ctx, min(heartbeat, time.Second)) })
	for _, t := range g.listening() {
		if ids := revoked[t.topic]; len(ids) > 0 {
			telling.Go(func() { t.listener.Revoked(ids, max(0, timeout-heartbeat)) })
		}
	}
	telling.Wait()
	stop()
	watching.Wait()
}

// watchForLoss looks for a lost session while a revoke waits, because franz-go reports none until the revoke returns.
func (g *group) watchForLoss(ctx context.Context, every time.Duration) {
	member := g.id()
	for backoff.Sleep(ctx, every) == nil {
		view, err := g.describing.Ask(ctx, struct{}{})
		if _, ok := view.Member(member); err == nil && !ok && len(view.Members) > 0 {
			g.mu.Lock()
			g.gaveUp = true
			g.mu.Unlock()
			g.tellOfLoss()
			return
		}
	}
}

func (g *group) lost(context.Context, *kgo.Client, map[string][]int32) {
	g.mu.Lock()
	clear(g.held)
	g.inSession = false
	g.movedLocked()
	g.mu.Unlock()
	g.tellOfLoss()
}

func (g *group) tellOfLoss() {
	var telling sync.WaitGroup
	for _, t := range g.listening() {
		telling.Go(t.listener.Lost)
	}
	telling.Wait()
}

func (g *group) OnGroupManageError(err error) {
	// franz-go keeps each such error for a poll as well, and nobody else polls this client.
	g.client.PollFetches(nil) //nolint:staticcheck // Nil tells it not to wait.
	g.client.AllowRebalance()
	topics := g.listening()
	switch {
	case g.ctx.Err() != nil:
		return
	case errors.Is(err, kerr.TopicAuthorizationFailed) && len(topics) > 1:
		// KIP-848 refuses the whole member for one topic, and does not say which. The topics' metadata does.
		g.log.Warn("the group refuses one of the member's topics; joining again without it", "error", err)
		g.set.cfg.LookUp()
		return
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		err = fmt.Errorf("its members have no assignor in common with ours; offer theirs too (kgo.Balancers, or partition.assignment.strategy), or use another group: %w", err)
	case errors.Is(err, kerr.UnsupportedAssignor):
		err = fmt.Errorf("the broker lacks our assignor; choose one of its group.consumer.assignors: %w", err)
	case !kafka.Refused(err):
		g.log.Warn("lost the group session; joining again", "error", err)
	}
	for _, t := range topics {
		t.listener.Failed(err)
	}
}

func (g *group) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, written int, _, _ time.Duration, _ error) {
	if kmsg.Key(key) == kmsg.OffsetCommit && written > 0 {
		g.sent.Add(1)
	}
}

func (g *group) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if kmsg.Key(key) == kmsg.OffsetCommit && err == nil {
		g.answered.Add(1)
	}
}

// commit lets franz-go wait for any join to finish, and fills in the request only then, when its generation is known.
func (g *group) commit(ctx context.Context, offers []*offered) (result committed, err error) {
	ctx = kgo.PreCommitFnContext(ctx, func(req *kmsg.OffsetCommitRequest) error {
		fill(req, offers)
		return nil
	})
	sent, answered := g.sent.Load(), g.answered.Load()
	placeholder := map[string]map[int32]kgo.EpochOffset{"": {0: {}}} // franz-go sends nothing for an empty one.
	g.client.CommitOffsetsSync(ctx, placeholder, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, sendErr error) {
		if err = sendErr; err == nil {
			result.answers = answersTo(offers, resp)
		}
	})
	sent, answered = g.sent.Load()-sent, g.answered.Load()-answered
	result.strayed, result.over = sent > answered || sent > 0 && err != nil, true
	return result, err
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
