package pool

import (
	"iter"
	"slices"

	"github.com/klease-io/klease/internal/consumer"
)

// A registry has the pool's entries by key. No two entries of a key share a partition, so a key has
// one entry whose group chooses, or any number with chosen partitions.
type registry struct {
	byKey   map[consumer.Key]*siblings
	spelled map[Key]*entry // one entry of each key, under the key as a caller last wrote it, so that reuse need not parse the bootstrap list
	count   int
}

type siblings struct {
	entries  []*entry
	spelling Key // its key in spelled
}

func newRegistry() registry {
	return registry{byKey: map[consumer.Key]*siblings{}, spelled: map[Key]*entry{}}
}

func (r *registry) add(e *entry) {
	s := r.byKey[e.key]
	if s == nil {
		s = &siblings{}
		r.byKey[e.key] = s
	}
	s.entries, e.siblings = append(s.entries, e), s
	r.count++
}

func (r *registry) remove(e *entry) {
	s := e.siblings
	if r.spelled[s.spelling] == e {
		delete(r.spelled, s.spelling)
	}
	if s.entries = slices.DeleteFunc(s.entries, func(other *entry) bool { return other == e }); len(s.entries) == 0 {
		delete(r.byKey, e.key)
	}
	r.count--
}

// spell lets find know e's key by this spelling, in place of any other.
func (r *registry) spell(e *entry, spelling Key) {
	delete(r.spelled, e.siblings.spelling)
	e.siblings.spelling, r.spelled[spelling] = spelling, e
}

// find returns the entry with just these partitions, if the key was last spelled this way.
func (r *registry) find(spelling Key, choice *consumer.Choice) *entry {
	e := r.spelled[spelling]
	if e == nil || e.choice == choice {
		return e
	}
	for _, e := range e.siblings.entries {
		if e.choice.Equal(choice) {
			return e
		}
	}
	return nil
}

// overlapping returns the key's entries that may have one of the partitions.
func (r *registry) overlapping(key consumer.Key, choice *consumer.Choice) (entries []*entry) {
	if s := r.byKey[key]; s != nil {
		for _, e := range s.entries {
			if e.choice.Overlaps(choice) {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

func (r *registry) all() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for _, s := range r.byKey {
			for _, e := range s.entries {
				if !yield(e) {
					return
				}
			}
		}
	}
}
