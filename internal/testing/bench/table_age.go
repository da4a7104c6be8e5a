package main

import (
	"context"
	"fmt"
	"os"
)

// tableAge times the 100 commits around a table's 10,000th, and those around another's 100th. So many include the
// merging of manifests. The two tables take turns, so that a catalog's warming up and the machine's noise fall on both.
func (b *bench) tableAge(ctx context.Context) error {
	const title, mean, median, slowest = "A commit, by the table's age", "mean, ms", "median, ms", "slowest, ms"
	const window = 100
	ages := []int{100, max(200, int(10_000*b.scale))}
	r := results{}
	err := b.inBothPlaces(ctx, func(p place) error {
		fmt.Fprintln(os.Stderr, title+",", p)
		writers, millis := make([]*tableWriter, len(ages)), make([][]float64, len(ages))
		for i, age := range ages {
			var err error
			writers[i], err = p.writer(ctx, fmt.Sprint("age", age), 0)
			for done := 0; done < age-window/2 && err == nil; done++ {
				_, err = writers[i].commit(ctx)
			}
			if err != nil {
				return err
			}
		}
		for range window {
			for i, w := range writers {
				took, err := w.commit(ctx)
				if err != nil {
					return err
				}
				millis[i] = append(millis[i], microseconds(took)/1000)
			}
		}
		name := func(i int) string { return fmt.Sprintf("%s, commit %d", p, ages[i]) }
		for i, times := range millis {
			r.add(name(i), figures{mean: sum(times) / window, median: quantile(times, 0.5), slowest: quantile(times, 1)})
		}
		for _, unit := range []string{mean, median} {
			b.report.add(fmt.Sprintf("%s, %s: commit %d against %d (%s)", title, p, ages[0], ages[1], unit), r.median(name(0), unit), r.median(name(1), unit), 0.5)
		}
		return nil
	})
	r.print(title)
	return err
}

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}
