package segment

import (
	"fmt"

	"github.com/klease-io/klease/internal/storage/dirstore"
	"github.com/klease-io/klease/internal/storage/disk"
)

// OpenDir returns a Store in a folder, which it creates if need be. It fails if the folder
// cannot be written. Any number of processes may share the folder, which must lie on one
// file system.
//
// A file that Create or Open has vouched for survives a power cut: it is synced, with every
// folder that leads to it. Windows cannot sync a folder, so there the rename is written through.
//
// A file is written as .klease~*.tmp at the top of the folder. Those whose writer has died are
// removed by OpenDir, and every ten minutes while files are being created.
func OpenDir(path string) (Store, error) {
	s, err := dirstore.Open(disk.OS{}, path)
	if err != nil {
		return nil, fmt.Errorf("segment: %w", err)
	}
	s.AllowDelete() // The builder takes back a segment that it has published too late.
	return s, nil
}
