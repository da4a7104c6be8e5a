package meta

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
)

// New returns the first version of a table, for a catalog that writes the metadata itself.
func New(location string, d Definition) (*Metadata, error) {
	schema, err := json.Marshal(d.Schema)
	if err != nil {
		return nil, err
	}
	spec, err := json.Marshal(d.Spec)
	if err != nil {
		return nil, err
	}
	m := &Metadata{
		FormatVersion: FormatVersion, UUID: uuid.NewString(), Location: location, LastUpdated: time.Now().UnixMilli(), Properties: d.Properties,
		LastColumnID: d.Schema.HighestFieldID(), SchemaID: d.Schema.ID, Schemas: []json.RawMessage{schema},
		SpecID: d.Spec.ID(), Specs: []json.RawMessage{spec}, LastPartitionID: d.Spec.LastAssignedFieldID(),
		SortOrders: json.RawMessage(`[{"order-id":0,"fields":[]}]`),
		Snapshots:  []*Snapshot{}, SnapshotLog: []SnapshotMove{}, MetadataLog: []Earlier{},
	}
	return m, m.Resolve()
}

// Apply returns the version that follows t, as a REST catalog would make it.
func (t *Table) Apply(c Change) (*Metadata, error) {
	m, s := *t.Metadata, c.Snapshot
	if c.Schema != nil {
		schema, err := json.Marshal(c.Schema)
		if err != nil {
			return nil, err
		}
		m.Schemas, m.Schema, m.SchemaID = append(slices.Clip(m.Schemas), schema), c.Schema, c.Schema.ID
		m.LastColumnID, m.nextSchemaID = max(m.LastColumnID, c.LastColumnID), c.Schema.ID+1
	}
	m.Properties, m.Refs = map[string]string{}, map[string]Ref{}
	maps.Copy(m.Properties, t.Properties)
	maps.Copy(m.Properties, c.Properties)
	maps.Copy(m.Refs, t.Refs)

	m.Refs[Main], m.CurrentID, m.LastSequence, m.LastUpdated = t.MainAt(s.ID), &s.ID, s.Sequence, s.Time
	m.Snapshots = append(slices.Clip(m.Snapshots), s)
	m.SnapshotLog = append(slices.Clip(m.SnapshotLog), SnapshotMove{s.Time, s.ID})
	m.MetadataLog = append(slices.Clip(m.MetadataLog), Earlier{t.LastUpdated, t.File})
	m.MetadataLog = m.MetadataLog[max(0, len(m.MetadataLog)-m.EarlierKept()):]
	m.expire(c.Expire)
	return &m, nil
}

// EarlierKept returns how many metadata files are kept beside the current one.
func (m *Metadata) EarlierKept() int {
	return int(min(max(1, m.Number("write.metadata.previous-versions-max", 100)), 1<<30))
}

func (m *Metadata) expire(ids []int64) {
	if len(ids) == 0 {
		return
	}
	gone := make(map[int64]bool, len(ids))
	for _, id := range ids {
		gone[id] = true
	}
	m.Snapshots = slices.DeleteFunc(m.Snapshots, func(s *Snapshot) bool { return gone[s.ID] })

	// A log with a hole would send a query for a past time to the wrong snapshot, so it starts after the last that is gone.
	for i, move := range slices.Backward(m.SnapshotLog) {
		if gone[move.Snapshot] {
			m.SnapshotLog = m.SnapshotLog[i+1:]
			break
		}
	}
	isGone := func(file json.RawMessage) bool { return gone[idsOf(file).Snapshot] }
	m.Statistics = slices.DeleteFunc(slices.Clone(m.Statistics), isGone)
	m.PartitionStatistics = slices.DeleteFunc(slices.Clone(m.PartitionStatistics), isGone)
}
