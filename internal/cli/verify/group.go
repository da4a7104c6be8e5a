package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/storage/layout"
)

// A group is a consumer group and its commits.
type group struct {
	name    string
	active  bool // it has members, so a segment may be open
	commits kadm.OffsetResponses
}

// readGroups returns the group that was named, or else all that we may see.
func (v *Verifier) readGroups(ctx context.Context) (groups []group, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 3*catalog.RequestTimeout)
	defer cancel()
	admin := kadm.NewClient(v.Kafka)
	listed, _ := admin.ListGroups(ctx) // What a broker that fails or refuses knows, we do without.
	names := listed.Groups()
	if v.Group != "" {
		names = []string{v.Group}
	}
	for some := range slices.Chunk(names, 100) {
		fetched := admin.FetchManyOffsets(ctx, some...)
		for _, name := range some {
			answer := fetched[name]
			if answer.Err != nil && v.Group != "" {
				return nil, fmt.Errorf("reading the commits of group %q: %w", name, answer.Err)
			}
			state := strings.ToLower(listed[name].State)
			groups = append(groups, group{name, state != "empty" && state != "dead", answer.Fetched})
		}
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, ctx.Err()
	}
	return groups, nil
}

// writersOf returns the groups that may be the folder's writer. Other groups read the topic too, and klease
// may copy it to another store, so these are the ones whose commits agree best with where the segments end.
func (v *Verifier) writersOf(f *folder, groups []group) (writers []group) {
	if v.Group != "" {
		return groups
	}
	best := 0
	for _, g := range groups {
		agree, disagree, ours := 0, 0, false
		for _, commit := range g.commits[f.topic.Topic] {
			// A member's commit has its ID for metadata, and that starts with the client's.
			ours = ours || strings.HasPrefix(commit.Metadata, "klease-")
		}
		for _, c := range f.chains {
			switch at := g.commit(c.Topic, c.Partition); {
			case at == c.end || (at > 0 && slices.ContainsFunc(c.Places, func(p layout.Place) bool { return p.Start == at })):
				agree++
			case at > c.start && !skips(c.skipped, at-1):
				disagree++
			}
		}
		switch {
		case !ours && (agree == 0 || disagree > 0):
		case agree > best:
			best, writers = agree, []group{g}
		case agree == best:
			writers = append(writers, g)
		}
	}
	return writers
}

// commit returns -1 if there is none.
func (g *group) commit(topic string, partition int32) int64 {
	if c, ok := g.commits.Lookup(topic, partition); ok && c.Err == nil {
		return c.At
	}
	return -1
}
