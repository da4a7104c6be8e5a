package spool

import (
	"bytes"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

func TestRecordsComeBackExactlyAndTheBudgetHolds(t *testing.T) {
	dir := t.TempDir()
	field := rapid.Custom(func(t *rapid.T) []byte {
		size := rapid.SampledFrom([]int{-1, 0, 1, 126, 127, 300, chunkBytes - 40, 3 * chunkBytes}).Draw(t, "size")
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
		want := make([][]kgo.Record, len(spools))
		for offset := range rapid.Int64Range(0, 40).Draw(t, "records") {
			p := rapid.Int32Range(0, 2).Draw(t, "partition")
			r := kgo.Record{Topic: "t", Partition: p, Offset: offset, Key: field.Draw(t, "key"), Value: field.Draw(t, "value")}
			r.Timestamp = time.UnixMilli(rapid.Int64().Draw(t, "millis"))
			for range rapid.IntRange(0, 2).Draw(t, "headers") {
				r.Headers = append(r.Headers, kgo.RecordHeader{Key: rapid.StringN(0, 2, -1).Draw(t, "name"), Value: field.Draw(t, "header")})
			}
			spools[p].Add(&r)
			if _, err := space.Full(); err != nil || space.used.Load() > budget {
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
		s.Add(&kgo.Record{Value: make([]byte, chunkBytes)})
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

func newSpace(t *testing.T, budget int64, dir string) *Space {
	t.Helper()
	space, err := NewSpace(budget, dir)
	if err != nil {
		t.Fatal(err)
	}
	return space
}

// fill adds n records, each of 400 times its offset's low byte.
func fill(s *Spool, n int64) *Spool {
	for offset := range n {
		s.Add(&kgo.Record{Offset: offset, Value: bytes.Repeat([]byte{byte(offset)}, 400)})
	}
	return s
}

// check reads what fill added, and calls each for every record while it is in use.
func check(t *testing.T, s *Spool, n int64, each func()) {
	t.Helper()
	var offset int64
	for r, err := range s.Records() {
		if each(); err != nil || r.Offset != offset || bytes.Count(r.Value, []byte{byte(offset)}) != 400 {
			t.Fatalf("record %d differs: %v", offset, err)
		}
		offset++
	}
	if offset != n {
		t.Fatalf("got %d records, want %d", offset, n)
	}
}

func TestASpoolThatFindsTheBudgetSpentWritesAsSeldomAsTheFirst(t *testing.T) {
	for _, sealed := range []bool{false, true} {
		space := newSpace(t, 1<<20, t.TempDir())
		first := fill(space.New("a", 0), 10_000)
		writes := len(first.spilled)
		for space.used.Load()+chunkBytes <= space.budget {
			fill(first, 1)
		}
		if sealed {
			first.Seal()
		}
		second := fill(space.New("b", 0), 10_000)
		if len(second.spilled) > writes*3/2 {
			t.Errorf("%d writes, where the first made %d", len(second.spilled), writes)
		}
		first.Free()
		second.Free()
	}
}

func TestASpoolMayBeSpilledWhileItIsRead(t *testing.T) {
	space := newSpace(t, 8*chunkBytes, t.TempDir())
	s, other := fill(space.New("a", 0), 500), space.New("b", 0)
	defer s.Free()
	defer other.Free()
	check(t, s, 500, func() {
		if len(s.spilled) == 0 {
			fill(other, 400)
		}
	})
	if len(s.spilled) == 0 {
		t.Fatal("it was never spilled")
	}
}

func TestWithNowhereToSpillNothingIsLostAndTheSpaceIsFullUntilItIsFreed(t *testing.T) {
	dir := t.TempDir()
	space := newSpace(t, chunkBytes, dir)
	if err := os.Remove(dir); err != nil {
		t.Fatal(err)
	}
	changed, _ := space.Full()
	s := fill(space.New("t", 0), 500)
	<-changed
	changed, err := space.Full()
	if err == nil || !strings.Contains(err.Error(), dir) {
		t.Fatalf("got %v", err)
	}
	check(t, s, 500, func() {})
	s.Free()
	<-changed
	if _, err := space.Full(); err != nil {
		t.Fatal(err)
	}
}

func TestSmallHeadersTakeNoMoreRoomThanInKafka(t *testing.T) {
	s := newSpace(t, 1<<20, "").New("t", 0)
	defer s.Free()
	s.Add(&kgo.Record{Headers: slices.Repeat([]kgo.RecordHeader{{Key: "k", Value: []byte("v")}}, 1000)})
	if s.Size() > 4*1000+100 {
		t.Fatalf("%d bytes", s.Size())
	}
}
