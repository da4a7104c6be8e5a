package output

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/klease-io/klease/internal/kafka"
)

// ErrShared means that members of one group store a topic in two outputs, so that each would get a part of it.
var ErrShared = errors.New("two outputs cannot share a group")

// A Census sorts the other members of a group that read a topic by what they write to.
type Census struct {
	Rivals    []Writer       // to other outputs, the one that came first in front
	Strangers []kafka.Member // that name no output

	// Unsure means that the group is rebalancing, and does not show the topics of a member that may write elsewhere.
	Unsure bool

	since int64 // of the first to write to our output
}

// Count takes a Census for one writer. stamps gives those of the group's commits on the topic, and is called only if need be.
//
// A member's client ID is fixed when it first joins, so it is out of date if its consumer has gone on
// to another output, or if it took a static member's place. The member's own commits have the last word.
func Count(group kafka.Group, topic string, ours Writer, stamps func() ([]Stamp, error)) (Census, error) {
	census := Census{since: ours.Since}
	stamps = sync.OnceValues(stamps)
	for _, m := range group.Members {
		w, named := WriterOf(m.ClientID)
		if !slices.Contains(m.Topics, topic) {
			census.Unsure = census.Unsure || len(m.Topics) == 0 && !group.Stable && !w.Same(ours.Output)
			continue
		}
		committed, err := stamps()
		if err != nil {
			return Census{}, err
		}
		by := Digest(m.ID)
		if i := slices.IndexFunc(committed, func(s Stamp) bool { return s.By == by && s.Output != "" && s.Output != w.ID }); i >= 0 {
			w.Output, named = Output{ID: committed[i].Output}, true
		}
		switch {
		case named && w.Same(ours.Output):
			census.since = min(census.since, w.Since)
		case named:
			census.Rivals = append(census.Rivals, w)
		default:
			census.Strangers = append(census.Strangers, m)
		}
	}
	slices.SortFunc(census.Rivals, byArrival)
	return census, nil
}

func byArrival(a, b Writer) int {
	return cmp.Or(cmp.Compare(a.Since, b.Since), cmp.Compare(a.ID, b.ID), cmp.Compare(a.shortPath(), b.shortPath()))
}

// CameLater reports whether a rival was there before any writer to our output. Both sides agree on that, whatever
// their clocks, unless a consumer has changed its output since it joined. Then both may leave.
func (c Census) CameLater(ours Output) bool {
	return len(c.Rivals) > 0 && byArrival(c.Rivals[0], Writer{ours, c.since}) < 0
}

// Conflict returns an ErrShared that names both outputs, or nil if there is no rival.
func (c Census) Conflict(group, topic string, ours Output) error {
	if len(c.Rivals) == 0 {
		return nil
	}
	return fmt.Errorf("%w: a member of group %q stores topic %q in %v, so %v would get only some of its partitions; "+
		"give this output a group of its own (-G), or stop the other and wait for its session to time out", ErrShared, group, topic, c.Rivals[0].Output, ours)
}
