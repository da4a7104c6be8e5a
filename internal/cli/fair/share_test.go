package fair

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestEachPartitionHasOneOwnerAndNoProcessOverOneMoreThanAnother(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		partitions, total := map[string]int32{}, 0
		for i, n := range rapid.SliceOfN(rapid.Int32Range(0, 7), 1, 12).Draw(t, "topics") {
			partitions[fmt.Sprint("t", i)], total = n, total+int(n)
		}
		var readers []*reader
		for process := range rapid.IntRange(1, 5).Draw(t, "processes") {
			for _, topic := range slices.Sorted(maps.Keys(partitions)) {
				readers = append(readers, &reader{
					process: fmt.Sprint(process), topic: topic, generation: rapid.Int32Range(-1, 2).Draw(t, "generation"),
					partitions: rapid.SliceOfN(rapid.Int32Range(-1, 8), 0, 8).Draw(t, "claimed"),
				})
			}
		}
		share(readers, partitions)

		load, owners := map[string]int{}, map[string]bool{}
		var before [][]int32
		for _, r := range readers {
			load[r.process] += len(r.partitions)
			before = append(before, slices.Clone(r.partitions))
			for _, p := range r.partitions {
				name := fmt.Sprint(r.topic, "/", p)
				if owners[name] || p < 0 || p >= partitions[r.topic] {
					t.Fatalf("%s has two owners, or does not exist", name)
				}
				owners[name] = true
			}
		}
		if loads := slices.Collect(maps.Values(load)); len(owners) != total || slices.Max(loads) > slices.Min(loads)+1 {
			t.Fatalf("%d of %d partitions are shared as %v", len(owners), total, load)
		}
		share(readers, partitions)
		for i, r := range readers {
			if !slices.Equal(r.partitions, before[i]) {
				t.Fatalf("a group that was even moved %v to %v", before[i], r.partitions)
			}
		}
	})
}

func TestANewProcessTakesNoMoreThanItsShareAndSomeOfEachTopic(t *testing.T) {
	readers := []*reader{
		{process: "old", topic: "a", partitions: []int32{0, 1, 2, 3}}, {process: "old", topic: "b", partitions: []int32{0, 1, 2, 3}},
		{process: "new", topic: "a"}, {process: "new", topic: "b"}, {process: "other", topic: "c"},
	}
	share(readers, map[string]int32{"a": 4, "b": 4, "c": 1})
	var got [][]int32
	for _, r := range readers {
		got = append(got, r.partitions)
	}
	if fmt.Sprint(got) != "[[0 1] [0 1] [3 2] [3 2] [0]]" {
		t.Fatal(got)
	}
}
