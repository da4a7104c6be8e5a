package journal

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klease-io/klease/internal/storage/disk/disktest"
)

// gone is the mark of a partition that has no entry.
const gone = 0

// A story is a process and its successor, who repeats what the first may have done.
type story struct {
	// allowed is what each partition's mark may be: the last that was promised, or any tried since.
	allowed [3][]int64
	broken  error
}

func newStory() disktest.Story { return &story{allowed: [3][]int64{{gone}, {gone}, {gone}}} }

// set puts a mark, or deletes if it is gone.
func (s *story) set(j *Journal, mark int64, partitions ...int32) {
	var err error
	if mark == gone {
		err = j.Delete(orders(), partitions...)
	} else {
		err = j.Put(orders(), marks(mark, partitions...)...)
	}
	for _, p := range partitions {
		if err == nil {
			s.allowed[p] = nil
		}
		s.allowed[p] = append(s.allowed[p], mark)
	}
}

// load opens the journal. What it shows is a promise too.
func (s *story) load(m *disktest.FS) (*Journal, error) {
	j, err := OpenOn(m, memoryDir, nil)
	if err != nil {
		return nil, err
	}
	if j.Damage() != (Damage{}) {
		s.broken = fmt.Errorf("loading found %+v", j.Damage())
	}
	for p, allowed := range s.allowed {
		e, ok := j.Get(orders(), int32(p))
		if !slices.Contains(allowed, e.Mark) || ok && e != entry(int32(p), e.Mark) {
			s.broken = fmt.Errorf("partition %d has %+v, want a mark among %v", p, e, allowed)
		}
		s.allowed[p] = []int64{e.Mark}
	}
	return j, nil
}

func (s *story) Work(m *disktest.FS) {
	if j, err := s.load(m); err == nil {
		s.set(j, 10, 0, 1)
		s.set(j, 20, 0)
		s.set(j, 20, 0)
		s.set(j, gone, 1)
		s.set(j, gone, 1)
		s.set(j, 30, 2)
		s.set(j, gone, 2)
	}
}

func (s *story) Recover(m *disktest.FS) {
	if j, err := s.load(m); err == nil {
		s.set(j, gone, 1, 2)
		s.set(j, 20, 0)
		s.set(j, 40, 1)
	}
}

func (s *story) Check(m *disktest.FS) error {
	j, err := s.load(m)
	if err != nil {
		return err
	}
	if files := m.Files(); s.broken == nil && len(files) != 1+len(j.All()[orders()]) {
		return fmt.Errorf("there is more than the lock and the entries: %q", files)
	}
	return s.broken
}

func TestPowerLossBreaksNoPromise(t *testing.T) {
	for name, e := range map[string]disktest.Exploration{
		"crash":     {Story: newStory, Fault: disktest.Crash, Twice: true},
		"I/O error": {Story: newStory, Fault: disktest.Glitch},
		"full disk": {Story: newStory, Fault: disktest.FillUp},
	} {
		t.Run(name, func(t *testing.T) {
			coverage, err := e.Run()
			if err != nil {
				t.Fatal(err)
			}
			t.Log(coverage)
		})
	}
}

func TestPowerLossCheckCatchesAMissingSync(t *testing.T) {
	plants := map[string]disktest.Hook{"the file": disktest.Fail(disktest.Sync, disktest.ErrSkip)}
	for _, folder := range []string{folderName(orders()), "journal", "state"} {
		plants[folder] = func(op disktest.Op, path string) error {
			if op == disktest.SyncDir && filepath.Base(path) == folder {
				return disktest.ErrSkip
			}
			return nil
		}
	}
	for what, plant := range plants {
		e := disktest.Exploration{Story: newStory, Fault: disktest.Crash, Plant: plant}
		if _, err := e.Run(); err == nil {
			t.Errorf("a missing sync of %s went unnoticed", what)
		}
	}
}
