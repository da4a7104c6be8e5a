package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

var mixSeed = flag.Uint64("realtime.seed", 0, "the seed of the mix of faults; 0 for any")

// What must have happened before the mix ends, besides the store's faults.
const (
	moved       = "a partition that moves to another member"
	overtaken   = "a rival's file with rows that a member has open"
	aborted     = "an abort with open rows"
	refused     = "a refusal because the store fails"
	countedOpen = "an answer with rows that are in no file"
)

const (
	query         = "a query"
	mixPartitions = 4
)

// A mix is a scene with faults. The seed decides the faults and the keys, but not how the goroutines interleave.
type mix struct {
	*scene
	random *rand.Rand // belongs to the test's goroutine
	rivals []func()   // each stops one

	mu      sync.Mutex // guards the rest
	members []*member
	owners  map[int32]*member // who last answered for each partition
	dice    *rand.Rand        // for the store
	failing float64           // the share of the members' calls to the store that fail
	seen    map[string]int
}

func TestNoAnswerCountsARecordTwiceOrLeavesOneOut(t *testing.T) {
	t.Parallel()
	seed := *mixSeed
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Logf("-realtime.seed %d", seed)
	source := func(n uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, n)) }
	m := &mix{scene: newScene(t, mixPartitions), random: source(0), dice: source(1), owners: map[int32]*member{}, seen: map[string]int{}}
	for partition := range int32(mixPartitions) {
		m.produce(partition, someKeys(m.random, 30)...)
	}
	m.storeAll(7)
	m.addMember()

	producing, asking, askingToo := source(2), source(3), source(4)
	batches := 0
	stopProducing := m.repeat(func() {
		if batches < m.times(query)/2 { // By the clock alone, a slow machine would have ever more files to read.
			batches++
			m.produce(producing.Int32N(mixPartitions), someKeys(producing, 1+producing.IntN(6))...)
		}
	})
	defer stopProducing()
	defer m.repeat(func() { m.askAny(asking) })()
	defer m.repeat(func() { m.askAny(askingToo) })()

	// Rounds go on until everything has happened, so a slow machine makes the test longer and no weaker.
	steps := []func(){m.addMember, m.removeMember, m.addRival, m.removeRival, m.abort, m.abort, m.breakStore, m.mendStore}
	deadline := time.Now().Add(kt.Patience)
	for round := 0; round < 4 || len(m.missing()) > 0; round++ {
		if time.Now().After(deadline) {
			t.Fatalf("these never happened: %q", m.missing())
		}
		for _, i := range m.random.Perm(len(steps)) {
			steps[i]()
			m.awaitMore(query, 20+m.random.IntN(40))
		}
	}
	m.mendStore()
	for len(m.rivals) > 0 {
		m.removeRival()
	}
	stopProducing()

	var urls []string
	for _, member := range m.members {
		urls = append(urls, member.url)
	}
	// A record can happen to fill a segment, or a grace to publish it. Then the next one stays open.
	for partition := range int32(mixPartitions) {
		m.await(func() error {
			m.produce(partition, keys[0])
			m.awaitAll(urls...)
			return kt.Want("files with the last record", len(m.files(partition, m.want(partition, "", 1<<62).Next-1)), 0)
		})
	}
	m.locked(func() {
		for _, what := range slices.Sorted(maps.Keys(m.seen)) {
			t.Logf("%5d times %s", m.seen[what], what)
		}
	})
}

func someKeys(random *rand.Rand, n int) (some []string) {
	for range n {
		some = append(some, keys[random.IntN(len(keys))])
	}
	return some
}

func (m *mix) locked(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}

func (m *mix) note(what string) { m.locked(func() { m.seen[what]++ }) }

func (m *mix) times(what string) (n int) {
	m.locked(func() { n = m.seen[what] })
	return n
}

func (m *mix) missing() []string {
	all := []string{moved, overtaken, aborted, refused, countedOpen, beforeCreate, afterCreate, onOpen, onRead, onList}
	return slices.DeleteFunc(all, func(what string) bool { return m.times(what) >= 3 })
}

func (m *mix) awaitMore(what string, n int) {
	goal := m.times(what) + n
	m.await(func() error { return kt.Want(fmt.Sprint(n, " more of ", what), m.times(what) >= goal, true) })
}

