package segment

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/klease-io/klease/internal/storage/layout"
)

// startAnew is the way out of a folder that cannot be continued.
const startAnew = "write to a new folder"

// adopt ties the topic's folder to this log and format, or checks that it already is.
func (a *archive) adopt(ctx context.Context, source layout.Manifest) error {
	name := layout.ManifestName(source.Topic)
	return a.persist(ctx, "checking the topic's folder", func() error {
		err := a.checkManifest(ctx, name, source)
		if errors.Is(err, fs.ErrNotExist) {
			err = a.createManifest(ctx, name, source)
		}
		if err != nil || a.exclusive.Load() {
			return err
		}
		// Writing the same bytes again is a harmless way to learn whether the store would let a rival overwrite.
		switch err := a.create(ctx, name, source.Write); {
		case err == nil:
			return lasting{fmt.Errorf("the store let %s be created twice, so it cannot keep rival writers apart; use one that honours create-if-absent", name)}
		case !errors.Is(err, fs.ErrExist):
			return err
		}
		a.exclusive.Store(true)
		return nil
	})
}

func (a *archive) checkManifest(ctx context.Context, name string, source layout.Manifest) error {
	var stored layout.Manifest
	err := a.read(ctx, name, func(f File) (err error) {
		stored, err = layout.ReadManifest(f, f.Size())
		return err
	})
	if err != nil {
		return err
	}
	if err := source.Differs(stored); err != nil {
		return lasting{fmt.Errorf("%s says that the folder %w; %s", name, err, startAnew)}
	}
	return nil
}

// createManifest first asks the oldest segment, if there is one: a clean-up by age removes the manifest before any other file.
func (a *archive) createManifest(ctx context.Context, name string, source layout.Manifest) error {
	for segment, err := range a.store.List(ctx, source.Topic+"/", "") {
		if err != nil {
			return err
		}
		place, ok := layout.Parse(segment)
		if !ok {
			continue
		}
		if place.Extension != source.Extension {
			return lasting{fmt.Errorf("%s is not in the format %s; %s", segment, source.Extension, startAnew)}
		}
		if _, err := a.readInfo(ctx, chainID{source, place.Partition}, segment); err != nil {
			return err
		}
		break
	}
	err := a.create(ctx, name, source.Write)
	if errors.Is(err, fs.ErrExist) {
		return a.checkManifest(ctx, name, source)
	}
	return err
}
