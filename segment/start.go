package segment

import (
	"context"

	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/seam"
	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

// An origin is where an empty chain begins: an offset, pool.LogStart, or atLatest.
type origin = int64

// atLatest is where a plain lease begins under lease.Latest with no commit. The consumer commits
// that offset before it reads, so that a restart skips nothing.
const atLatest origin = kafka.NoOffset

// An originRule says where an assignment's empty chains begin. It may be used from any goroutine.
type originRule struct {
	lease         *lease.Lease
	from          map[int32]int64
	startAtCommit bool
	outputID      string // empty if no assignment has had a group
}

// origins is the one rule for where an empty chain begins. Nothing that an earlier task has left behind
// counts, be it a commit, the journal or an idle consumer's mark, unless the user has asked for the commit.
// A partition that is missing from the answer cannot be asked about just now, and the error says why.
func (s originRule) origins(ctx context.Context, partitions []int32) (origins map[int32]origin, err error) {
	start := s.lease.Start()
	origins = map[int32]origin{}
	var open, dated []int32
	for _, partition := range partitions {
		if from, ranged := s.from[partition]; ranged {
			origins[partition] = from
		} else {
			open = append(open, partition)
		}
	}
	heedsCommit := s.startAtCommit || start.IsLatest()
	var commits map[int32]int64
	if len(open) > 0 && (heedsCommit || start.IsAgo()) {
		if commits, err = s.lease.Commits(ctx, open); err != nil {
			return origins, err
		}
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
	found, err := s.lease.OffsetsAt(ctx, dated, start)
	for partition, offset := range found {
		if commit, ok := commits[partition]; ok && start.IsAgo() { // Such a time is later at each restart, which must not pass over what came between.
			offset = min(offset, commit)
		}
		origins[partition] = offset
	}
	return origins, err
}

// cameLater reports whether a partition, or its topic, appeared while this output was being written. Such a
// one is read from its beginning whatever the Start, and has 0 committed at once to tell a restart so.
func (s originRule) cameLater(partition int32) bool {
	at := s.lease.State(partition)
	return at.Committed == 0 && s.outputID != "" && at.OutputID == s.outputID
}

// addOrigins says where the chains begin that have been found empty.
func (s originRule) addOrigins(ctx context.Context, partitions []int32, ends []chainEnd) {
	var empty []int32
	for i, end := range ends {
		if end.err == nil && !end.exists {
			empty = append(empty, partitions[i])
		}
	}
	origins, err := s.origins(ctx, empty)
	if err != nil && !conclusive(err) && ctx.Err() == nil {
		s.lease.Report(err)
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
// It reports whether there is such a commit.
func (s originRule) noteUnusedCommit(partition int32, firstName string) bool {
	at, log := s.lease.State(partition), seam.LogOf(s.lease)
	const ours = "the group's commit is this output's, but the partition has no segment, so it begins at the log's start"
	switch isOurs := s.outputID != "" && at.OutputID == s.outputID; {
	case at.Committed <= 0:
	case isOurs && firstName != "":
		log.Warn(ours+". If all were deleted, "+files.NameUsedAgain, "partition", partition, "commit", at.Committed, "name", firstName)
	case isOurs:
		log.Warn(ours, "partition", partition, "commit", at.Committed)
	case at.OutputID == "":
		log.Warn("a partition with no segment begins at the log's start, and not at the group's commit; "+
			"to take over from another program, give --start committed (StartAtCommit)", "partition", partition, "commit", at.Committed)
	}
	return at.Committed > 0
}
