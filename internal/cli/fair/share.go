package fair

import (
	"cmp"
	"maps"
	"slices"
)

// A reader is one member's interest in one topic.
type reader struct {
	process, topic string
	generation     int32   // in which it was given its partitions
	partitions     []int32 // that it has, and after share that it is to have
}

// share gives each partition to one reader of its topic. Partitions stay where they are, unless their
// process has at least two more than another process that reads the topic.
func share(readers []*reader, partitions map[string]int32) {
	byTopic := map[string][]*reader{}
	for _, r := range readers {
		byTopic[r.topic] = append(byTopic[r.topic], r)
	}
	// Topics with few readers go first, since they leave the least choice.
	topics := slices.SortedFunc(maps.Keys(byTopic), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(byTopic[a]), len(byTopic[b])), cmp.Compare(a, b))
	})
	load := loads{}
	unowned := map[string][]int32{}
	for _, topic := range topics {
		unowned[topic] = load.keep(byTopic[topic], partitions[topic])
	}
	for _, topic := range topics {
		for _, partition := range unowned[topic] {
			load.give(slices.MinFunc(byTopic[topic], load.compare), partition)
		}
	}
	for load.moveOne(topics, byTopic) {
	}
}

// loads are how many partitions each process has.
type loads map[string]int

// keep leaves a topic's readers what is rightly theirs, and returns the rest. Of two claims the later one stands.
func (l loads) keep(readers []*reader, count int32) (unowned []int32) {
	taken := make([]bool, count)
	for _, r := range slices.SortedStableFunc(slices.Values(readers), func(a, b *reader) int { return cmp.Compare(b.generation, a.generation) }) {
		claimed := r.partitions
		r.partitions = nil
		for _, partition := range claimed {
			if partition >= 0 && partition < count && !taken[partition] {
				taken[partition] = true
				l.give(r, partition)
			}
		}
	}
	for partition := range count {
		if !taken[partition] {
			unowned = append(unowned, partition)
		}
	}
	return unowned
}

func (l loads) give(r *reader, partition int32) {
	r.partitions = append(r.partitions, partition)
	l[r.process]++
}

// compare orders the readers of one topic by their processes' loads, and then by their own.
func (l loads) compare(a, b *reader) int {
	return cmp.Or(cmp.Compare(l[a.process], l[b.process]), cmp.Compare(len(a.partitions), len(b.partitions)))
}

// moveOne makes the move that evens out the processes most and, among equals, a topic. It reports false if none would.
func (l loads) moveOne(topics []string, byTopic map[string][]*reader) bool {
	var from, to *reader
	var best [2]int
	for _, topic := range topics {
		least := slices.MinFunc(byTopic[topic], l.compare)
		for _, r := range byTopic[topic] {
			gain := [2]int{l[r.process] - l[least.process], len(r.partitions) - len(least.partitions)}
			if len(r.partitions) > 0 && gain[0] > 1 && slices.Compare(gain[:], best[:]) > 0 {
				from, to, best = r, least, gain
			}
		}
	}
	if from == nil {
		return false
	}
	last := len(from.partitions) - 1
	l.give(to, from.partitions[last])
	from.partitions = from.partitions[:last]
	l[from.process]--
	return true
}
