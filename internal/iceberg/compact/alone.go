package compact

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/output"
)

// checkAlone gives a doubt if some of the listed files may be another table's. t was loaded after the listing.
func checkAlone(ctx context.Context, t *meta.Table, listed []string) error {
	own := map[string]bool{meta.Canonical(t.File): true}
	for _, earlier := range t.MetadataLog {
		own[meta.Canonical(earlier.File)] = true
	}
	for _, file := range listed {
		if own[file] || !strings.HasSuffix(strings.TrimSuffix(file, ".gz"), ".metadata.json") {
			continue
		}
		data, err := t.Files.Read(ctx, file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		// A commit that lost is one ahead at most. A version that is further has gone on under another name, or in another catalog.
		if other, err := parseIdentity(data); err != nil || other.UUID != t.UUID || other.LastSequence > t.LastSequence+1 {
			return doubtf("%q is not this table's, so another table may have files in its folders", file)
		}
	}
	return checkNoLinks(t)
}

type identity struct {
	UUID         string `json:"table-uuid"`
	LastSequence int64  `json:"last-sequence-number"`
}

func parseIdentity(data []byte) (found identity, _ error) {
	var text io.Reader = bytes.NewReader(data)
	if unzipped, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		text = io.LimitReader(unzipped, meta.MaxBytes)
	}
	err := json.NewDecoder(text).Decode(&found)
	return found, err
}

// checkNoLinks is for a table in a folder. A listing follows links, which may lead to another table's files, or give one file two names.
func checkNoLinks(t *meta.Table) error {
	store, ok := t.Files.Store.(output.Located)
	if !ok {
		return nil
	}
	_, root := store.Location()
	if !filepath.IsAbs(root) {
		return nil
	}
	folder := filepath.Join(root, t.Files.Prefix)
	return fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type()&fs.ModeSymlink != 0 {
			return doubtf("%q is a symbolic link, so another table may share its files", filepath.Join(folder, name))
		}
		return nil // What cannot be read here was not listed either.
	})
}
