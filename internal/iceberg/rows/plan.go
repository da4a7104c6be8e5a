package rows

import (
	"errors"
	"fmt"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/storage/columns"
	"github.com/klease-io/klease/internal/storage/decoding"
)

// A plan is how a segment is written to a table.
type plan struct {
	decoding.Plan
	kafka   []columns.Field
	errorID int // of kafka_error

	// The table that it is for.
	schema *ice.Schema
	memory string
}

// maxPasses is far more than it takes. A second pass over the schemas is for what a later one has taught about an earlier one's names.
const maxPasses = 16

var errUnsettled = errors.New("the aliases of the segment's schemas contradict each other, so its fields have no steady columns; make a new table with klease copy, from a schema file")

// Fit returns what the table must become before the records can be written to it. next.Properties has only those that change.
// The schema keeps its ID, so the caller gives it a new one if it differs.
func (s *Segment) Fit(t Table) (next Table, changed bool, err error) {
	if err := s.encoder.Check(t); err != nil {
		return t, false, err
	}
	d, err := newDraft(t, s.encoder.cfg.ConflictColumns, s.met)
	if err != nil {
		return t, false, err
	}
	p, err := s.settle(d)
	if err != nil {
		return t, false, err
	}
	next = Table{Schema: ice.NewSchema(t.Schema.ID, d.root.fields()...), LastID: d.lastID}
	if s.decoded != nil {
		if p.memory, err = d.memory.text(d.root); err != nil {
			return t, false, err
		}
		if p.memory != t.Properties[memoryProperty] {
			next.Properties = map[string]string{memoryProperty: p.memory}
		}
	}
	if changed = next.Properties != nil || !next.Schema.Equals(t.Schema); !changed {
		p.schema, p.memory, s.plan = t.Schema, t.Properties[memoryProperty], p
	}
	return next, changed, nil
}

// planFor is cheap for the table that Fit was last given.
func (s *Segment) planFor(t Table) (*plan, error) {
	if s.plan != nil && s.plan.schema == t.Schema && s.plan.memory == t.Properties[memoryProperty] {
		return s.plan, nil
	}
	_, changed, err := s.Fit(t)
	if err == nil && changed {
		err = errors.New("the table's schema has not been changed to fit the records")
	}
	return s.plan, err
}

// settle changes the draft until a pass over the schemas leaves it as it is.
func (s *Segment) settle(d *draft) (*plan, error) {
	kafka, err := d.fitKafka(s.layout())
	if err != nil {
		return nil, err
	}
	p := &plan{kafka: kafka, errorID: d.root.child("kafka_error").ID}
	if s.decoded == nil {
		return p, nil
	}
	p.Target = func(v decoding.Version) decoding.Target {
		target, _ := d.fit(v) // It has been through this version with no error and no change.
		return target
	}
	for range maxPasses {
		d.beginPass()
		for v := range s.decoded.Versions() {
			lastID := d.lastID
			if _, err := d.fit(v); err != nil {
				return nil, err
			}
			if d.lastID > lastID && d.root.leaves() > columns.MaxLeaves {
				return nil, fmt.Errorf("the table would have %d columns, over the limit of %d; drop some, or leave fields out with --omit", d.root.leaves(), columns.MaxLeaves)
			}
		}
		if d.changed {
			d.separatePaths()
			continue
		}
		if p.Fields, err = d.fileFields(); err != nil || len(d.unsought) == 0 {
			return p, err
		}
		found, err := s.decoded.Conflicts(&p.Plan)
		if err != nil {
			return nil, err
		}
		for _, c := range d.unsought {
			s.met[c] = found[c]
		}
	}
	return nil, errUnsettled
}
