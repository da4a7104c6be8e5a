// Package table commits to an Iceberg table, and keeps klease's place in it.
//
//   - A partition's last Info is a property, which changes in the commit that adds its files.
//   - Every commit adds a snapshot, and holds only if the table is as it was read.
//   - No commit is made on a table that has lost one of klease's, as by a rollback.
//   - A commit costs the same however many came before: small manifests are merged, and old snapshots expire.
//   - A file is deleted only when it is sure that no snapshot has it, or ever will.
package table

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
)

// Version is that of klease's properties.
const Version = 1

// These are properties and not summaries of snapshots, which vanish when those expire.
const (
	versionKey   = "klease.version"
	sourceKey    = "klease.source"
	partitionKey = "klease.partition."
	snapshotKey  = "klease.snapshot"
	rowsKey      = "klease.rows"
)

type storedSource struct {
	ClusterID string `json:"cluster_id"`
	Topic     string `json:"topic"`
	TopicID   string `json:"topic_id"`
}

// A mark names klease's last snapshot.
type mark struct {
	ID       int64 `json:"id"`
	Sequence int64 `json:"sequence"`
	Count    int64 `json:"count"` // of all the snapshots that klease has added
}

// property parses one that is JSON.
func property[T storedSource | mark | chain.Info](m *meta.Metadata, key string) (value T, found bool, _ error) {
	if text, ok := m.Properties[versionKey]; ok && text != strconv.Itoa(Version) {
		return value, false, chain.Permanentf("its property %s is %.20q, and this klease reads %d; upgrade klease", versionKey, text, Version)
	}
	text, found := m.Properties[key]
	if !found {
		return value, false, nil
	}
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return value, false, chain.Permanentf("its property %s cannot be read: %w", key, err)
	}
	return value, true, nil
}

func asJSON[T storedSource | mark | chain.Info](value T) string {
	text, _ := json.Marshal(value) // These have only numbers and strings.
	return string(text)
}

// SourceOf returns the topic that a table holds, or false if klease has not taken the table.
func SourceOf(m *meta.Metadata) (_ chain.Source, taken bool, _ error) {
	source, taken, err := property[storedSource](m, sourceKey)
	return chain.Source(source), taken, err
}

// Take returns the properties that tie a table to a topic.
func Take(src chain.Source) map[string]string {
	return map[string]string{versionKey: strconv.Itoa(Version), sourceKey: asJSON(storedSource(src))}
}

// Last returns the last segment of a partition, or false if it has none.
func Last(m *meta.Metadata, partition int32) (_ chain.Info, exists bool, _ error) {
	info, exists, err := property[chain.Info](m, keyOf(partition))
	if exists && info.Partition != partition {
		return chain.Info{}, false, chain.Permanentf("its property %s is about partition %d", keyOf(partition), info.Partition)
	}
	return info, exists, err
}

// SetLast puts a partition's last segment among the properties of an Edit.
func SetLast(properties map[string]string, info chain.Info) {
	properties[keyOf(info.Partition)] = asJSON(info)
}

func keyOf(partition int32) string { return fmt.Sprint(partitionKey, partition) }

// Partitions returns, in order, those that have a segment.
func Partitions(m *meta.Metadata) (partitions []int32) {
	for key := range m.Properties {
		if n, err := strconv.ParseInt(strings.TrimPrefix(key, partitionKey), 10, 32); err == nil && key == keyOf(int32(n)) {
			partitions = append(partitions, int32(n))
		}
	}
	slices.Sort(partitions)
	return partitions
}

// RowsAdded returns how many rows klease has ever added. The table has fewer if others have deleted some.
func RowsAdded(m *meta.Metadata) int64 { return m.Number(rowsKey, 0) }

// OnlyOurs reports whether klease has made every snapshot that the table has ever had.
func OnlyOurs(m *meta.Metadata) bool {
	ours, _, _ := property[mark](m, snapshotKey)
	return ours.Count == m.LastSequence
}
