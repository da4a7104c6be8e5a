package segment

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/storage/layout"
)

const (
	// infoVersion is the version of a raw segment's Info.
	infoVersion = layout.RawVersion

	// maxInfoBytes keeps an Info within a gzip header's extra field.
	maxInfoBytes = 60 << 10

	// maxSkipped keeps an Info within maxInfoBytes: a segment is cut at this many skipped ranges.
	maxSkipped = 512
)

// Info describes a segment, and is stored inside it. A Format stores it with encoding/json,
// whose Unmarshal refuses an Info that contradicts itself, comes from a newer klease or
// is over 60 KiB.
type Info struct {
	Version int    // of the stored form: 1, or 2 in a typed segment. Zero is written as 1
	Name    string // in the store

	ClusterID string
	Topic     string
	TopicID   string // as Kafka's tools print it; empty if the cluster has no topic IDs
	Partition int32

	Start, End int64 // the offsets covered, End excluded
	Rows       int64

	// The timestamps of the first and the last row, to the millisecond. Zero with no rows.
	FirstTimestamp, LastTimestamp time.Time

	// Skipped lists, in order, the offsets that were never read: those before a later
	// start, and those that retention deleted first.
	Skipped []Range

	// LeaderEpoch is the epoch in which offset End-1 was written, or -1 if that is not known.
	// It tells whether the log was truncated since.
	LeaderEpoch int32
}

// source returns the manifest of the folder that the segment belongs in.
func (i Info) source(extension string) layout.Manifest {
	return layout.Manifest{ClusterID: i.ClusterID, Topic: i.Topic, TopicID: i.TopicID, Extension: extension, Typed: i.Version == layout.TypedVersion}
}

// A Range is a run of offsets, End excluded.
type Range struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

// storedInfo is Info as JSON. Timestamps are numbers, because Kafka accepts years that RFC 3339 cannot spell.
type storedInfo struct {
	Version        int     `json:"version"`
	Name           string  `json:"name"`
	ClusterID      string  `json:"cluster_id"`
	Topic          string  `json:"topic"`
	TopicID        string  `json:"topic_id"`
	Partition      int32   `json:"partition"`
	Start          int64   `json:"start"`
	End            int64   `json:"end"`
	Rows           int64   `json:"rows"`
	FirstTimestamp *int64  `json:"first_timestamp,omitempty"`
	LastTimestamp  *int64  `json:"last_timestamp,omitempty"`
	Skipped        []Range `json:"skipped,omitempty"`
	LeaderEpoch    int32   `json:"leader_epoch"`
}

// MarshalJSON gives the stored form.
func (i Info) MarshalJSON() ([]byte, error) {
	s := storedInfo{
		Version: i.Version, Name: i.Name,
		ClusterID: i.ClusterID, Topic: i.Topic, TopicID: i.TopicID, Partition: i.Partition,
		Start: i.Start, End: i.End, Rows: i.Rows,
		Skipped: i.Skipped, LeaderEpoch: i.LeaderEpoch,
	}
	if s.Version == 0 {
		s.Version = infoVersion
	}
	if i.Rows > 0 {
		s.FirstTimestamp, s.LastTimestamp = new(kafka.Millis(i.FirstTimestamp)), new(kafka.Millis(i.LastTimestamp))
	}
	return json.Marshal(s)
}

// UnmarshalJSON reads and checks the stored form.
func (i *Info) UnmarshalJSON(data []byte) error {
	if len(data) > maxInfoBytes {
		return fmt.Errorf("segment info of %d bytes is over the limit of %d", len(data), maxInfoBytes)
	}
	if err := layout.CheckVersion(data, layout.TypedVersion); err != nil {
		return fmt.Errorf("segment info: %w", err)
	}
	s := storedInfo{LeaderEpoch: -1}
	if err := json.Unmarshal(data, &s); err != nil {
		return fmt.Errorf("segment info: %w", err)
	}
	if err := s.check(); err != nil {
		return fmt.Errorf("segment info: %w", err)
	}
	*i = Info{
		Version: s.Version, Name: s.Name,
		ClusterID: s.ClusterID, Topic: s.Topic, TopicID: s.TopicID, Partition: s.Partition,
		Start: s.Start, End: s.End, Rows: s.Rows,
		Skipped: s.Skipped, LeaderEpoch: s.LeaderEpoch,
	}
	if s.Rows > 0 && s.FirstTimestamp != nil && s.LastTimestamp != nil {
		i.FirstTimestamp, i.LastTimestamp = time.UnixMilli(*s.FirstTimestamp).UTC(), time.UnixMilli(*s.LastTimestamp).UTC()
	}
	return nil
}

func (s storedInfo) check() error {
	if s.Partition < 0 || s.Start < 0 || s.End < s.Start {
		return fmt.Errorf("partition %d, offsets %d to %d cannot be", s.Partition, s.Start, s.End)
	}
	if s.Rows < 0 || s.Rows > s.End-s.Start {
		return fmt.Errorf("%d rows do not fit offsets %d to %d", s.Rows, s.Start, s.End)
	}
	from := s.Start
	for _, r := range s.Skipped {
		if r.Start < from || r.End <= r.Start || r.End > s.End {
			return fmt.Errorf("the skipped range %d to %d is out of place", r.Start, r.End)
		}
		from = r.End
	}
	return nil
}
