package groups

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sort"
	"sync"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/output"
	"github.com/klease-io/klease/internal/storage/files"
	"github.com/klease-io/klease/internal/storage/layout"
)

// ErrTaken means that a group is another program's, whose offsets would move if klease used it.
var ErrTaken = errors.New("the group is another program's")

// A Guard keeps a command out of other programs' groups. It may be used from any goroutine.
type Guard struct {
	Store   files.Store // nil for tables, which go by the commits alone
	Formats []files.Format
	Topics  []string // that the command is to store, as far as is known

	// Borrowed is the group.id of the settings, unless -G was given. A settings file is often an application's.
	Borrowed string

	mu      sync.Mutex // is held across the check of Borrowed, so that many topics share one
	cleared bool
}

type namedKey struct{}

// Named marks the context of an assignment that gives its group by name, which counts as -G does.
func Named(ctx context.Context) context.Context { return context.WithValue(ctx, namedKey{}, true) }

// Admit is asked about each consumer, before it joins its group or commits to it.
func (g *Guard) Admit(ctx context.Context, a consumer.Applicant) error {
	if a.Key.Group == g.Borrowed && ctx.Value(namedKey{}) == nil {
		g.mu.Lock()
		var err error
		if !g.cleared {
			err = g.checkBorrowed(ctx, a)
			g.cleared = err == nil
		}
		if g.mu.Unlock(); err != nil {
			return err
		}
	}
	return g.checkStrangers(ctx, a)
}

// checkBorrowed fails if the group has members or commits that are no builder's, unless it is this output's all the same.
func (g *Guard) checkBorrowed(ctx context.Context, a consumer.Applicant) error {
	name := a.Key.Group
	described, err := kafka.DescribeGroup(ctx, a.Client, name)
	if err != nil {
		return fmt.Errorf("describing group %q: %w", name, err)
	}
	read, err := Read(ctx, a.Client, name)
	if err != nil {
		return err
	}
	group, evidence, topics := read[0], "", append([]string{a.Key.Topic}, g.Topics...)
	for _, m := range described.Members {
		if _, named := output.WriterOf(m.ClientID); !named {
			evidence, topics = fmt.Sprintf("a member with the client ID %q", m.ClientID), append(topics, m.Topics...)
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(group.Commits)) {
		if group.Names(topic, a.Output.ID) {
			return nil
		}
		if group.Names(topic, "") {
			evidence, topics = fmt.Sprintf("commits on topic %q", topic), append(topics, topic)
		}
	}
	if evidence == "" {
		return nil
	}
	if ours, err := g.isOurs(ctx, a, group, slices.Compact(slices.Sorted(slices.Values(topics)))); ours || err != nil {
		return err
	}
	return fmt.Errorf("%w: group.id in the settings is %q, which has %s that klease did not make; "+
		"name a group for klease with -G, or with \"group\" in a worker's assignment", ErrTaken, name, evidence)
}

// isOurs is for a group that names no output, as one that an earlier klease has used. Its commits must
// be ends of this output's segments, on a topic for which no other group is known. With no segments
// to go by, it is enough that a writer has begun on each of the topics.
func (g *Guard) isOurs(ctx context.Context, a consumer.Applicant, group Group, topics []string) (bool, error) {
	if g.Store == nil { // Every klease that writes tables names them in its commits.
		return false, nil
	}
	var others []Group
	fits, justBegun := false, true
	for _, topic := range topics {
		begun, err := g.has(ctx, topic)
		if begun && others == nil {
			others, err = Read(ctx, a.Client, "")
		}
		if err != nil {
			return false, err
		}
		if !begun || slices.ContainsFunc(others, func(other Group) bool { return other.Names(topic, a.Output.ID) }) {
			justBegun = false
			continue
		}
		stored := catalog.Catalog{Store: g.Store, Formats: g.Formats}
		if err := stored.Only.AddTopics(topic); err != nil {
			return false, err
		}
		listing, err := stored.List(ctx)
		if err != nil {
			return false, err
		}
		for _, chain := range listing.Folders[0].Chains {
			justBegun = false
			commit, _ := group.Commit(topic, chain.Partition)
			if commit < chain.Places[0].Start { // There is none, or its segment has been pruned.
				continue
			}
			if ok, err := isBoundary(ctx, &stored, chain, commit); !ok || err != nil {
				return false, err
			}
			fits = true
		}
	}
	return fits || justBegun, nil
}

// isBoundary reports whether one of a chain's segments starts or ends at an offset, or reading began there.
func isBoundary(ctx context.Context, stored *catalog.Catalog, chain *catalog.Chain, offset int64) (bool, error) {
	i := sort.Search(len(chain.Places), func(i int) bool { return chain.Places[i].Start > offset }) - 1
	if chain.Places[i].Start == offset {
		return true, nil
	}
	s, err := stored.Open(ctx, chain, i)
	if errors.Is(err, catalog.ErrPruned) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	return s.Info.End == offset || len(s.Info.Skipped) > 0 && s.Info.Skipped[0].End == offset, s.Close()
}

// checkStrangers keeps a new output from beginning beside a program that reads the same topic, such as
// a connector that has not stopped yet. Each would get some of the partitions.
func (g *Guard) checkStrangers(ctx context.Context, a consumer.Applicant) error {
	if len(a.Strangers) == 0 {
		return nil
	}
	if begun, err := g.hasBegun(ctx, a); begun || err != nil {
		return err
	}
	// One that has our own client ID is klease, and writes elsewhere only if it has committed.
	i := slices.IndexFunc(a.Strangers, func(m kafka.Member) bool { return m.ClientID != a.ClientID })
	if i < 0 {
		read, err := Read(ctx, a.Client, a.Key.Group)
		if err != nil || !read[0].Names(a.Key.Topic, "") {
			return err
		}
		i = 0
	}
	return fmt.Errorf("%w: group %q has a member with the client ID %q that reads topic %q, and would keep some partitions from %v; "+
		"stop that program, or name another group with -G", ErrTaken, a.Key.Group, a.Strangers[i].ClientID, a.Key.Topic, a.Output)
}

// hasBegun reports whether the output is no longer new to the topic. For tables it asks the group, so that it never depends on a catalog.
func (g *Guard) hasBegun(ctx context.Context, a consumer.Applicant) (bool, error) {
	if g.Store != nil {
		return g.has(ctx, a.Key.Topic)
	}
	read, err := Read(ctx, a.Client, a.Key.Group)
	return err == nil && read[0].Names(a.Key.Topic, a.Output.ID), err
}

// has reports whether a writer has ever begun on the topic in the store.
func (g *Guard) has(ctx context.Context, topic string) (bool, error) {
	f, err := g.Store.Open(ctx, layout.ManifestName(topic))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, f.Close()
}
