// Package groups says whose a consumer group is: which store it writes, and whether it is another program's.
package groups

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/output"
)

// A Group is a consumer group and its commits.
type Group struct {
	Name    string
	Active  bool // it has members, so a segment may be open
	Commits kadm.OffsetResponses
}

// Read returns the group that is named, or with "" all that we may see.
func Read(ctx context.Context, client *kgo.Client, only string) (groups []Group, _ error) {
	admin := kadm.NewClient(client)
	listed, _ := admin.ListGroups(ctx) // What a broker that fails or refuses knows, we do without.
	names := listed.Groups()
	if only != "" {
		names = []string{only}
	}
	for some := range slices.Chunk(names, 100) {
		fetched := admin.FetchManyOffsets(ctx, some...)
		for _, name := range some {
			answer := fetched[name]
			if answer.Err != nil && only != "" && !errors.Is(answer.Err, kerr.GroupIDNotFound) {
				return nil, fmt.Errorf("reading the commits of group %q: %w", name, answer.Err)
			}
			state := strings.ToLower(listed[name].State)
			groups = append(groups, Group{name, state != "empty" && state != "dead", answer.Fetched})
		}
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, ctx.Err()
	}
	return groups, nil
}

// Commit returns a partition's offset, or -1 if there is none, and the ID of the output that it names, if any.
func (g Group) Commit(topic string, partition int32) (offset int64, outputID string) {
	if c, ok := g.Commits.Lookup(topic, partition); ok && c.Err == nil && c.At >= 0 {
		return c.At, output.StampOf(c.Metadata).Output
	}
	return -1, ""
}

// Names reports whether one of the group's commits on a topic names that output, or with "" none.
func (g Group) Names(topic, outputID string) bool {
	for partition := range g.Commits[topic] {
		if offset, named := g.Commit(topic, partition); offset >= 0 && named == outputID {
			return true
		}
	}
	return false
}
