package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/klease-io/klease/internal/cli/topics"
	"github.com/klease-io/klease/internal/storage/layout"
	"github.com/klease-io/klease/segment"
)

// announce is the first line of progress. The next may be long in coming, and so may the first file.
func (f *runFlags) announce(a *app, names []string) {
	reading := abridge(names)
	if f.partitions.text != "" {
		reading += ", partitions " + f.partitions.text
	}
	due := fmt.Sprintf("%v after a partition's first record, or at %s rows or %s", f.segments.MaxAge, humanize.Comma(f.segments.MaxRows), (*size)(&f.segments.MaxBytes))
	if f.finite() {
		due += ", or at the end"
	}
	a.log.Info("progress", "reading", reading, "out", f.out, "first_file", due)
}

func abridge(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more topics", strings.Join(names[:most], ", "), len(names)-most)
	}
	return cmp.Or(strings.Join(names, ", "), "no topic yet")
}

// warnOfIgnoredStart names the topics for which --start will not decide everything. It leaves errors to the run itself.
func (f *runFlags) warnOfIgnoredStart(a *app, storer *topics.Storer, store segment.Store, names []string) {
	ctx, cancel := context.WithTimeout(a.stopping, 5*time.Second)
	defer cancel()
	var commits map[string][]int32
	if group := storer.Plan.Key.Group; group != "" {
		commits, _ = storer.Cluster.Committed(ctx, group)
	}
	chosen := f.partitions.ids
	begun := slices.DeleteFunc(slices.Clone(names), func(topic string) bool {
		committed := slices.ContainsFunc(commits[topic], func(p int32) bool { return chosen == nil || slices.Contains(chosen, p) })
		stored := chosen == nil && hasSegment(ctx, store, topic+"/") ||
			slices.ContainsFunc(chosen, func(p int32) bool { return hasSegment(ctx, store, layout.ChainPrefix(topic, p)) })
		return !committed && !stored
	})
	if len(begun) > 0 {
		a.log.Warn("--start is ignored for partitions that have a segment or a commit, which go on from there; to begin elsewhere, write to a new folder, with a new group",
			"start", f.start.text, "topics", abridge(begun))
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
