package disktest

import (
	"io"
	"maps"
	"math/rand/v2"
	"testing"
)

// unsettled returns a disk with one file in each state of durability.
func unsettled(t *testing.T) *FS {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	m := New()
	write := func(path string, sync bool) {
		f, err := m.Create(path)
		must(err)
		_, err = io.WriteString(f, "ab")
		must(err)
		if sync {
			must(f.Sync())
		}
	}
	write("/safe", true)
	write("/removed", true)
	write("/bytes-unsynced", false)
	must(m.SyncDir("/"))
	must(m.Remove("/removed"))
	write("/name-unsynced", true)
	must(m.Mkdir("/folder-unsynced"))
	write("/folder-unsynced/f", true)
	must(m.SyncDir("/folder-unsynced"))
	return m
}

func TestPowerCutKeepsOnlyWhatWasSynced(t *testing.T) {
	m := unsettled(t)
	m.PowerCut(nil)
	want := map[string]string{"/safe": "ab", "/removed": "ab", "/bytes-unsynced": ""}
	if got := m.Files(); !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestKillKeepsTheCache(t *testing.T) {
	m := unsettled(t)
	want := m.Files()
	m.Kill()
	if got := m.Files(); !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPartialPowerCutReachesEveryCombination(t *testing.T) {
	type outcome struct{ removed, name, folder, bytes string }
	seen := map[outcome]bool{}
	for seed := range uint64(1000) {
		m := unsettled(t)
		m.PowerCut(rand.New(rand.NewPCG(seed, 0)))
		f := m.Files()
		if f["/safe"] != "ab" {
			t.Fatalf("seed %d lost a synced file: %q", seed, f)
		}
		seen[outcome{f["/removed"], f["/name-unsynced"], f["/folder-unsynced/f"], f["/bytes-unsynced"]}] = true
	}
	// Three changes to names; and two bytes that are whole, cut in two ways, or zeroed in two.
	if want := 2 * 2 * 2 * 5; len(seen) != want {
		t.Errorf("saw %d outcomes, want %d", len(seen), want)
	}
}

func TestSyncAfterAFailedOneSavesNothing(t *testing.T) {
	m := New()
	f, err := m.Create("/f")
	if err != nil {
		t.Fatal(err)
	}
	_, _ = io.WriteString(f, "ab")
	m.Intercept(Fail(Sync, ErrIO))
	first := f.Sync()
	m.Intercept(nil)
	if second := f.Sync(); first == nil || second != nil || m.SyncDir("/") != nil {
		t.Fatalf("the syncs gave %v and %v", first, second)
	}
	m.PowerCut(nil)
	if got, ok := m.Files()["/f"]; !ok || got != "" {
		t.Errorf("got %q, %v; want an empty file", got, ok)
	}
}
