package main

import (
	"time"

	"github.com/klease-io/klease/internal/testing/torture/check"
	"github.com/klease-io/klease/internal/testing/torture/worker"
)

// A plant is a bug that the checks must catch. The product has no hook for it: it is a patched
// copy of one source file, or a wrapped Store.
type plant struct {
	name      string
	file      string // from the module's root
	edits     []edit
	overwrite bool
	inCommand bool // it is in the klease command, and not in the harness's workers
	slow      bool // it is planted only when asked for by name

	// under, if set, chooses the groups and the faults that expose the bug. Without it the groups
	// are cooperative, and the cluster is left alone.
	under func(*options)

	// rule must be broken, or else the second one, if it has one. With neither, the directory store's power-loss test must fail instead.
	rule, or check.Rule
}

type edit struct{ from, to string }

// eagerWithLeaderMoves keeps partition leaders moving and keeps partitions being revoked, throughout the run.
func eagerWithLeaderMoves(o *options) {
	o.protocol, o.leaderMoves, o.rebalances = worker.Eager, 2*time.Second, 400*time.Millisecond
	o.calmWorkers = true // A member that is dead or cut off holds a rebalance up for seconds.
}

// forgetfulTable has rivals write to a table whose earlier versions are deleted at once.
func forgetfulTable(o *options) {
	o.table, o.snapshotAge, o.controlled, o.calmWorkers = true, time.Second, true, true
}

