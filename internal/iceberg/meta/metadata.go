// Package meta describes an Iceberg table as its metadata file does, and says what klease needs of a catalog.
//
// Iceberg's own library has this too, in a package that would add 50 MB to every program that links it.
package meta

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	ice "github.com/apache/iceberg-go"
)

const (
	// FormatVersion is the only version of Iceberg's format that klease writes.
	FormatVersion = 2
	// Main is the branch that readers see.
	Main = "main"
	// MaxBytes limits a table's metadata.
	MaxBytes = 256 << 20
)

// Metadata is one version of a table. It never changes once it has been parsed.
// What klease has no use for is kept as JSON, so that it is written back as it was.
type Metadata struct {
	FormatVersion int               `json:"format-version"`
	UUID          string            `json:"table-uuid"`
	Location      string            `json:"location"`
	LastSequence  int64             `json:"last-sequence-number"`
	LastUpdated   int64             `json:"last-updated-ms"`
	Properties    map[string]string `json:"properties"`

	LastColumnID int               `json:"last-column-id"`
	SchemaID     int               `json:"current-schema-id"`
	Schemas      []json.RawMessage `json:"schemas"`

	SpecID          int               `json:"default-spec-id"`
	Specs           []json.RawMessage `json:"partition-specs"`
	LastPartitionID int               `json:"last-partition-id"`
	SortOrderID     int               `json:"default-sort-order-id"`
	SortOrders      json.RawMessage   `json:"sort-orders"`

	CurrentID   *int64         `json:"current-snapshot-id,omitempty"` // Java writes -1 for none
	Refs        map[string]Ref `json:"refs,omitempty"`
	Snapshots   []*Snapshot    `json:"snapshots"`
	SnapshotLog []SnapshotMove `json:"snapshot-log"`
	MetadataLog []Earlier      `json:"metadata-log"`

	Statistics          []json.RawMessage `json:"statistics,omitempty"`
	PartitionStatistics []json.RawMessage `json:"partition-statistics,omitempty"`

	// Schema and Spec are those with which new files are written. They are set only in a table of FormatVersion.
	Schema *ice.Schema       `json:"-"`
	Spec   ice.PartitionSpec `json:"-"`

	nextSchemaID int
}

// A Snapshot is the table's files after one commit.
type Snapshot struct {
	ID           int64           `json:"snapshot-id"`
	Parent       *int64          `json:"parent-snapshot-id,omitempty"` // which may have expired
	Sequence     int64           `json:"sequence-number"`              // no two snapshots of a table ever have the same
	Time         int64           `json:"timestamp-ms"`
	ManifestList string          `json:"manifest-list,omitempty"`
	Manifests    json.RawMessage `json:"manifests,omitempty"` // in its place, in a snapshot from format version 1
	Summary      json.RawMessage `json:"summary,omitempty"`
	SchemaID     *int            `json:"schema-id,omitempty"`
}

// A Ref is a branch or a tag. Its limits take the place of the table's.
type Ref struct {
	Snapshot       int64  `json:"snapshot-id"`
	Type           string `json:"type"`
	MinSnapshots   int    `json:"min-snapshots-to-keep,omitempty"`
	MaxSnapshotAge int64  `json:"max-snapshot-age-ms,omitempty"`
	MaxRefAge      int64  `json:"max-ref-age-ms,omitempty"`
}

// A SnapshotMove says when a snapshot became the current one.
type SnapshotMove struct {
	Time     int64 `json:"timestamp-ms"`
	Snapshot int64 `json:"snapshot-id"`
}

// Earlier is a metadata file that came before.
type Earlier struct {
	Time int64  `json:"timestamp-ms"`
	File string `json:"metadata-file"`
}

// Parse reads a metadata file.
func Parse(data []byte) (*Metadata, error) {
	m := new(Metadata)
	if err := json.Unmarshal(data, m); err != nil {
		return nil, err
	}
	return m, m.Resolve()
}

