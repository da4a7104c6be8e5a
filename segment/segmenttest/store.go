package segmenttest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/segment"
)

const (
	racers = 8

	// Object stores upload in parts above some 8 MiB, and list 1,000 names at a time.
	largeBytes = 9 << 20
	manyFiles  = 1_010
)

// CheckStore creates, opens and lists files. It returns nil if store keeps every rule.
//
// A Store cannot delete, so give it one that you can throw away: it leaves
// about 1,050 files and 20 MiB in a new folder whose name starts with "segmenttest-".
func CheckStore(ctx context.Context, store segment.Store) error {
	c := storeCheck{ctx, store, "segmenttest-" + rand.Text() + "/"}
	return checkAll([]rule{
		{"a file reads back as it was written", c.readsBack},
		{"a missing file gives fs.ErrNotExist", func() error { return c.isAbsent("never/created") }},
		{"a taken name gives fs.ErrExist and keeps its file", c.takenName},
		{"of writers that race for a name, one wins", c.races},
		{"a file appears whole or not at all", c.appearsWhole},
		{"a failed write leaves no file", c.failedWrite},
		{"a cancelled Create leaves no file", c.cancelled},
		{"List gives whole names in byte order", c.listOrder},
		{"List goes on past a page", c.listPages},
	})
}

// A storeCheck's methods take and give names without the root.
type storeCheck struct {
	ctx   context.Context
	store segment.Store
	root  string
}

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.Read(b) // never fails
	return b
}

// writeInPieces reuses its buffer, as an io.Writer's caller may.
func writeInPieces(w io.Writer, data []byte) error {
	buffer := make([]byte, min(len(data), 100_000))
	for piece := range slices.Chunk(data, 100_000) {
		if _, err := w.Write(buffer[:copy(buffer, piece)]); err != nil {
			return err
		}
	}
	return nil
}

func (c storeCheck) create(name string, data []byte) error {
	return c.store.Create(c.ctx, c.root+name, func(w io.Writer) error { return writeInPieces(w, data) })
}

func (c storeCheck) list(prefix, after string) (names []string, _ error) {
	if after != "" {
		after = c.root + after
	}
	for name, err := range c.store.List(c.ctx, c.root+prefix, after) {
		if err != nil {
			return nil, err
		}
		if len(name) < len(c.root) || name[:len(c.root)] != c.root {
			return nil, fmt.Errorf("List(%q) gave %q", c.root+prefix, name)
		}
		names = append(names, name[len(c.root):])
	}
	return names, nil
}

// holds reads a file whole, in part and past its end.
func (c storeCheck) holds(name string, want []byte) (err error) {
	f, err := c.store.Open(c.ctx, c.root+name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	size := len(want)
	if f.Size() != int64(size) {
		return fmt.Errorf("%s has %d bytes, want %d", name, f.Size(), size)
	}
	for _, r := range []struct{ offset, length int }{{0, size}, {size / 3, size / 3}, {size / 2, size + 1}, {size, 1}} {
		got, part := make([]byte, r.length), want[r.offset:min(size, r.offset+r.length)]
		n, err := f.ReadAt(got, int64(r.offset))
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return err
		case !bytes.Equal(got[:n], part):
			return fmt.Errorf("%s has other bytes at %d than were written", name, r.offset)
		case n < r.length && err == nil:
			return fmt.Errorf("ReadAt past the end of %s did not give io.EOF", name)
		}
	}
	return nil
}

// isAbsent needs a name that has a folder to itself, so that it also finds temporary files in a listing.
func (c storeCheck) isAbsent(name string) error {
	f, err := c.store.Open(c.ctx, c.root+name)
	if err == nil {
		_ = f.Close() // opening it was the fault
	}
	if err := expect("Open of "+name, err, fs.ErrNotExist); err != nil {
		return err
	}
	names, err := c.list(path.Dir(name)+"/", "")
	if len(names) > 0 {
		return fmt.Errorf("the listing has %q", names)
	}
	return err
}

func (c storeCheck) readsBack() error {
	for _, size := range []int{0, 1, 300_000} {
		name, data := fmt.Sprintf("my.topic/partition=0/my.topic+0+%020d.test", size), noise(size)
		if err := c.create(name, data); err != nil {
			return err
		}
		if err := c.holds(name, data); err != nil {
			return err
		}
	}
	return nil
}

func (c storeCheck) takenName() error {
	first := noise(100)
	if err := c.create("taken", first); err != nil {
		return err
	}
	return errors.Join(
		expect("a second Create", c.create("taken", noise(100)), fs.ErrExist),
		expect("a second Create of the same bytes", c.create("taken", first), fs.ErrExist),
		expect("a second Create of a large file", c.create("taken", noise(largeBytes)), fs.ErrExist),
		c.holds("taken", first),
	)
}

