package catalog

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Selection is some topics and partitions. The zero value is all of them.
type Selection struct {
	names      []string
	patterns   []*regexp.Regexp
	partitions [][2]int32 // first and last
}

var legalTopic = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

// listItem runs up to a comma that is neither escaped, nor within a regular expression's braces or brackets.
var listItem = regexp.MustCompile(`^(?s:\\.|\{[\d, ]*\}|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|[^,])*`)

// SplitTopics parts a list of names and patterns at its commas. No topic's name has one, so no pattern needs to match one.
func SplitTopics(list string) (items []string) {
	for {
		item := listItem.FindString(list)
		if items = append(items, strings.TrimSpace(item)); item == list {
			return items
		}
		list = list[len(item)+1:]
	}
}

// AddTopics takes a list of names, and of patterns, which start with ^.
func (s *Selection) AddTopics(list string) error {
	for _, name := range SplitTopics(list) {
		switch {
		case strings.HasPrefix(name, "^"):
			pattern, err := regexp.Compile(name)
			if err != nil {
				return err
			}
			s.patterns = append(s.patterns, pattern)
		case !legalTopic.MatchString(name) || name == "." || name == "..":
			return fmt.Errorf("%q is not a legal topic name; a pattern starts with ^", name)
		case !slices.Contains(s.names, name):
			s.names = append(s.names, name)
		}
	}
	return nil
}

// AddPartitions takes a list such as 0,2,4-7.
func (s *Selection) AddPartitions(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		first, last, ok := PartitionRange(item)
		if !ok {
			return fmt.Errorf("%q is no partition; write a list such as 0,2,4-7", item)
		}
		s.partitions = append(s.partitions, [2]int32{first, last})
	}
	return nil
}

// PartitionRange reads one item of such a list.
func PartitionRange(item string) (first, last int32, ok bool) {
	from, to, isRange := strings.Cut(item, "-")
	if !isRange {
		to = from
	}
	low, lowErr := strconv.ParseUint(strings.TrimSpace(from), 10, 31)
	high, highErr := strconv.ParseUint(strings.TrimSpace(to), 10, 31)
	return int32(low), int32(high), lowErr == nil && highErr == nil && low <= high
}

// HasTopic reports whether a topic is selected.
func (s *Selection) HasTopic(topic string) bool {
	return len(s.names)+len(s.patterns) == 0 || slices.Contains(s.names, topic) ||
		slices.ContainsFunc(s.patterns, func(p *regexp.Regexp) bool { return p.MatchString(topic) })
}

// HasPartition reports whether a partition is selected.
func (s *Selection) HasPartition(p int32) bool { return s.HasPartitionIn(int64(p), int64(p)) }

// HasPartitionIn reports whether one from low through high is.
func (s *Selection) HasPartitionIn(low, high int64) bool {
	return s.HasAllPartitions() || slices.ContainsFunc(s.partitions, func(r [2]int32) bool { return int64(r[0]) <= high && low <= int64(r[1]) })
}

// HasAllPartitions reports whether none were chosen.
func (s *Selection) HasAllPartitions() bool { return len(s.partitions) == 0 }

// isNamed reports whether the topics are known without a listing.
func (s *Selection) isNamed() bool { return len(s.names) > 0 && len(s.patterns) == 0 }

// prefixes returns what must be listed, so that one topic of a large store costs little.
func (s *Selection) prefixes() (prefixes []string) {
	if !s.isNamed() {
		return []string{""}
	}
	for _, name := range s.names {
		prefixes = append(prefixes, name+"/")
	}
	return prefixes
}
