package typed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/typed/internal/frame"
	"github.com/klease-io/klease/segment/typed/internal/omit"
	"github.com/klease-io/klease/segment/typed/internal/schema"
	"github.com/klease-io/klease/segment/typed/internal/table"
)

// maxKeyColumns is what a file has room for beside table.MaxColumns and Kafka's own.
const maxKeyColumns = 80

// schemas are those of one segment's values, or of its keys.
type schemas struct {
	part      frame.Part
	omissions []omission // of the topic
	omit      omit.Paths // all of theirs

	// One of these says which schema each record has.
	matcher   *matcher
	envelopes *envelopes

	used []match // the first match of each decoder
	seen map[*schema.Decoder]bool
	last *schema.Decoder
}

// fileOf returns a topic's schema file, or nil.
func (f *Format) fileOf(topic string) *Schema { return cmp.Or(f.cfg.TopicSchemas[topic], f.cfg.Schema) }

// schemasOf returns nil for keys that are not to be decoded.
func (f *Format) schemasOf(ctx context.Context, part frame.Part, topic string) (*schemas, error) {
	s := &schemas{part: part, seen: map[*schema.Decoder]bool{nil: true}}
	for _, o := range f.omissions {
		if o.isFor(topic) {
			s.omissions, s.omit = append(s.omissions, o), append(s.omit, o.paths(part)...)
		}
	}
	switch file := f.fileOf(topic); {
	case part == frame.Key && !f.cfg.DecodeKeys:
		return nil, nil
	case part == frame.Key && f.registry != nil:
		s.matcher = newMatcher(ctx, part, topic, nil, f.registry)
	case f.cfg.ConnectJSON:
		s.envelopes = &envelopes{bySchema: map[string]match{}}
	case file != nil:
		s.matcher = newMatcher(ctx, part, topic, file.decoder, f.registry)
	case f.registry != nil:
		s.matcher = newMatcher(ctx, part, topic, nil, f.registry)
	default:
		return nil, fmt.Errorf("there is no schema for topic %q, and no registry", topic)
	}
	return s, nil
}

// match returns a record's match, which is good until the next one.
func (s *schemas) match(r *kgo.Record) *match {
	if s.envelopes != nil {
		return s.envelopes.match(s.part.Of(r))
	}
	return s.matcher.match(r)
}

// explain returns the best reason why a record could not be decoded, given the decoder's.
func (s *schemas) explain(r *kgo.Record, m *match, err error) error {
	if s.envelopes != nil {
		return err
	}
	return s.matcher.explain(r, m, err)
}

// learn goes over as many of the records as it takes to know which schemas they use, and how they are framed.
func learn(records iter.Seq2[*kgo.Record, error], all ...*schemas) error {
	all = slices.DeleteFunc(all, func(s *schemas) bool { return s == nil })
	if err := noteAll(records, all); err != nil {
		return err
	}
	var again []*schemas
	for _, s := range all {
		if s.matcher == nil {
			continue
		}
		if s.matcher.settle(); len(s.matcher.counts) > 0 { // The records before the one that showed how a producer counts may have been taken for other messages.
			s.used, s.seen, s.last, again = nil, map[*schema.Decoder]bool{nil: true}, nil, append(again, s)
		}
	}
	if len(again) == 0 {
		return nil
	}
	err := noteAll(records, again)
	for _, s := range again {
		s.matcher.settle()
	}
	return err
}

func noteAll(records iter.Seq2[*kgo.Record, error], all []*schemas) error {
	for r, err := range records {
		learnt := true
		for _, s := range all {
			if err == nil {
				err = s.note(r)
			}
			learnt = learnt && s.matcher != nil && s.matcher.learnt()
		}
		if err != nil || learnt {
			return err
		}
	}
	return nil
}

func (s *schemas) note(r *kgo.Record) error {
	if s.part.Of(r) == nil {
		return nil
	}
	m := s.match(r)
	if s.matcher != nil && s.matcher.failure != nil {
		return s.unanswered(m.id, s.matcher.failure)
	}
	if m.decoder != s.last && !s.seen[m.decoder] {
		s.seen[m.decoder], s.used = true, append(s.used, match{decoder: m.decoder, id: m.id, number: m.number})
	}
	s.last = m.decoder
	return nil
}

// unanswered takes a long ID out of a registry's failure. It may be no ID, but the first bytes of an omitted field.
func (s *schemas) unanswered(id frame.ID, err error) error {
	const likelyID = len("999999")
	if text := id.String(); len(s.omit) > 0 && len(text) > likelyID && errors.Is(err, segment.ErrUnavailable) {
		return fmt.Errorf("%w: %s", segment.ErrUnavailable, strings.ReplaceAll(err.Error(), text, "ID"))
	}
	return err
}

// decoders returns those that were learnt, oldest first, so that a column's place and name do not
// depend on which version a file happens to start with.
func (s *schemas) decoders() (all []*schema.Decoder) {
	if len(s.used) == 0 && s.matcher != nil && s.matcher.file != nil {
		return []*schema.Decoder{s.matcher.file}
	}
	byID := func(a, b match) int { return cmp.Or(cmp.Compare(a.number, b.number), frame.Compare(a.id, b.id)) }
	for _, m := range slices.SortedStableFunc(slices.Values(s.used), byID) {
		all = append(all, m.decoder)
	}
	return all
}

// shape returns the columns that hold all the schemas.
func (s *schemas) shape() (shape table.Shape) {
	limit := table.MaxColumns
	if s.part == frame.Key {
		limit = maxKeyColumns
	}
	for _, d := range s.decoders() {
		shape = shape.Union(d.Shape().Without(s.omit), limit)
	}
	return shape
}