func (c storeCheck) races() error {
	for round := range 10 {
		if err := c.race(fmt.Sprint("race/", round), 1_000); err != nil {
			return err
		}
	}
	return c.race("race/large", largeBytes)
}

func (c storeCheck) race(name string, size int) error {
	var (
		writers sync.WaitGroup
		start   = make(chan struct{})
		data    = noise(size + racers) // each writer starts one byte further in
		results [racers]error
	)
	for i := range racers {
		writers.Go(func() {
			<-start
			results[i] = c.create(name, data[i:][:size])
		})
	}
	close(start)
	writers.Wait()

	var winners []int
	for i, err := range results {
		if err == nil {
			winners = append(winners, i)
		} else if !errors.Is(err, fs.ErrExist) {
			// A store may answer a race with "try again". Now that it is over, there is no excuse.
			if err := expect("Create after the race", c.create(name, nil), fs.ErrExist); err != nil {
				return errors.Join(err, results[i])
			}
		}
	}
	if len(winners) != 1 {
		return fmt.Errorf("%d of %d writers of %d bytes won", len(winners), racers, size)
	}
	return c.holds(name, data[winners[0]:][:size])
}

func (c storeCheck) appearsWhole() error {
	const name = "unfinished/file"
	data := noise(largeBytes)
	err := c.store.Create(c.ctx, c.root+name, func(w io.Writer) error {
		if err := writeInPieces(w, data); err != nil {
			return err
		}
		return c.isAbsent(name)
	})
	if err != nil {
		return err
	}
	return c.holds(name, data)
}

func (c storeCheck) failedWrite() error {
	return c.interrupt("failed", errPlanted, func(context.CancelFunc) error { return errPlanted })
}

func (c storeCheck) cancelled() error {
	return c.interrupt("cancelled", context.Canceled, func(cancel context.CancelFunc) error {
		cancel()
		return nil
	})
}

// interrupt ends the write function of a small and of a large file with stop.
func (c storeCheck) interrupt(folder string, want error, stop func(context.CancelFunc) error) error {
	for _, size := range []int{100, largeBytes} {
		name := fmt.Sprintf("%s-%d/file", folder, size)
		ctx, cancel := context.WithCancel(c.ctx)
		err := c.store.Create(ctx, c.root+name, func(w io.Writer) error {
			if err := writeInPieces(w, noise(size)); err != nil {
				return err
			}
			return stop(cancel)
		})
		cancel()
		if err := errors.Join(expect("Create", err, want), c.isAbsent(name)); err != nil {
			return err
		}
		if err := c.create(name, nil); err != nil {
			return fmt.Errorf("the name is not free afterwards: %w", err)
		}
	}
	return nil
}

func (c storeCheck) listOrder() error {
	// A walk that sorts each folder would put a/ before a+1 and a.b/.
	names := []string{"order/B", "order/_c", "order/a+1", "order/a.b/x", "order/a/p=1/x", "order/a/p=10/x", "order/a/p=2/x", "order/a0", "order0"}
	for _, name := range slices.Backward(names) {
		if err := c.create(name, nil); err != nil {
			return err
		}
	}
	return errors.Join(
		c.lists("order", "", names),
		c.lists("order/", "", names[:8]),
		c.lists("order/a", "", names[2:8]),
		c.lists("order/a/p=1", "", names[4:6]),
		c.lists("order/a0", "", names[7:8]),
		c.lists("order/", "order/a+1", names[3:8]),
		c.lists("order/", "order/a/p=10", names[5:8]),
		c.lists("order/a/", "order/B", names[4:7]),
		c.lists("order/a/", "order/z", nil),
		c.lists("order/none/", "", nil),
		stopsAtOnce(c.store.List(c.ctx, c.root+"order/", "")),
	)
}

func (c storeCheck) listPages() error {
	var group errgroup.Group
	group.SetLimit(racers)
	names := make([]string, manyFiles)
	for i := range names {
		names[i] = fmt.Sprintf("many/t+0+%020d", i)
		group.Go(func() error { return c.create(names[i], nil) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return errors.Join(
		c.lists("many/t+0+", "", names),
		c.lists("many/t+0+", names[2], names[3:]),
		c.lists("many/t+0+", names[manyFiles-2], names[manyFiles-1:]),
	)
}

func (c storeCheck) lists(prefix, after string, want []string) error {
	got, err := c.list(prefix, after)
	if err != nil || slices.Equal(got, want) {
		return err
	}
	const shown = 10
	return fmt.Errorf("List(%q, %q) gave %d names, from %q; want %d, from %q",
		prefix, after, len(got), got[:min(len(got), shown)], len(want), want[:min(len(want), shown)])
}
