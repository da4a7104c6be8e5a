// Package layout says where things are in a store of segments: the segments' names, and the
// manifest of each topic's folder.
package layout

import (
	"fmt"
	"regexp"
	"strconv"
)

// A Place is what a segment's name says about it.
type Place struct {
	Topic     string
	Partition int32
	Start     int64
	Extension string
}

// Name depends on the start alone, so that rivals who cut differently still meet at one name.
func (p Place) Name() string {
	return fmt.Sprintf("%s%020d%s", ChainPrefix(p.Topic, p.Partition), p.Start, p.Extension)
}

// ChainPrefix starts the name of every segment of a partition.
func ChainPrefix(topic string, partition int32) string {
	return fmt.Sprintf("%s/partition=%d/%s+%d+", topic, partition, topic, partition)
}

var namePattern = regexp.MustCompile(`^([^/]+)/partition=(\d+)/[^/]+\+(\d{20})(\.[^/]+)$`)

// Parse is the inverse of Place.Name. It reports false for a name that is not a segment's.
func Parse(name string) (Place, bool) {
	m := namePattern.FindStringSubmatch(name)
	if m == nil {
		return Place{}, false
	}
	partition, partitionErr := strconv.ParseInt(m[2], 10, 32)
	start, startErr := strconv.ParseInt(m[3], 10, 64)
	p := Place{Topic: m[1], Partition: int32(partition), Start: start, Extension: m[4]}
	return p, partitionErr == nil && startErr == nil && p.Name() == name
}
