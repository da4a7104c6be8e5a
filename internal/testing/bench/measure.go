package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"runtime"
	"runtime/metrics"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"time"
)

// A bench is one run of the command.
type bench struct {
	brokers []string
	rounds  int
	scale   float64
	filter  string
	topics  map[string]*topic
	groups  int
	report  report

	restartBroker string // a shell command
	connectJava   string // options, with spaces between them
}

// figures are one run's results, by unit.
type figures map[string]float64

// The units that several measures share.
const (
	rate     = "million records/s"
	cpu      = "CPU s/million"
	allocs   = "allocations/record"
	micros   = "µs"
	peakHeap = "peak live heap, MiB"
)

type contender struct {
	name string
	run  func(context.Context) (figures, error)
}

// results are every round's figures, by contender and unit.
type results map[string]map[string][]float64

func (r results) median(name, unit string) float64 { return quantile(r[name][unit], 0.5) }

func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}

// race runs the contenders in turn, round after round, each round starting with the next one.
// Round 0 is not counted: whoever comes first pays for a cold broker and for memory that was never touched.
func (b *bench) race(ctx context.Context, title string, contenders ...contender) (results, error) {
	fmt.Fprintln(os.Stderr, title)
	contenders = slices.DeleteFunc(contenders, func(c contender) bool { return !strings.Contains(c.name, b.filter) })
	all := results{}
	for round := range 1 + b.rounds {
		for i := range contenders {
			c := contenders[(round+i)%len(contenders)]
			runtime.GC()
			runtime.GC() // The second empties what the last contender left in a sync.Pool.
			var f figures
			var err error
			limited, cancel := context.WithTimeout(ctx, 5*time.Minute)
			pprof.Do(limited, pprof.Labels("contender", c.name), func(ctx context.Context) { f, err = c.run(ctx) })
			cancel()
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			if round > 0 {
				all.add(c.name, f)
			}
		}
	}
	all.print(title)
	return all, nil
}

func (r results) add(name string, f figures) {
	if r[name] == nil {
		r[name] = map[string][]float64{}
	}
	for unit, value := range f {
		r[name][unit] = append(r[name][unit], value)
	}
}

// print writes a Markdown table.
func (r results) print(title string) {
	units := map[string]bool{}
	for _, byUnit := range r {
		for unit := range byUnit {
			units[unit] = true
		}
	}
	columns := slices.Sorted(maps.Keys(units))
	fmt.Printf("\n| %s | %s |\n|---%s|\n", title, strings.Join(columns, " | "), strings.Repeat("|---", len(columns)))
	for _, name := range slices.Sorted(maps.Keys(r)) {
		fmt.Print("| ", name)
		for _, unit := range columns {
			fmt.Print(" | ", spread(r[name][unit]))
		}
		fmt.Println(" |")
	}
}

// spread gives the median, and the range if there is one.
func spread(values []float64) string {
	if len(values) == 0 {
		return ""
	}
	low, high := number(slices.Min(values)), number(slices.Max(values))
	if low == high {
		return low
	}
	return fmt.Sprintf("%s (%s–%s)", number(quantile(values, 0.5)), low, high)
}

func number(v float64) string {
	switch {
	case v >= 1000:
		return fmt.Sprintf("%.0f", v)
	case v < 0.01 && v > 0:
		return fmt.Sprintf("%.3f", v)
	}
	return fmt.Sprintf("%.3g", v)
}

// A meter notes what this process has used so far.
type meter struct {
	at      time.Time
	cpu     time.Duration
	objects uint64
}

func startMeter() meter {
	return meter{time.Now(), cpuTime(), readMetric("/gc/heap/allocs:objects") + readMetric("/gc/heap/tiny/allocs:objects")}
}

func readMetric(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// per returns the cost of each of n records since the meter started.
func (m meter) per(n int) figures {
	now, millions := startMeter(), float64(n)/1e6
	return figures{
		rate:   millions / now.at.Sub(m.at).Seconds(),
		cpu:    (now.cpu - m.cpu).Seconds() / millions,
		allocs: float64(now.objects-m.objects) / float64(n),
	}
}

// withPeakHeap adds the peak of the live heap to work's figures.
func withPeakHeap(work func() (figures, error)) (figures, error) {
	var peak uint64
	stop := every(20*time.Millisecond, func() { peak = max(peak, readMetric("/gc/heap/live:bytes")) })
	f, err := work()
	stop()
	if err == nil {
		f[peakHeap] = float64(peak) / (1 << 20)
	}
	return f, err
}

// every calls do in the background until stop, which waits for it.
func every(interval time.Duration, do func()) (stop func()) {
	var running sync.WaitGroup
	done := make(chan struct{})
	running.Go(func() {
		for tick := time.Tick(interval); ; {
			select {
			case <-tick:
				do()
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		running.Wait()
	}
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
