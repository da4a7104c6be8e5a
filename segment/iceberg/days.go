package iceberg

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/iceberg/rows"
	"github.com/klease-io/klease/internal/iceberg/table"
	"github.com/klease-io/klease/internal/storage/spool"
)

const (
	// maxDays limits a segment's files. More than 27 years in one segment means that the timestamps are noise.
	maxDays = 10_000
	// sortBytes is the least room for sorting records by day. A large segment gets a sixteenth of its size.
	sortBytes = 8 << 20
)

// days gives out a segment's records day by day, so that one file is open at a time however many days there are.
type days struct {
	records     iter.Seq2[*kgo.Record, error]
	partitioned bool
	sizes       map[table.Day]*int
	total       int
}

func countDays(records iter.Seq2[*kgo.Record, error], partitioned bool) (*days, error) {
	d := &days{records: records, partitioned: partitioned, sizes: map[table.Day]*int{}}
	var latest table.Day
	var size *int
	for r, err := range records {
		if err != nil {
			return nil, err
		}
		if day := d.dayOf(r); day != latest || size == nil {
			if latest, size = day, d.sizes[day]; size == nil {
				size = new(int)
				d.sizes[day] = size
			}
			if len(d.sizes) > maxDays {
				return nil, fmt.Errorf("the timestamps of one segment are on more than %d days, and each day needs a file; "+
					"give a lower --segment-rows (Config.MaxRows), or a table that is not partitioned", maxDays)
			}
		}
		n := spool.SizeOf(r)
		*size, d.total = *size+n, d.total+n
	}
	return d, nil
}

func (d *days) dayOf(r *kgo.Record) table.Day {
	if micros, ok := rows.Micros(r.Timestamp); ok && d.partitioned {
		return table.DayAt(micros)
	}
	return table.NoDay
}

// each calls write for every day in order. It goes over the records once for a large day, and once for
// each run of small days that fit in memory together, which makes some thirty times at most.
func (d *days) each(write func(table.Day, iter.Seq2[*kgo.Record, error]) error) error {
	room := max(sortBytes, d.total/16)
	var buffer spool.Buffer
	for left := slices.Sorted(maps.Keys(d.sizes)); len(left) > 0; {
		n, size := 1, *d.sizes[left[0]]
		for ; n < len(left) && size+*d.sizes[left[n]] <= room; n++ {
			size += *d.sizes[left[n]]
		}
		var err error
		if n == 1 {
			err = write(left[0], d.within(left[0], left[0]))
		} else {
			buffer.Reset(min(room, d.total))
			err = d.sort(left[:n], &buffer, write)
		}
		if left = left[n:]; err != nil {
			return err
		}
	}
	return nil
}

func (d *days) within(first, last table.Day) iter.Seq2[*kgo.Record, error] {
	if len(d.sizes) == 1 {
		return d.records
	}
	return func(yield func(*kgo.Record, error) bool) {
		for r, err := range d.records {
			if (err != nil || first <= d.dayOf(r) && d.dayOf(r) <= last) && !yield(r, err) {
				return
			}
		}
	}
}

func (d *days) sort(run []table.Day, buffer *spool.Buffer, write func(table.Day, iter.Seq2[*kgo.Record, error]) error) error {
	places := map[table.Day][]int{}
	for r, err := range d.within(run[0], run[len(run)-1]) {
		if err != nil {
			return unencodable(err)
		}
		day := d.dayOf(r)
		places[day] = append(places[day], buffer.Add(r))
	}
	for _, day := range run {
		err := write(day, func(yield func(*kgo.Record, error) bool) {
			for _, place := range places[day] {
				if !yield(buffer.At(place), nil) {
					return
				}
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}
