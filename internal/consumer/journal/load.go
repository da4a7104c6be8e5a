package journal

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"

	"github.com/klease-io/klease/internal/storage/disk"
)

// load reads every key's folder, and syncs what it saw. The last process may have been killed
// between a change and its sync, and Put and Delete skip the disk on the strength of what is loaded.
func (j *Journal) load(log *slog.Logger) error {
	entries, err := j.fs.ReadDir(j.dir)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if e.IsDir() && folderPattern.MatchString(e.Name()) {
			if err := j.loadFolder(filepath.Join(j.dir, e.Name()), log); err != nil {
				return err
			}
		}
	}
	return j.fs.SyncDir(j.dir)
}

func (j *Journal) loadFolder(dir string, log *slog.Logger) error {
	entries, err := j.fs.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		if disk.IsTemp(e.Name()) {
			_ = j.fs.Remove(path) // we hold the lock, so its writer is dead; if it stays it does no harm
		} else if partition, ok := parseFileName(e.Name()); ok && e.Type().IsRegular() {
			if err := j.loadFile(path, partition, log); err != nil {
				return err
			}
		}
	}
	if err := j.fs.SyncDir(dir); err != nil {
		return err
	}
	if len(entries) == 0 {
		_ = j.fs.Remove(dir) // only tidiness
	}
	return nil
}

func (j *Journal) loadFile(path string, partition int32, log *slog.Logger) error {
	data, err := j.read(path)
	if err != nil {
		return err
	}
	key, e, err := decode(data)
	if err == nil && (e.Partition != partition || folderName(key) != filepath.Base(filepath.Dir(path))) {
		err = fmt.Errorf("%w: it belongs to partition %d of topic %q, group %q, cluster %q",
			errCorrupt, e.Partition, key.Topic, key.Group, key.Cluster)
	}
	switch {
	case errors.Is(err, errNewer):
		j.damage.Newer++
		j.newer[path] = true
		log.Warn("journal file left alone; reading resumes at the broker's commit", "file", path, "reason", err)
		return nil
	case errors.Is(err, errTruncated):
		j.damage.Truncated++
		return j.setAside(path, "truncated", err, log)
	case err != nil:
		j.damage.Corrupt++
		return j.setAside(path, "corrupt", err, log)
	}

	j.remember(key, e)
	if j.folders[key] == nil {
		j.folders[key] = j.newFolder(key)
	}
	f := j.folders[key]
	f.linked, f.exists[partition], f.durable[partition] = true, true, e
	return nil
}

// read stops one byte past the limit, which is enough for decode to refuse the file.
func (j *Journal) read(path string) ([]byte, error) {
	f, err := j.fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.NewSectionReader(f, 0, maxFileSize+1))
}

// setAside keeps a damaged file as evidence, under a name that no earlier one has.
func (j *Journal) setAside(path, kind string, reason error, log *slog.Logger) error {
	aside := path + "." + kind + "-" + rand.Text()[:10]
	if err := j.fs.Rename(path, aside); err != nil {
		return fmt.Errorf("set a %s file aside: %w", kind, err)
	}
	log.Warn("journal file set aside; reading resumes at the broker's commit", "file", aside, "reason", reason)
	return nil
}
