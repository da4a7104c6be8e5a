package compact

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/internal/storage/parquetfile"
)

const (
	// A commit is due after so many bytes, so much time, or maxSources files. A kill loses no more work than that.
	stepBytes = 512 << 20
	stepTime  = time.Minute

	// maxFruitless is how many passes may lose all their work to other programs. The next run goes on.
	maxFruitless = 3
	// maxFaults limits the damaged files that one run names.
	maxFaults = 10
)

// A merger goes over a table until there is nothing to merge. One pass may not do, since merged files can come out small again.
type merger struct {
	Job
	result Result
	faults []error // of the damaged files

	horizon int64            // the table's sequence number at the start, or -1. Later files wait, or a writer could keep it going for ever.
	written map[string]bool  // the paths that it has committed
	bad     map[string]error // why a source was left out; nil once that is dealt with
}

func newMerger(j Job) *merger {
	return &merger{Job: j, horizon: -1, written: map[string]bool{}, bad: map[string]error{}}
}

func (m *merger) run(ctx context.Context) error {
	for fruitless := 0; ; {
		var w writer
		var runs [][]source
		err := m.read(ctx, func(t *meta.Table) error {
			small, err := m.survey(ctx, t)
			w, runs = writer{t, shapeOf(t.Schema)}, choose(small, targetOf(t))
			return err
		})
		if err != nil || len(runs) == 0 {
			return err
		}
		if fruitless == maxFruitless {
			for _, run := range runs {
				m.result.LeftAlone += len(run)
			}
			return nil
		}
		before := len(m.written)
		if err := m.pass(ctx, w, runs); err != nil {
			return err
		}
		if len(m.written) == before {
			fruitless++
		}
	}
}

// survey returns the small files that can be merged, and counts those that cannot.
func (m *merger) survey(ctx context.Context, t *meta.Table) (small []source, _ error) {
	if m.horizon < 0 {
		m.horizon = t.LastSequence
	}
	deletes := newDeletes()
	if err := deletes.include(ctx, t); err != nil {
		return nil, err
	}
	m.result.LeftAlone = 0
	half, times := targetOf(t)/2, map[string]int{}
	for entry, err := range table.Live(ctx, t) {
		if err != nil {
			return nil, err
		}
		file := entry.DataFile()
		isLate := entry.SequenceNum() > m.horizon && !m.written[file.FilePath()]
		if file.ContentType() != ice.EntryContentData || file.FileSizeBytes() >= half || isLate {
			continue
		}
		s := sourceOf(t, entry)
		times[s.Path]++
		why, isBad := m.bad[s.Path]
		if why != nil {
			m.report(s.Path, why)
		}
		if isBad || int(file.SpecID()) != t.SpecID || !isOurs(t, file) || deletes.mayApplyTo(s) {
			m.result.LeftAlone++
		} else {
			small = append(small, s)
		}
	}
	// A commit tells by counting whether its sources are all there, and a file that someone has added twice would upset that.
	once := slices.DeleteFunc(small, func(s source) bool { return times[s.Path] > 1 })
	m.result.LeftAlone += len(small) - len(once)
	return once, nil
}

// report is for a bad source that the table still has. Until then, one that was missing may only have been replaced by another program.
func (m *merger) report(path string, why error) {
	switch m.bad[path] = nil; {
	case errors.Is(why, errMisfit):
		m.Log.Debug("left a file alone", "table", m.Name, "reason", why)
	case len(m.faults) == maxFaults:
	case errors.Is(why, fs.ErrNotExist):
		m.faults = append(m.faults, chain.Permanentf("its file %q is missing", path))
	default:
		m.faults = append(m.faults, chain.Permanentf("%w", why))
	}
}

func (m *merger) pass(ctx context.Context, w writer, runs [][]source) error {
	var step []*merge
	var files int
	var size int64
	for i, run := range runs {
		merged, err := m.merge(ctx, w, run)
		if err != nil {
			w.discard(ctx, step)
			return err
		}
		if merged != nil {
			step, files, size = append(step, merged), files+len(run), size+sizeOf(run)
		}
		if len(step) == 0 || i < len(runs)-1 && files < maxSources && size < stepBytes && time.Since(step[0].Begun) < stepTime {
			continue
		}
		landed, err := m.commit(ctx, w, step)
		if m.count(landed); err != nil || len(landed) == 0 { // The rest of the runs are likely to be out of date too.
			return err
		}
		step, files, size = nil, 0, 0
	}
	return nil
}

// merge leaves out the bad sources. It returns nil if fewer than two remain.
func (m *merger) merge(ctx context.Context, w writer, run []source) (*merge, error) {
	isBad := func(err error) bool {
		bad, ok := errors.AsType[badSource](err)
		if ok {
			m.bad[bad.path] = bad
		}
		return ok
	}
	for screened := false; len(run) > 1; screened = true {
		merged, err := w.write(ctx, run)
		if !isBad(err) {
			return merged, err
		}
		// They seldom come alone, and the footers show most of them for less than a new start at each would cost.
		for i := 0; i < len(run) && !screened; i++ {
			if err := w.open(ctx, run[i], func(*parquetfile.File) error { return nil }); err != nil && !isBad(err) {
				return nil, err
			}
		}
		run = slices.DeleteFunc(slices.Clone(run), func(s source) bool { return m.bad[s.Path] != nil })
	}
	return nil, nil
}

// count leaves out a file that one pass wrote and the next merged.
func (m *merger) count(landed []*merge) {
	for _, merged := range landed {
		m.written[merged.Path] = true
		m.result.Written++
		for _, s := range merged.sources {
			if m.written[s.Path] {
				m.result.Written--
			} else {
				m.result.Merged++
			}
		}
	}
}
