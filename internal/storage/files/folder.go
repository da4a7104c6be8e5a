package files

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/storage/layout"
)

// startAnew is the way out of a folder that cannot be continued.
const startAnew = "write to a new folder"

// ID returns the store's ID. The first writer that needs one makes it.
func (s *Sink) ID(ctx context.Context) (string, error) {
	if id, err := ReadID(ctx, s.store); !errors.Is(err, fs.ErrNotExist) {
		return id, err
	}
	id := rand.Text()[:16]
	if err := Create(ctx, s.store, layout.OutputFile, func(w io.Writer) error { return layout.WriteOutput(w, id) }); !errors.Is(err, fs.ErrExist) {
		return id, err
	}
	return ReadID(ctx, s.store)
}

// ReadID returns a store's ID, or fs.ErrNotExist if it has none.
func ReadID(ctx context.Context, store Store) (id string, err error) {
	err = read(ctx, store, layout.OutputFile, func(f File) (err error) {
		id, err = layout.ReadOutput(f, f.Size())
		return err
	})
	return id, err
}

// Prepare ties the topic's folder to this source and format, or checks that it already is.
func (s *Sink) Prepare(ctx context.Context, src chain.Source) error {
	want, name := s.manifest(src), layout.ManifestName(src.Topic)
	err := s.checkManifest(ctx, want)
	if errors.Is(err, fs.ErrNotExist) {
		err = s.createManifest(ctx, src)
	}
	if err == nil && want.Typed {
		_, err = s.columnsOf(ctx, src.Topic) // So a folder that has lost them, or never had them, is mended even if no record comes.
	}
	if err != nil || s.exclusive.Load() {
		return err
	}
	// Writing the same bytes again is a harmless way to learn whether the store would let a rival overwrite.
	switch err := Create(ctx, s.store, name, want.Write); {
	case err == nil:
		return chain.Permanentf("the store let %s be created twice, so it cannot keep rival writers apart; use one that honours create-if-absent", name)
	case !errors.Is(err, fs.ErrExist):
		return err
	}
	s.exclusive.Store(true)
	return nil
}

func readManifest(ctx context.Context, store Store, topic string) (stored layout.Manifest, err error) {
	err = read(ctx, store, layout.ManifestName(topic), func(f File) (err error) {
		stored, err = layout.ReadManifest(f, f.Size())
		return err
	})
	return stored, err
}

func (s *Sink) checkManifest(ctx context.Context, want layout.Manifest) error {
	stored, err := readManifest(ctx, s.store, want.Topic)
	if err != nil {
		return err
	}
	if err := want.Differs(stored); err != nil {
		return chain.Permanentf("%s says that the folder %w; %s", layout.ManifestName(want.Topic), err, startAnew)
	}
	return nil
}

// createManifest first asks the oldest segment, if there is one: a clean-up by age removes the manifest before any other file.
func (s *Sink) createManifest(ctx context.Context, src chain.Source) error {
	want := s.manifest(src)
	for name, err := range s.store.List(ctx, src.Topic+"/", "") {
		if err != nil {
			return err
		}
		if strings.HasPrefix(name, src.Topic+"/metadata/") && strings.HasSuffix(name, ".metadata.json") {
			return chain.Permanentf("%s shows that the folder is an Iceberg table; give --format iceberg, or %s", name, startAnew)
		}
		place, ok := layout.Parse(name)
		if !ok {
			continue
		}
		if place.Extension != want.Extension {
			return chain.Permanentf("%s is not in the format %s; %s", name, want.Extension, startAnew)
		}
		if _, err := s.reader(src, place.Partition).info(ctx, name); err != nil {
			return err
		}
		break
	}
	err := Create(ctx, s.store, layout.ManifestName(src.Topic), want.Write)
	if errors.Is(err, fs.ErrExist) {
		return s.checkManifest(ctx, want)
	}
	return err
}
