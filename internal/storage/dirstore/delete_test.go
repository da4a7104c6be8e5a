package dirstore

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"testing"
)

func TestADeletionSurvivesAPowerCut(t *testing.T) {
	for seed := range uint64(20) {
		m, writer := inMemory(t)
		store, err := OpenToDelete(m, root)
		if err := errors.Join(err, writer.Create(t.Context(), "t/p/f", text("x"))); err != nil {
			t.Fatal(err)
		}
		if err := writer.Delete(t.Context(), "t/p/f"); !errors.Is(err, fs.ErrPermission) {
			t.Fatalf("a writer's Delete gave %v", err)
		}
		if err := errors.Join(store.Delete(t.Context(), "t/p/f"), store.Delete(t.Context(), "t/p/f")); err != nil {
			t.Fatal(err)
		}
		m.PowerCut(rand.New(rand.NewPCG(seed, 0)))
		if _, _, err := store.Stat(t.Context(), "t/p/f"); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("seed %d: the file is back, or Stat gave %v", seed, err)
		}
	}
}
