package compact

import (
	"slices"
	"testing"

	"github.com/klease-io/klease/internal/iceberg/table"
)

func sized(day table.Day, sizes ...int64) (files []source) {
	for i, size := range sizes {
		files = append(files, source{File: table.File{Day: day, Size: size}, offset: int64(i)})
	}
	return files
}

func TestARunStaysWithinADayAndTheTarget(t *testing.T) {
	var got []int64
	for _, run := range choose(slices.Concat(sized(2, 400, 400, 400, 300, 490), sized(1, 5, 6), sized(3, 7)), 1000) {
		got = append(got, sizeOf(run))
	}
	if want := []int64{11, 800, 700}; !slices.Equal(got, want) {
		t.Errorf("the runs have %v bytes, want %v", got, want)
	}
}

func TestARowIsRewrittenOnlyAFewTimesIfEveryNewFileIsCompacted(t *testing.T) {
	const size, count = 1 << 20, 1000
	var sizes []int64
	var rewritten int64
	for range count {
		sizes = append(sizes, size)
		small := slices.DeleteFunc(sized(0, sizes...), func(s source) bool { return s.Size >= defaultTarget/2 })
		for _, run := range choose(small, defaultTarget) {
			for _, s := range run {
				sizes[s.offset] = 0
			}
			sizes, rewritten = append(sizes, sizeOf(run)), rewritten+sizeOf(run)
		}
		sizes = slices.DeleteFunc(sizes, func(n int64) bool { return n == 0 })
	}
	if times := rewritten / (size * count); times > 8 || len(sizes) > 20 {
		t.Errorf("a row is rewritten %d times, and %d files are left", times, len(sizes))
	}
}
