package segment

import (
	"fmt"
	"regexp"
	"strconv"
)

// A place is what a segment's name says about it.
type place struct {
	topic     string
	partition int32
	start     int64
	extension string
}

// name depends on the start alone, so that rivals who cut differently still meet at one name.
func (p place) name() string {
	return fmt.Sprintf("%s%020d%s", chainPrefix(p.topic, p.partition), p.start, p.extension)
}

// chainPrefix starts the name of every segment of a partition.
func chainPrefix(topic string, partition int32) string {
	return fmt.Sprintf("%s/partition=%d/%s+%d+", topic, partition, topic, partition)
}

var namePattern = regexp.MustCompile(`^([^/]+)/partition=(\d+)/[^/]+\+(\d{20})(\.[^/]+)$`)

// parseName is the inverse of place.name. It reports false for a name that is not a segment's.
func parseName(name string) (place, bool) {
	m := namePattern.FindStringSubmatch(name)
	if m == nil {
		return place{}, false
	}
	partition, partitionErr := strconv.ParseInt(m[2], 10, 32)
	start, startErr := strconv.ParseInt(m[3], 10, 64)
	p := place{topic: m[1], partition: int32(partition), start: start, extension: m[4]}
	return p, partitionErr == nil && startErr == nil && p.name() == name
}
