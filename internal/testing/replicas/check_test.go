package replicas

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
)

// A goal is the offset that a reader is to reach in one partition.
type goal struct {
	*reader
	partition, offset int
}

// goalsOf returns goals that are so many records beyond what has been produced.
func goalsOf(readers []*reader, beyond int) (goals []goal) {
	for _, r := range readers {
		for p := range r.topic.layout {
			goals = append(goals, goal{r, p, len(r.topic.log(p)) + beyond})
		}
	}
	return goals
}

// readOn returns when every reader has read and committed, in every partition, a record that was made after the call.
func readOn(t *testing.T, readers []*reader) {
	t.Helper()
	goals := goalsOf(readers, 1)
	awaitRead(t, goals)
	awaitCommits(t, goals, func(commit, goal int) bool { return commit >= goal })
}

// haveTheirLogs checks that every reader comes to have exactly its topic's log, and commits its end. Nothing may be producing.
func haveTheirLogs(t *testing.T, readers []*reader) {
	t.Helper()
	goals := goalsOf(readers, 0)
	awaitRead(t, goals)
	for _, g := range goals {
		if got, want := g.copyOf(g.partition), g.topic.log(g.partition); !slices.Equal(got, want) {
			t.Fatalf("%s: the %d records that were read of partition %d are not the %d of its log", g.reader, len(got), g.partition, len(want))
		}
	}
	awaitCommits(t, goals, func(commit, goal int) bool { return commit == goal })
}

func awaitRead(t *testing.T, goals []goal) {
	t.Helper()
	for _, g := range goals {
		await(t, func(context.Context) error {
			if read := len(g.copyOf(g.partition)); read < g.offset {
				return fmt.Errorf("%s: partition %d is read up to %d, want %d", g.reader, g.partition, read, g.offset)
			}
			return nil
		})
	}
}

// awaitCommits asks the coordinators, and not the leases.
func awaitCommits(t *testing.T, goals []goal, reached func(commit, goal int) bool) {
	t.Helper()
	seen := map[string]kadm.OffsetResponses{}
	for _, g := range goals {
		await(t, func(ctx context.Context) (err error) {
			commit, ok := seen[g.p.group].Lookup(g.topic.name, int32(g.partition))
			if ok && reached(int(commit.At), g.offset) {
				return nil
			}
			if seen[g.p.group], err = g.p.c.commits(ctx, g.p.group); err != nil {
				return err
			}
			return fmt.Errorf("%s: partition %d is committed up to %d, want %d", g.reader, g.partition, commit.At, g.offset)
		})
	}
}
