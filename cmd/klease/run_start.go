package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/klease-io/klease/internal/cli/topics"
	"github.com/klease-io/klease/internal/storage/layout"
	"github.com/klease-io/klease/segment"
)

// describe is for the first log line. The next may be long in coming, and so may the first file.
func (f *runFlags) describe(names []string) []slog.Attr {
	reading := abridge(names)
	if f.partitions.text != "" {
		reading += ", partitions " + f.partitions.text
	}
	due := fmt.Sprintf("%v after a partition's first record, or at %s rows or %s", f.segments.MaxAge, humanize.Comma(f.segments.MaxRows), (*size)(&f.segments.MaxBytes))
	if f.finite() {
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
func (f *runFlags) noteUnusedStart(a *app, storer *topics.Storer, store segment.Store, names []string) {
	if f.start.text == "" {
		return
	}
	ctx, cancel := context.WithTimeout(a.stopping, 5*time.Second)
	defer cancel()
	chosen := f.partitions.ids
	var begun, fresh []string
	for _, topic := range names {
		if chosen == nil && hasSegment(ctx, store, topic+"/") || slices.ContainsFunc(chosen, func(p int32) bool { return hasSegment(ctx, store, layout.ChainPrefix(topic, p)) }) {
			begun = append(begun, topic)
		} else {
			fresh = append(fresh, topic)
		}
	}
	if len(begun) > 0 {
		a.log.Info("--start is ignored for partitions that have a segment, which go on from there; to begin elsewhere, write to a new folder", "topics", abridge(begun))
	}
	if !f.start.committed || len(begun) > 0 || len(fresh) == 0 {
		return
	}
	group := storer.Plan.Key.Group
	if commits, err := storer.Cluster.Committed(ctx, group); err == nil && !slices.ContainsFunc(fresh, func(topic string) bool { return len(commits[topic]) > 0 }) {
		a.log.Warn("the group has no commit to take over, so all that the log has is stored", "group", group, "topics", abridge(fresh))
	}
}

func hasSegment(ctx context.Context, store segment.Store, prefix string) bool {
	for name, err := range store.List(ctx, prefix, "") {
		if _, ok := layout.Parse(name); ok || err != nil {
			return ok
		}
	}
	return false
}
