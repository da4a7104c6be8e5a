package segment

import (
	"context"
	"maps"

	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/pool"
)

// An origin is where an empty chain begins: an offset, pool.LogStart, or atCommit.
type origin = int64

// atLatest is where a plain lease begins under lease.Latest with no commit. The consumer commits
// that offset before it reads, so that a restart skips nothing.
const atLatest origin = kafka.NoOffset

// origins is the one rule for where an empty chain begins. Nothing that an earlier task has left behind
// counts, be it a commit, the journal or an idle consumer's mark, unless the user has asked for the commit.
// A partition that is missing from the answer cannot be asked about just now, and the error says why.
func (s *scope) origins(ctx context.Context, partitions []int32) (origins map[int32]origin, err error) {
	start := s.inner.Start()
	origins = map[int32]origin{}
	var open, dated []int32
	for _, partition := range partitions {
		if from, ranged := s.job.From[partition]; ranged {
			origins[partition] = from
		} else {
			open = append(open, partition)
		}
	}
	heedsCommit := s.startAtCommit || start.IsLatest()
	var commits map[int32]int64
	if len(open) > 0 && (heedsCommit || start.IsRelative()) {
		if commits, err = s.inner.Commits(ctx, open); err != nil {
			return origins, err
		}
		maps.DeleteFunc(commits, func(_ int32, commit int64) bool { return commit == kafka.NoOffset })
	}
	for _, partition := range open {
		switch commit, committed := commits[partition]; {
		case committed && heedsCommit:
			origins[partition] = commit
		case start.IsLatest():
			origins[partition] = atLatest
		case start.IsTime() && !s.cameLater(partition):
			dated = append(dated, partition)
		default:
			origins[partition] = pool.LogStart
		}
	}
	if len(dated) == 0 {
		return origins, nil
	}
	found, err := s.inner.StartOffsets(ctx, dated)
	for partition, offset := range found {
		if commit, ok := commits[partition]; ok && start.IsRelative() { // Such a time is later at each restart, which must not pass over what came between.
			offset = min(offset, commit)
		}
		origins[partition] = offset
	}
	return origins, err
}

// cameLater reports whether a partition, or its topic, appeared while this output was being written. Such a
// one is read from its beginning whatever the Start, and has 0 committed at once to tell a restart so.
func (s *scope) cameLater(partition int32) bool {
	at := s.inner.OffsetsOf(partition)
	return at.Committed == 0 && s.output != nil && at.Output == s.output.ID
}

// addOrigins says where the chains begin that have been found empty.
func (s *scope) addOrigins(ctx context.Context, partitions []int32, ends []chainEnd) {
	var empty []int32
	for i, end := range ends {
		if end.err == nil && !end.exists {
			empty = append(empty, partitions[i])
		}
	}
	origins, err := s.origins(ctx, empty)
	if err != nil && !conclusive(err) && ctx.Err() == nil {
		s.inner.Report(err)
		err = unknownEnd{err: err} // The other partitions go on, and these are asked about again.
	}
	for i, partition := range partitions {
		var ok bool
		if ends[i].origin, ok = origins[partition]; !ok && ends[i].err == nil && !ends[i].exists {
			ends[i].err = err
		}
	}
}

// noteUnusedCommit speaks of an empty chain that begins at the log's start, though its group has a commit. That
// will soon be overwritten, so if it is another program's, the log is the only record of it.
func (ds *drafts) noteUnusedCommit(partition int32) {
	at, log := ds.inner.OffsetsOf(partition), ds.inner.Log()
	if at.Committed <= 0 || ds.notedCommit[partition] {
		return
	}
	ds.notedCommit[partition] = true
	switch {
	case ds.output != nil && at.Output == ds.output.ID:
		log.Warn("the group's commit is this output's, but the partition has no segment, so it begins at the log's start. "+
			"If all were deleted, "+nameUsedAgain, "partition", partition, "commit", at.Committed, "name", ds.chain(partition).nameAt(0))
	case at.Output == "":
		log.Warn("a partition with no segment begins at the log's start, and not at the group's commit; "+
			"to take over from another program, give --start committed (StartAtCommit)", "partition", partition, "commit", at.Committed)
	}
}
