package iceberg

import (
	"fmt"
	"strings"
	"testing"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/internal/testing/icetest"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

func publishEach(tb testing.TB, s *Sink, start, end int64) {
	tb.Helper()
	for ; start < end; start++ {
		mustPublish(tb, s, 0, start, start+1)
	}
}

// unreached returns the manifests, lists and data files that no snapshot has.
func unreached(tb testing.TB, t *meta.Table) (paths []string) {
	reached := map[string]bool{}
	for _, s := range t.Snapshots {
		reached[s.ManifestList] = true
		for _, manifest := range must(table.Manifests(tb.Context(), t, s)) {
			if reached[manifest.FilePath()] {
				continue
			}
			reached[manifest.FilePath()] = true
			for entry, err := range table.Entries(tb.Context(), t, manifest) {
				reached[must(entry, err).DataFile().FilePath()] = true
			}
		}
	}
	for _, path := range append(pathsIn(tb, t, "data/"), pathsIn(tb, t, "metadata/manifests/")...) {
		if !reached[path] {
			paths = append(paths, path)
		}
	}
	return paths
}

func TestATableStaysSmallWithAgeAndKeepsItsPlace(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	s := must(New(inMemory(t)))
	mustPublish(t, s, 1, 0, 2)
	publishEach(t, s, 0, 330)
	wantOffsets(t, s, 330, 2) // The snapshot that stored partition 1 has expired.
	stored := load(t, s, orders.Topic)
	manifests, versions := must(table.Manifests(t.Context(), stored, stored.Current())), pathsIn(t, stored, "metadata/v")
	if len(stored.Snapshots) > 250 || len(stored.SnapshotLog) > 250 || len(manifests) > 20 || len(versions) > 102 {
		t.Errorf("it has %d snapshots, %d in its log, %d manifests and %d metadata files", len(stored.Snapshots), len(stored.SnapshotLog), len(manifests), len(versions))
	}
	if paths := unreached(t, stored); len(paths) > 0 {
		t.Errorf("expiry has left %d files behind, such as %s", len(paths), paths[0])
	}
}

func TestExpiryFollowsTheTablesProperties(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	const age, least = "history.expire.max-snapshot-age-ms", "history.expire.min-snapshots-to-keep"
	for _, c := range []struct {
		properties map[string]string
		commits    int64
		want       int
	}{
		{map[string]string{age: "0", least: "7"}, 30, 7},
		{map[string]string{age: "0", "gc.enabled": "false"}, 30, 31},
		{map[string]string{age: "3600000"}, 260, 261},
	} {
		s := must(New(inMemory(t)))
		setProperties(t, s, c.properties)
		publishEach(t, s, 0, c.commits)
		if got := len(load(t, s, orders.Topic).Snapshots); got != c.want {
			t.Errorf("with %v it has %d snapshots, want %d", c.properties, got, c.want)
		}
	}
}

func TestExpiryDeletesTheFilesThatCompactionReplaced(t *testing.T) {
	t.Parallel()
	s := must(New(inMemory(t)))
	setProperties(t, s, forgetful)
	publishEach(t, s, 0, 5)
	must(s.Compact(t.Context(), orders.Topic))
	publishEach(t, s, 5, 15)
	wantOffsets(t, s, 15)
	if paths := unreached(t, load(t, s, orders.Topic)); len(paths) > 0 {
		t.Errorf("it has left %q", paths)
	}
}

func TestATagKeepsItsSnapshotWhole(t *testing.T) {
	t.Parallel()
	n := icetest.NewNamespace(t)
	s := must(New(inNamespace(n)))
	publishEach(t, s, 0, 3)
	n.Table(orders.Topic).Python(t, `table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "audit").commit()`)
	setProperties(t, s, forgetful)
	must(s.Compact(t.Context(), orders.Topic))
	publishEach(t, s, 3, 18)
	got := n.Table(orders.Topic).Python(t, `print(len(table.snapshots()), len(table.scan(snapshot_id=table.snapshot_by_name("audit").snapshot_id).to_arrow()))`)
	if got = strings.TrimSpace(got); got != "3 3" {
		t.Errorf("the snapshots, and the rows of the tag, are %s; want 3 3", got)
	}
}

// S3 Tables stops its upkeep of a table that has either.
func TestATableGetsNoTagAndNoPropertyOfExpiry(t *testing.T) {
	t.Parallel()
	s := must(New(inMemory(t)))
	publishEach(t, s, 0, 2)
	must(s.Compact(t.Context(), orders.Topic))
	stored := load(t, s, orders.Topic)
	if text := fmt.Sprint(stored.Properties); strings.Contains(text, "history.expire") {
		t.Errorf("its properties are %s", text)
	}
	if want := (meta.Ref{Snapshot: *stored.CurrentID, Type: "branch"}); len(stored.Refs) != 1 || stored.Refs[meta.Main] != want {
		t.Errorf("its refs are %v", stored.Refs)
	}
}
