package segment

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"

	"github.com/klease-io/klease/internal/output"
	"github.com/klease-io/klease/internal/storage/layout"
)

// identify returns what the Builder's members and commits say that they write to. The store's ID is
// made by the first writer that needs one, and read once by each Builder.
func (b *Builder) identify(ctx context.Context, trouble *trouble) (*output.Output, error) {
	if known := b.output.Load(); known != nil {
		return known, nil
	}
	a, out := b.archive.observedBy(trouble.note), output.At(b.cfg.Store)
	read := func(f File) (err error) {
		out.ID, err = layout.ReadOutput(f, f.Size())
		return err
	}
	err := a.persist(ctx, "reading the store's ID", func() error {
		if err := a.read(ctx, layout.OutputFile, read); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		out.ID = rand.Text()[:16]
		if err := a.create(ctx, layout.OutputFile, func(w io.Writer) error { return layout.WriteOutput(w, out.ID) }); !errors.Is(err, fs.ErrExist) {
			return err
		}
		return a.read(ctx, layout.OutputFile, read)
	})
	if err != nil {
		return nil, err
	}
	b.output.CompareAndSwap(nil, &out)
	return b.output.Load(), nil
}