func plants() []plant {
	dropARecord := []edit{{"	if p.queue.add(a); ", "if p.ahead != nil { a.Records = a.Records[min(1, len(a.Records)):] }\nif p.queue.add(a); "}}
	return []plant{{
		name: "a table's commit that is replayed after a rival's", rule: check.ExactlyOnce, file: "segment/iceberg/staged.go",
		edits: []edit{{"checkFollows(t, s.info)", "error(nil)"}}, under: forgetfulTable,
	}, {
		name: "a table's version that has come free, taken for the newest", rule: check.Chain, or: check.ExactlyOnce, file: "internal/iceberg/warehouse/warehouse.go",
		edits: []edit{{"slices.Max(versions) != version", "slices.Max(versions) < version"}}, under: forgetfulTable,
	}, {
		name: "a table's version hint that is left behind", rule: check.Readable, or: check.ExactlyOnce, file: "internal/iceberg/warehouse/versions.go", slow: true,
		edits: []edit{{"[]byte(strconv.Itoa(version))", "[]byte(strconv.Itoa(max(1, version-3)))"}},
		under: func(o *options) { o.table, o.calmWorkers = true, true },
	}, {
		name: "a table's compaction that drops a merged file", rule: check.ExactlyOnce, file: "internal/iceberg/compact/commit.go", inCommand: true, slow: true,
		edits: []edit{{"append(edit.Add, m.File)", "[]table.File{m.File}"}}, under: forgetfulTable,
	}, {
		name: "no mend of a late commit", rule: check.CommitMended, file: "internal/consumer/strays.go",
		edits: []edit{{"s.timer.Set(now.Add(strayLookEvery))", ""}},
		under: func(o *options) { o.lateCommits, o.calmWorkers = true, true },
	}, {
		name: "a prune that leaves a hole", rule: check.PruneDue, file: "internal/cli/prune/prune.go", inCommand: true,
		edits: []edit{{"range chain.Places[:len(chain.Places)-1]", "range chain.Places[min(1, len(chain.Places)-1):len(chain.Places)-1]"}},
		under: func(o *options) { o.prune, o.calmWorkers = 2*time.Second, true },
	}, {
		name: "a writer that takes a pruned name for free", rule: check.Chain, file: "internal/storage/files/publish.go",
		edits: []edit{
			{"err := r.checkLink(ctx, l, known.recalled)", "var err error"},
			{"err = r.confirm(ctx, l)", "_ = r"},
		},
		under: func(o *options) { o.prune, o.controlled, o.freezes, o.kills = 2*time.Second, true, 3, 1 },
	}, {
		name: "a turn that begins at a stale mark", rule: check.TurnStart, file: "internal/consumer/partition/commit.go",
		edits: []edit{{"(p.cfg.Unfenced || leftAtLogStart)", "leftAtLogStart"}},
		under: func(o *options) { o.turns, o.calmWorkers = true, true },
	}, {
		name: "a pending mark that replaces a later commit", rule: check.CommitRises, file: "internal/consumer/partition/commit.go",
		edits: []edit{{"!p.mayReplace(found) {", "false {"}},
		under: func(o *options) { o.turns, o.calmWorkers = true, true },
	}, {
		name: "a skip past the log's start", rule: check.TrueGap, file: "internal/consumer/partition/step.go",
		edits: []edit{{"p.refetch(kafka.At(log.Start))", "log.Start = min(log.Start+1, log.High)\np.refetch(kafka.At(log.Start))"}},
		under: func(o *options) { o.retention, o.calmWorkers = true, true },
	}, {
		name: "a rewind that drops a record", rule: check.NoSkip, file: "internal/consumer/partition/step.go", edits: dropARecord,
	}, {
		name: "a record dropped among those that compaction took", rule: check.NoSkip, file: "internal/consumer/partition/step.go", edits: dropARecord, slow: true,
		under: func(o *options) { o.kafka, o.compaction, o.calmWorkers = 1, true, true },
	}, {
		name: "a retry that is never sent", rule: check.HandledOrDead, file: "retry/worker.go",
		edits: []edit{{"return w.forward(ctx, w.owner.retryTopic(delay), l)", "return nil"}},
		under: func(o *options) { o.retry, o.calmWorkers = true, true },
	}, {
		name: "a result that miscounts its rows", rule: check.OneResult, file: "internal/cli/worker/answer.go", inCommand: true,
		edits: []edit{{"	if j.Partitions != nil {", "for i, s := range r.Segments { r.Segments[i].Rows = s.End - s.Start }\nif j.Partitions != nil {"}},
		under: func(o *options) { o.controlled, o.commands, o.calmWorkers = true, 2, true },
	}, {
		name: "an upload taken for done while MinIO is away", rule: check.WriteOnce, file: "segment/s3/create.go", slow: true,
		edits: []edit{{"if exists = err == nil; exists &&", "if exists = err == nil; !exists && status(err) == 0 || exists &&"}},
		under: func(o *options) { o.kafka, o.minio, o.calmWorkers = 1, true, true },
	}, {
		name: "no rewind on release", rule: check.NoSkip, file: "internal/consumer/lease.go",
		edits: []edit{{"			p.Rewind()\n", "if !l.life.fired() { p.Rewind() }\n"}},
	}, {
		// The marks of partitions that have moved on go out with every later commit.
		name: "a stale commit", rule: check.CommitRises, file: "internal/consumer/commit.go",
		edits: []edit{
			{"type committer struct {", "type committer struct {\nsent map[int32]kafka.Commit"},
			{"	for id, commit := range marks {\n		positions[id]", "if m.sent == nil { m.sent = positions }\npositions = m.sent\nfor id, commit := range marks {\npositions[id]"},
		},
	}, {
		// A fetch response is given to the partition's current reader, whatever offset that reader is at.
		name: "an answer taken for another offset", rule: check.ExactlyOnce, or: check.NoSkip, under: eagerWithLeaderMoves,
		file: "internal/consumer/fetcher/answer.go",
		edits: []edit{
			{"c.want.From == a.offset || c == a.by && c.want.Also == a.offset", "c.want.From <= a.offset"},
			{"	if got.Ticket, got.End = ", "got.From = t.want.From\nif got.Ticket, got.End = "},
		},
	}, {
		name: "a mark before the publish", rule: check.CommitStored, file: "segment/publish.go",
		edits: []edit{{"err := p.prepared(ctx)", "_ = claim.Mark(d.info.Start, d.info.End)\np.lease.CommitSoon()\nerr := p.prepared(ctx)"}},
	}, {
		name: "an overwriting store", rule: check.ExactlyOnce, overwrite: true,
	}, {
		name: "a missing folder sync", file: "internal/storage/dirstore/dirstore.go",
		edits: []edit{{"if err := s.syncFolders(name); err != nil {", "if err := error(nil); err != nil {"}},
	}}
}
