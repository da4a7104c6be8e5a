package typed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/segment/typed/internal/frame"
	"github.com/klease-io/klease/segment/typed/internal/registry"
	"github.com/klease-io/klease/segment/typed/internal/schema"
	"github.com/klease-io/klease/segment/typed/internal/table"
)

// schemas says which schema each record of one segment has.
type schemas struct {
	file   *schema.Decoder  // may be nil
	survey *registry.Survey // may be nil

	// find asks the registry while the columns are being learnt, and afterwards repeats its answers.
	find func(frame.ID) (*registry.Entry, error)

	// Neighbours mostly share a schema, and a Protobuf message.
	label    frame.Label
	labelled match // of the records with that label

	other   match
	indexes []int
}

// A match is a record's schema, and the bytes that it is to decode.
type match struct {
	decoder *schema.Decoder // nil if there is none
	payload []byte
	id      frame.ID
	number  int32 // for kafka_schema_id, or -1

	// err is why there is no decoder. Beside one, it is the better reason should that fail.
	err error
}

func (f *Format) schemasOf(topic string) (*schemas, error) {
	s := new(schemas)
	if file := cmp.Or(f.cfg.TopicSchemas[topic], f.cfg.Schema); file != nil {
		s.file = file.decoder
	}
	if f.registry != nil {
		s.survey = f.registry.Survey()
	}
	if s.file == nil && s.survey == nil {
		return nil, fmt.Errorf("there is no schema for topic %q, and no registry", topic)
	}
	return s, nil
}

// match returns a record's match, which is good until the next one.
func (s *schemas) match(r *kgo.Record) *match {
	if s.survey == nil {
		s.other = match{decoder: s.file, payload: r.Value, number: -1}
		return &s.other
	}
	if payload, ok := s.label.Cut(r); ok {
		s.labelled.payload = payload
		return &s.labelled
	}
	m, registered := s.lookUp(r)
	if s.other = m; registered {
		s.labelled = m
		s.label.Set(r, m.payload)
	}
	return &s.other
}

// lookUp also reports whether the match has a decoder from the registry.
func (s *schemas) lookUp(r *kgo.Record) (_ match, registered bool) {
	bare := match{decoder: s.file, payload: r.Value, number: -1}
	f, err := frame.Of(r)
	if err != nil {
		if s.file == nil || f.InHeader {
			return match{number: -1, err: err}, false
		}
		return bare, false
	}
	m := match{id: f.ID, number: f.ID.Number}
	if f.ID.IsGUID() {
		m.number = -1
	}
	entry, err := s.find(f.ID)
	if m.err = err; err != nil {
		// Bare Avro, unlike JSON and Protobuf, can start as an ID does.
		if u, _ := errors.AsType[registry.Unusable](err); u.Unknown && !f.InHeader && s.file != nil && s.file.Encoding == schema.Avro {
			bare.err = err
			return bare, false
		}
		return m, false
	}
	m.number = entry.Number
	if m.decoder, m.payload = entry.Only, f.Payload(); m.decoder == nil {
		m.decoder, m.payload, m.err = s.message(entry, &f)
	}
	return m, m.err == nil
}

func (s *schemas) message(entry *registry.Entry, f *frame.Frame) (decoder *schema.Decoder, payload []byte, err error) {
	if s.indexes, payload, err = f.Message(s.indexes[:0]); err != nil {
		return nil, nil, err
	}
	if decoder, err = entry.Message(s.indexes); err != nil {
		return nil, nil, fmt.Errorf("schema %s cannot be used: %w", f.ID, err)
	}
	return decoder, payload, nil
}

// learn goes over the records, and returns the columns for them and the decoders that those can hold.
func (s *schemas) learn(ctx context.Context, records iter.Seq2[*kgo.Record, error]) (shape table.Shape, held []*schema.Decoder, err error) {
	var used []match
	if s.survey != nil {
		if used, err = s.used(ctx, records); err != nil {
			return shape, nil, err
		}
	}
	if len(used) == 0 && s.file != nil {
		used = []match{{decoder: s.file}}
	}
	// Oldest first, so that a column's place and name do not depend on which version a file happens to start with.
	slices.SortStableFunc(used, func(a, b match) int { return cmp.Or(cmp.Compare(a.number, b.number), frame.Compare(a.id, b.id)) })
	for _, m := range used {
		if wider, err := shape.Union(m.decoder.Shape); err == nil {
			shape, held = wider, append(held, m.decoder)
		}
	}
	return shape, held, nil
}

// used returns the first match of each decoder.
func (s *schemas) used(ctx context.Context, records iter.Seq2[*kgo.Record, error]) (used []match, _ error) {
	var failure error
	s.find = func(id frame.ID) (*registry.Entry, error) {
		e, err := s.survey.Find(ctx, id)
		if _, final := errors.AsType[registry.Unusable](err); !final {
			failure = err
		}
		return e, err
	}
	seen := map[*schema.Decoder]bool{nil: true}
	var last *schema.Decoder
	for r, err := range records {
		if err != nil {
			return nil, err
		}
		if r.Value == nil {
			continue
		}
		m := s.match(r)
		if failure != nil {
			return nil, failure
		}
		if m.decoder != last && !seen[m.decoder] {
			seen[m.decoder], used = true, append(used, match{decoder: m.decoder, id: m.id, number: m.number})
		}
		last = m.decoder
	}
	s.find = s.survey.Found
	return used, nil
}