// Resolve checks metadata that was decoded from JSON, and sets its Schema and Spec.
func (m *Metadata) Resolve() error {
	if m.CurrentID != nil && *m.CurrentID == -1 {
		m.CurrentID = nil
	}
	m.Location = strings.TrimRight(m.Location, "/")
	for _, s := range m.Snapshots {
		if s == nil {
			return errors.New("a snapshot is null")
		}
	}
	switch {
	case m.FormatVersion < 1 || m.Location == "":
		return errors.New("it has no format version, or no location")
	case m.FormatVersion != FormatVersion:
		return nil
	case m.CurrentID != nil && m.Current() == nil:
		return fmt.Errorf("its current snapshot %d is not among its snapshots", *m.CurrentID)
	}
	for _, text := range m.Schemas {
		id := idsOf(text).Schema
		if m.nextSchemaID = max(m.nextSchemaID, id+1); id != m.SchemaID {
			continue
		}
		if err := json.Unmarshal(text, &m.Schema); err != nil {
			return fmt.Errorf("its schema: %w", err)
		}
	}
	if m.Schema == nil {
		return fmt.Errorf("it has no schema with its current ID, %d", m.SchemaID)
	}
	var err error
	m.Spec, err = m.SpecOf(m.SpecID)
	return err
}

// SpecOf returns one of the layouts that the table has had.
func (m *Metadata) SpecOf(id int) (spec ice.PartitionSpec, _ error) {
	for _, text := range m.Specs {
		if idsOf(text).Spec == id {
			return spec, json.Unmarshal(text, &spec)
		}
	}
	return spec, fmt.Errorf("it has no partition spec with the ID %d", id)
}

// ids has what identifies a schema, a spec or a file of statistics.
type ids struct {
	Schema   int   `json:"schema-id"`
	Spec     int   `json:"spec-id"`
	Snapshot int64 `json:"snapshot-id"`
}

func idsOf(text json.RawMessage) (found ids) {
	_ = json.Unmarshal(text, &found) // What is used is parsed again, in whole.
	return found
}

// NextSchemaID returns an ID that no schema of the table has.
func (m *Metadata) NextSchemaID() int { return m.nextSchemaID }

// Snapshot returns the snapshot with an ID, or nil.
func (m *Metadata) Snapshot(id int64) *Snapshot {
	for i := len(m.Snapshots) - 1; i >= 0; i-- { // The newest are asked for most.
		if m.Snapshots[i].ID == id {
			return m.Snapshots[i]
		}
	}
	return nil
}

// Current returns the snapshot that readers see, or nil.
func (m *Metadata) Current() *Snapshot {
	if m.CurrentID == nil {
		return nil
	}
	return m.Snapshot(*m.CurrentID)
}

// Ancestry yields a snapshot, which may be nil, and then its parent and so on, until one has expired.
func (m *Metadata) Ancestry(s *Snapshot) iter.Seq[*Snapshot] {
	return func(yield func(*Snapshot) bool) {
		byID := make(map[int64]*Snapshot, len(m.Snapshots))
		for _, s := range m.Snapshots {
			byID[s.ID] = s
		}
		for s := s; s != nil && yield(s) && s.Parent != nil; s = byID[*s.Parent] {
			delete(byID, s.ID) // Damaged metadata could go round in a circle.
		}
	}
}

// Number returns a property that is a whole number, or else fallback.
func (m *Metadata) Number(property string, fallback int64) int64 {
	if n, err := strconv.ParseInt(strings.TrimSpace(m.Properties[property]), 10, 64); err == nil {
		return n
	}
	return fallback
}

// Flag returns a property that is true or false, or fallback if it is not set.
func (m *Metadata) Flag(property string, fallback bool) bool {
	if text, ok := m.Properties[property]; ok {
		return strings.EqualFold(strings.TrimSpace(text), "true")
	}
	return fallback
}
