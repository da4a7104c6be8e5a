package history

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestOnlyAKillExcusesATornLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history")
	log, err := Open(path, 3, 7)
	if err != nil {
		t.Fatal(err)
	}
	log.Add(Event{Kind: Acquired})
	if _, err := log.file.WriteString("\n{\"kind\":\"mar"); err != nil {
		t.Fatal(err)
	}
	log.Add(Event{Kind: Releasing})
	if err := log.Close(); err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}

	events, err := Read(bytes.NewReader(data), 1)
	if err != nil || len(events) != 2 || events[1].Kind != Releasing || events[1].Worker != 3 || events[1].Life != 7 {
		t.Errorf("after one kill, got %+v and %v", events, err)
	}
	if _, err := Read(bytes.NewReader(data), 0); err == nil {
		t.Error("with no kill, the torn line was passed over")
	}
}

func TestDigestTellsRecordsApart(t *testing.T) {
	a, b := kgo.RecordHeader{Key: "a"}, kgo.RecordHeader{Key: "b"}
	seen := map[Digest]int{}
	for i, r := range []*kgo.Record{
		{}, {Partition: 1}, {Offset: 1}, {Timestamp: time.UnixMilli(1)},
		{Key: []byte{}}, {Value: []byte{}}, {Key: []byte("x")}, {Value: []byte("x")},
		{Headers: []kgo.RecordHeader{a}}, {Headers: []kgo.RecordHeader{{Key: "a", Value: []byte{}}}},
		{Headers: []kgo.RecordHeader{a, b}}, {Headers: []kgo.RecordHeader{b, a}},
	} {
		if j, ok := seen[Of(r)]; ok {
			t.Errorf("records %d and %d have one digest", j, i)
		}
		seen[Of(r)] = i
	}
	if Digest(1).Then(2) == Digest(2).Then(1) {
		t.Error("a run's digest ignores its order")
	}
}
