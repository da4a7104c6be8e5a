package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/klease-io/klease/internal/cli/catalog"
)

// maxPartition is far above any topic's, and keeps a slip such as 0-2000000000 from taking the memory.
const maxPartition = 1_000_000

// A partitionList is the flag that chooses partitions.
type partitionList struct {
	text string
	ids  []int32 // nil for all
}

func (l *partitionList) String() string { return l.text }
func (*partitionList) Type() string     { return "LIST" }

func (l *partitionList) Set(text string) error {
	if l.text = strings.TrimPrefix(l.text+","+text, ","); strings.EqualFold(strings.TrimSpace(l.text), "all") {
		return nil
	}
	l.ids = nil
	for item := range strings.SplitSeq(l.text, ",") {
		first, last, ok := catalog.PartitionRange(item)
		if !ok || last > maxPartition {
			return fmt.Errorf("%q is no partition from 0 to %d; write all, or a list such as 0-3,7", item, maxPartition)
		}
		for id := first; id <= last; id++ {
			l.ids = append(l.ids, id)
		}
		slices.Sort(l.ids)
		l.ids = slices.Compact(l.ids)
	}
	return nil
}
