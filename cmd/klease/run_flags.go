package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/klease-io/klease/internal/cli/catalog"
	"github.com/klease-io/klease/internal/cli/topics"
)

// A topicList is a list with commas, except that a pattern such as ^a{1,2} is taken whole.
type topicList struct {
	pflag.Value
	pflag.SliceValue
}

func keepPatternsWhole(f *pflag.Flag) { f.Value = topicList{f.Value, f.Value.(pflag.SliceValue)} }

func (l topicList) Set(text string) error {
	if topics.IsPattern(text) {
		text = `"` + strings.ReplaceAll(text, `"`, `""`) + `"` // pflag reads CSV.
	}
	return l.Value.Set(text)
}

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