// repeat calls do every few milliseconds, until the test fails or stop is called.
func (m *mix) repeat(do func()) (stop func()) {
	ctx, cancel := context.WithCancel(m.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for pace := time.Tick(5 * time.Millisecond); ctx.Err() == nil && !m.Failed(); <-pace {
			do()
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func (m *mix) askAny(random *rand.Rand) {
	var asked *member
	m.locked(func() { asked = m.members[random.IntN(len(m.members))] })
	answers, err := m.ask(asked.url, keys[random.IntN(len(keys))])
	m.note(query)
	if isPlanted(err) {
		m.note(refused)
	}
	for partition, a := range answers {
		m.note("a count that was checked")
		m.locked(func() {
			if before := m.owners[partition]; before != nil && before != asked {
				m.seen[moved]++
			}
			m.owners[partition] = asked
		})
		// Files are only added, so a record that is in none now was in none when it was counted.
		if random.IntN(10) == 0 && len(m.files(partition, a.Next-1)) == 0 {
			m.note(countedOpen)
		}
	}
}

// addMember keeps the members fewer than the partitions, so that each owns one in the end.
func (m *mix) addMember() {
	if len(m.members) == 3 {
		m.removeMember()
	}
	store := faultyStore{m.store, func(call string) (fails bool) {
		m.locked(func() {
			share := m.failing
			if call == beforeCreate || call == afterCreate {
				share *= 6 // They are far rarer than reads.
			}
			if fails = m.dice.Float64() < share; fails {
				m.seen[call]++
			}
		})
		return fails
	}}
	grace := time.Duration(m.random.IntN(2)) * time.Second
	joined := m.join(segment.Config{Store: store, MaxRows: 15 + m.random.Int64N(30), Grace: grace})
	m.locked(func() { m.members = append(m.members, joined) })
}

// removeMember has one leave, with or without publishing. It is still asked while it does.
func (m *mix) removeMember() {
	if len(m.members) == 1 {
		m.addMember()
	}
	i := m.random.IntN(len(m.members))
	m.end(m.members[i].task)
	_ = m.members[i].pool.Close(kt.Context(m)) // A rebalance can leave a commit pending, and the files do not depend on it.
	m.locked(func() { m.members = slices.Delete(m.members, i, i+1) })
}

func (m *mix) end(task *segment.Task) {
	stop := m.random.IntN(2) == 0
	if stop {
		task.Stop()
	} else {
		task.Abort()
	}
	// A stop reports a store that was failing at the time, and an abort does not.
	if _, err := task.Wait(); err != nil && (!stop || !isPlanted(err)) {
		m.Fatal(err)
	}
}

func (m *mix) abort() {
	member := m.members[m.random.IntN(len(m.members))]
	member.task.Abort()
	result, err := member.task.Wait()
	kt.Must(m, err)
	kt.Equal(m, "the end", result.Ended, segment.EndedAbort)
	for _, progress := range member.task.Progress() {
		if progress.Stored < progress.Read {
			m.note(aborted)
			break
		}
	}
	member.task = member.start(context.Background())
}

// addRival starts a writer of the same folder, in a group of its own or on chosen partitions. It cuts at other offsets.
func (m *mix) addRival() {
	if len(m.rivals) == 2 {
		m.removeRival()
	}
	job := segment.Assignment{Key: m.topic.Key, OnSegment: m.noteOvertaking}
	if job.Key.Group += fmt.Sprint("-rival-", m.random.Uint32()); m.random.IntN(2) == 0 {
		job.Key.Group, job.Partitions = "", []int32{m.random.Int32N(2), 2 + m.random.Int32N(2)}
	}
	p := m.newPool(pool.ConsumerConfig{})
	builder, err := segment.NewBuilder(p, segment.Config{Store: m.store, Format: parquet.Format{}, MaxRows: 8 + m.random.Int64N(30)})
	kt.Must(m, err)
	task := builder.Start(m.Context(), job)
	m.Cleanup(func() { <-task.Done() })
	m.rivals = append(m.rivals, func() {
		m.end(task)
		_ = p.Close(kt.Context(m))
	})
}

func (m *mix) noteOvertaking(info segment.Info) {
	m.locked(func() {
		if owner := m.owners[info.Partition]; owner != nil {
			p := owner.partition(info.Partition)
			p.mu.Lock()
			defer p.mu.Unlock()
			if len(p.rows) > 0 && p.boundary == info.Start {
				m.seen[overtaken]++
			}
		}
	})
}

func (m *mix) removeRival() {
	if len(m.rivals) > 0 {
		m.rivals[0]()
		m.rivals = m.rivals[1:]
	}
}

func (m *mix) breakStore() { m.locked(func() { m.failing = 0.04 }) }
func (m *mix) mendStore()  { m.locked(func() { m.failing = 0 }) }
