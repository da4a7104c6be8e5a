package segment

import (
	"context"

	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/pool"
)

// An origin is where an empty chain begins: an offset, pool.LogStart, or atCommit.
type origin = int64

// atCommit is the group's commit, and with none, the consumer's Start. It is where a plain lease begins.
const atCommit origin = kafka.NoOffset

// origins is the one rule for where an empty chain begins. Nothing that an earlier task has left behind
// counts, be it a commit, the journal or an idle consumer's mark, unless the user has asked for the commit.
// A partition that is missing from the answer cannot be asked about just now, and the error says why.
func (s *scope) origins(ctx context.Context, partitions []int32) (origins map[int32]origin, err error) {
	start := s.inner.Start()
	origins = map[int32]origin{}
	var dated []int32
	for _, partition := range partitions {
		switch from, ranged := s.job.From[partition]; {
		case ranged:
			origins[partition] = from
		case s.startAtCommit || start.IsLatest(): // The latest offset is committed at once, so that a restart skips nothing.
			origins[partition] = atCommit
		case start.IsTime():
			dated = append(dated, partition)
		default:
			origins[partition] = pool.LogStart
		}
	}
	if len(dated) == 0 {
		return origins, nil
	}
	var commits map[int32]int64
	if start.IsRelative() { // Such a time is later at each restart, which must not pass over what came between.
		if commits, err = s.inner.Commits(ctx, dated); err != nil {
			return origins, err
		}
	}
	found, err := s.inner.StartOffsets(ctx, dated)
	for partition, offset := range found {
		if commit, ok := commits[partition]; ok && commit != kafka.NoOffset {
			offset = min(offset, commit)
		}
		origins[partition] = offset
	}
	return origins, err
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

// noteUnusedCommit speaks, once for an assignment, of an empty chain that begins before the group's commit.
func (ds *drafts) noteUnusedCommit(partition int32) {
	at := ds.inner.OffsetsOf(partition)
	if ds.notedCommit || at.Committed <= 0 {
		return
	}
	ds.notedCommit = true
	if ds.output != nil && at.Output == ds.output.ID {
		ds.inner.Log().Warn("the group's commit is this output's, but the partition has no segment, so it begins at the log's start. "+
			"If all were deleted, "+nameUsedAgain, "partition", partition, "commit", at.Committed, "name", ds.chain(partition).nameAt(0))
		return
	}
	ds.inner.Log().Info("a partition with no segment begins at the log's start, and not at the group's commit; "+
		"to take over from another program, give --start committed (StartAtCommit)", "partition", partition, "commit", at.Committed)
}
