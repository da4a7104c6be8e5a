package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/check"
	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/proxy"
	"github.com/klease-io/klease/internal/testing/torture/worker"
)

// gather fills in the evidence, once the workers are gone.
func (t *trial) gather(ctx context.Context, e *check.Evidence) (err error) {
	e.Controlled, e.Unproxied, e.LateCommits, e.PruneAge, e.Wanted = t.controlled, t.commands > 0, t.lateCommits, t.prune, t.wanted()
	e.Turns = t.turns
	if t.witness == nil {
		if t.witness, err = startWitness(t.brokers, worker.Topic, asItIs); err != nil {
			return err
		}
	}
	log, err := t.testimony(ctx, t.witness, worker.Topic)
	if err != nil {
		return err
	}
	if err := t.source.settle(log, e); err != nil {
		return err
	}
	if t.retry {
		letters, err := startWitness(t.brokers, worker.DeadLetterTopic, beforeItDied)
		if err != nil {
			return err
		}
		e.Attempts = worker.Attempts
		if e.DeadLetters, err = t.testimony(ctx, letters, worker.DeadLetterTopic); err != nil {
			return err
		}
	}
	if t.table {
		err = t.readTable(ctx, e)
	} else {
		_, e.Segments, err = t.archive.update(ctx)
	}
	if err != nil {
		return err
	}
	e.Crowd = t.crowd
	if e.CrowdSegments, err = t.crowdSegments(); err != nil {
		return err
	}
	if err := t.verify(ctx); err != nil {
		return err
	}
	file, err := os.Open(filepath.Join(t.dir, worker.HistoryFile))
	if err != nil {
		return err
	}
	lives := 0
	for _, c := range t.children {
		lives += c.spec.Life
	}
	e.Events, err = history.Read(file, lives)
	return errors.Join(err, file.Close())
}

// wanted says what must have happened, so that a mode which does nothing cannot pass.
func (o options) wanted() map[string]int {
	protocol := map[worker.Protocol]string{worker.Cooperative: "cooperative-sticky", worker.Eager: "range", worker.KIP848: "consumer"}[o.protocol]
	wanted := map[string]int{history.Kill: o.kills, history.Freeze: o.freezes}
	want := func(on bool, names ...string) {
		for _, name := range names {
			if on {
				wanted[name] = 1
			}
		}
	}
	want(!o.controlled || !o.turns, proxy.Joined(protocol, o.static))
	want(o.turns, check.TurnCameBack)
	want(o.topics > 0, check.CrowdRecord, proxy.SharedCommit)
	want(o.backlog > 0, check.LargeSegment)
	want(o.typed && !o.table, check.TypedSegment)
	want(o.grace > 0 && o.rebalances > 0 && o.protocol == worker.Eager, check.LastBatchGiven) // Other groups seldom revoke a partition that is in use.
	want(o.restartsMinIO(), minioKilled)
	want(o.commands > 0, check.CommandSegment)
	want(o.commands > 0 && o.controlled, check.ResultGiven)
	want(o.retention, check.RecordExpired, check.BatchPastGap)
	want(o.compaction, check.RecordCompacted, check.BatchCompacted)
	want(o.retry, check.HandledAtOnce, check.HandledLast, check.DeadLetter)
	want(o.prune > 0, check.SegmentPruned)
	// A short run may miss these, and a group seldom moves a partition away from a writer that only stalls.
	want(o.prunesQuickly() && o.controlled && !o.noFaults && o.duration >= 5*time.Minute, check.NameWasPruned, check.TakenBack)
	want(o.table, check.MergedFile)
	want(o.snapshotAge > 0 && o.snapshotAge < o.duration/2, check.SnapshotExpired)
	// A short run may miss these.
	long := !o.noFaults && o.duration >= time.Minute
	want(long && o.table, check.CompactionKilled, check.CompactionFrozen)
	want(long && o.snapshotAge > 0 && !o.catalog, check.VersionCameFree)
	want(long && o.catalog, catalogKilled, answerLost, sentTwice, landsLater)
	want(o.lateCommits, check.CommitLowered, check.MendedQuietly)
	return wanted
}
