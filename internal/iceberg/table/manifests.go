package table

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
)

// Manifests returns those of a snapshot, which may be nil. If it has expired since t was loaded, the error matches fs.ErrNotExist.
func Manifests(ctx context.Context, t *meta.Table, s *meta.Snapshot) ([]ice.ManifestFile, error) {
	if s == nil {
		return nil, nil
	}
	data, err := t.Files.Read(ctx, s.ManifestList)
	if err != nil {
		return nil, err
	}
	manifests, err := ice.ReadManifestList(bytes.NewReader(data))
	if err != nil {
		return nil, chain.Permanentf("cannot read %q: %w", s.ManifestList, err)
	}
	return manifests, nil
}

// Entries yields all of a manifest's, those of deleted files too.
func Entries(ctx context.Context, t *meta.Table, manifest ice.ManifestFile) iter.Seq2[ice.ManifestEntry, error] {
	return func(yield func(ice.ManifestEntry, error) bool) {
		data, err := t.Files.Read(ctx, manifest.FilePath())
		if err != nil {
			yield(nil, err)
			return
		}
		if err := readEntries(manifest, data, yield); err != nil {
			yield(nil, chain.Permanentf("cannot read %q: %w", manifest.FilePath(), err))
		}
	}
}

func readEntries(manifest ice.ManifestFile, data []byte, yield func(ice.ManifestEntry, error) bool) error {
	r, err := ice.NewManifestReader(manifest, bytes.NewReader(data))
	if err != nil {
		return err
	}
	defer r.Close() //nolint:errcheck // It only reads memory.
	for live := 0; ; {
		entry, err := r.ReadEntry()
		switch {
		// A manifest that is cut between two blocks reads well, and merging it would drop files for good.
		case errors.Is(err, io.EOF) && live < liveFiles(manifest):
			return io.ErrUnexpectedEOF
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case !yield(entry, nil):
			return nil
		case entry.Status() != ice.EntryStatusDELETED:
			live++
		}
	}
}

// Live yields the files that the current snapshot has: data files, and files that delete rows from those.
func Live(ctx context.Context, t *meta.Table) iter.Seq2[ice.ManifestEntry, error] {
	return func(yield func(ice.ManifestEntry, error) bool) {
		manifests, err := Manifests(ctx, t, t.Current())
		if err != nil {
			yield(nil, err)
		}
		for _, manifest := range manifests {
			for entry, err := range Entries(ctx, t, manifest) {
				if (err != nil || entry.Status() != ice.EntryStatusDELETED) && (!yield(entry, err) || err != nil) {
					return
				}
			}
		}
	}
}

// liveFiles is negative if the manifest's list does not say, as one of format version 1 need not.
func liveFiles(manifest ice.ManifestFile) int {
	if manifest.AddedDataFiles() < 0 || manifest.ExistingDataFiles() < 0 {
		return -1
	}
	return int(manifest.AddedDataFiles()) + int(manifest.ExistingDataFiles())
}
