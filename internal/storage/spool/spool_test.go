package spool

import (
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

func TestRecordsComeBackExactlyAndTheBudgetHolds(t *testing.T) {
	dir := t.TempDir()
	field := rapid.Custom(func(t *rapid.T) []byte {
		size := rapid.SampledFrom([]int{-1, 0, 1, 300, chunkBytes - 40, 3 * chunkBytes}).Draw(t, "size")
		if size < 0 {
			return nil
		}
		return []byte(strings.Repeat(string([]byte{rapid.Byte().Draw(t, "byte")}), size))
	})
	rapid.Check(t, func(t *rapid.T) {
		const budget = 16 * chunkBytes
		space, err := NewSpace(budget, dir)
		if err != nil {
			t.Fatal(err)
		}
		spools := []*Spool{space.New("t", 0), space.New("t", 1), space.New("t", 2)}
		largest := func() *Spool {
			best := spools[0]
			for _, s := range spools {
				if s.InMemory() > best.InMemory() {
					best = s
				}
			}
			return best
		}
		want := make([][]kgo.Record, len(spools))
		for offset := range rapid.Int64Range(0, 40).Draw(t, "records") {
			p := rapid.Int32Range(0, 2).Draw(t, "partition")
			r := kgo.Record{Topic: "t", Partition: p, Offset: offset, Key: field.Draw(t, "key"), Value: field.Draw(t, "value")}
			r.Timestamp = time.UnixMilli(rapid.Int64().Draw(t, "millis"))
			for range rapid.IntRange(0, 2).Draw(t, "headers") {
				r.Headers = append(r.Headers, kgo.RecordHeader{Key: rapid.StringN(0, 2, -1).Draw(t, "name"), Value: field.Draw(t, "header")})
			}
			if err := spools[p].Add(&r, largest); err != nil || space.used.Load() > budget {
				t.Fatalf("using %d of %d: %v", space.used.Load(), budget, err)
			}
			want[p] = append(want[p], r)
		}
		for p, s := range spools {
			for range 2 { // A publish may be tried again.
				n := 0
				for r, err := range s.Records() {
					if err != nil || !reflect.DeepEqual(*r, want[p][n]) {
						t.Fatalf("record %d of partition %d differs: %v", n, p, err)
					}
					n++
				}
				if n != len(want[p]) {
					t.Fatalf("got %d records, want %d", n, len(want[p]))
				}
			}
			s.Free()
		}
		if left, _ := os.ReadDir(dir); space.used.Load() != 0 || space.file.f != nil || len(left) > 0 {
			t.Fatalf("left over: %d bytes, the file %v, %v", space.used.Load(), space.file.f, left)
		}
	})
}

func TestSpilledRecordsThatChangeOnDiskAreAnError(t *testing.T) {
	space, err := NewSpace(1, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	s := space.New("t", 0)
	defer s.Free()
	for range 2 {
		if err := s.Add(&kgo.Record{Value: make([]byte, chunkBytes)}, func() *Spool { return s }); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := space.file.f.WriteAt([]byte{1}, 100); err != nil {
		t.Fatal(err)
	}
	for _, err := range s.Records() {
		if err == nil {
			t.Fatal("a damaged record was handed out")
		}
	}
}
