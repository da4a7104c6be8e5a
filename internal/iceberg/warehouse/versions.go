package warehouse

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
)

// hintFile has the number of the newest version. klease never goes by it, but DuckDB believes it.
const hintFile = "metadata/version-hint.text"

// Compressed metadata has other names, so its writer and klease would both win a version.
var errCompressed = chain.Permanentf("its metadata is compressed, which needs a catalog; unset its property write.metadata.compression-codec")

func versionFile(version int) string { return fmt.Sprintf("metadata/v%d.metadata.json", version) }

func versionOf(file string) (version int, ok bool) {
	digits, ok := strings.CutSuffix(strings.TrimPrefix(path.Base(file), "v"), ".metadata.json")
	version, err := strconv.Atoi(digits)
	return version, ok && err == nil && version > 0 && strconv.Itoa(version) == digits
}

// versions lists those that a table has, in no order.
func (c *Catalog) versions(ctx context.Context, name string) (versions []int, _ error) {
	compressed := 0
	for file, err := range c.Store.List(ctx, name+"/metadata/v", "") {
		if err != nil {
			return nil, err
		}
		if version, ok := versionOf(file); ok {
			versions = append(versions, version)
		} else if version, ok := versionOf(strings.Replace(path.Base(file), ".gz", "", 1)); ok {
			compressed = max(compressed, version)
		}
	}
	if compressed > 0 && (len(versions) == 0 || compressed >= slices.Max(versions)) {
		return nil, errCompressed
	}
	return versions, nil
}

func (c *Catalog) newest(ctx context.Context, name string) (int, error) {
	switch versions, err := c.versions(ctx, name); {
	case err != nil:
		return 0, err
	case len(versions) == 0:
		return 0, meta.ErrNoTable
	default:
		return slices.Max(versions), nil
	}
}

// mendHint writes the hint if it is missing, or behind.
func (c *Catalog) mendHint(ctx context.Context, name string, newest int) error {
	here := c.filesOf(name, c.locationOf(name))
	text, err := here.Read(ctx, here.Location+"/"+hintFile)
	if chain.IsPermanent(err) || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	// Any other error may only mean that it was replaced while it was read.
	if hinted, _ := strconv.Atoi(string(text)); err == nil && hinted == newest {
		return nil
	}
	if newest, err = c.newest(ctx, name); err != nil { // The hint may be ahead of the first listing.
		return err
	}
	return c.writeHint(ctx, name, newest)
}

// writeHint looks again after each write, which may have come late and covered a newer one.
// It gives up on a rival that commits faster than that, since such a one also writes the hint.
func (c *Catalog) writeHint(ctx context.Context, name string, version int) error {
	for range 3 {
		if err := c.Store.Replace(ctx, name+"/"+hintFile, []byte(strconv.Itoa(version))); err != nil {
			return err
		}
		newest, err := c.newest(ctx, name)
		if err != nil || newest == version {
			return err
		}
		version = newest
	}
	return nil
}

// deleteOld removes the versions that t no longer names, if its properties say so. What fails is left to the next commit.
func (c *Catalog) deleteOld(ctx context.Context, t *meta.Table, versions []int) {
	if !t.Flag("write.metadata.delete-after-commit.enabled", false) {
		return
	}
	const most = 20 // so that the commit after a change of the properties is not slow
	slices.Sort(versions)
	oldestKept := versions[len(versions)-1] - t.EarlierKept()
	for _, version := range versions[:min(len(versions), most)] {
		if version >= oldestKept {
			return
		}
		if err := t.Files.Delete(ctx, t.Location+"/"+versionFile(version)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			c.Log.Debug("could not delete a table's old metadata", "table", t.Name, "error", err)
			return
		}
	}
}
