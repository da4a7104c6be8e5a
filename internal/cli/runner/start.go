package runner

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/klease-io/klease/internal/cli/ingest"
	"github.com/klease-io/klease/internal/cli/topics"
	"github.com/klease-io/klease/internal/storage/layout"
	"github.com/klease-io/klease/segment"
)

// describe is for the first log line. The next may be long in coming, and so may the first file.
func (j Job) describe(names []string) []slog.Attr {
	reading := abridge(names)
	if j.PartitionList != "" {
		reading += ", partitions " + j.PartitionList
	}
	cut := j.Ingest.Segments
	size := strings.ReplaceAll(humanize.IBytes(uint64(cut.MaxBytes)), " ", "")
	due := fmt.Sprintf("%v after a partition's first record, or at %s rows or %s", cut.MaxAge, humanize.Comma(cut.MaxRows), size)
	if j.finite() {
		due += ", or at the end"
	}
	return []slog.Attr{slog.String("reading", reading), slog.String("first_file", due)}
}

func abridge(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more topics", strings.Join(names[:most], ", "), len(names)-most)
	}
	return cmp.Or(strings.Join(names, ", "), "no topic yet")
}

// noteUnusedStart names the topics for which --start will not do what it says. It leaves errors to the run itself.
func (j Job) noteUnusedStart(cluster *topics.Cluster, out ingest.Opened, names []string) {
	if j.Ingest.Start.Text == "" {
		return
	}
	ctx, cancel := context.WithTimeout(j.Ingest.Shutdown.Stopping, 5*time.Second)
	defer cancel()
	var begun, fresh []string
	for _, topic := range names {
		switch has, err := j.hasBegun(ctx, cluster, out, topic); {
		case err != nil:
			return
		case has:
			begun = append(begun, topic)
		default:
			fresh = append(fresh, topic)
		}
	}
	if len(begun) > 0 {
		anew := "folder"
		if out.Tables != nil {
			anew = "table"
		}
		j.Ingest.Log.Info("--start is ignored for partitions that have a segment, which go on from there; to begin elsewhere, write to a new "+anew, "topics", abridge(begun))
	}
	if !j.Ingest.Start.Committed || len(begun) > 0 || len(fresh) == 0 {
		return
	}
	group := j.Ingest.Settings.Group
	if commits, err := cluster.Committed(ctx, group); err == nil && !slices.ContainsFunc(fresh, func(topic string) bool { return len(commits[topic]) > 0 }) {
		j.Ingest.Log.Warn("the group has no commit to take over, so all that the log has is stored", "group", group, "topics", abridge(fresh))
	}
}

// hasBegun reports whether any of the job's partitions of a topic has a segment.
func (j Job) hasBegun(ctx context.Context, cluster *topics.Cluster, out ingest.Opened, topic string) (bool, error) {
	if out.Tables == nil {
		return j.Partitions == nil && hasSegment(ctx, out.Store, topic+"/") ||
			slices.ContainsFunc(j.Partitions, func(p int32) bool { return hasSegment(ctx, out.Store, layout.ChainPrefix(topic, p)) }), nil
	}
	src, partitions, err := cluster.Source(ctx, topic)
	if err != nil {
		return false, err
	}
	if j.Partitions != nil {
		partitions = j.Partitions
	}
	for _, partition := range partitions {
		if _, exists, err := out.Tables.Last(ctx, src, partition); exists || err != nil {
			return exists, err
		}
	}
	return false, nil
}

func hasSegment(ctx context.Context, store segment.Store, prefix string) bool {
	for name, err := range store.List(ctx, prefix, "") {
		if _, ok := layout.Parse(name); ok || err != nil {
			return ok
		}
	}
	return false
}
