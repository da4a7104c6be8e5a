// Command bench measures klease beside its peers, interleaved in one run, with the broker in
// another process. docs/performance.md gives the method. It is a module of its own so that the
// peers stay out of klease's go.mod.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"strings"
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
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	b := &bench{topics: map[string]*topic{}}
	brokers := flag.String("brokers", "", "an Apache Kafka to use, in place of kfake")
	only := flag.String("only", "", "the measures to take, of handoff,drain,acquire,parquet,latency,flat (default all)")
	chart := flag.String("chart", "", "write the ratios to this SVG `file`")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this `file`")
	serve := flag.Bool("serve", false, "be the kfake process")
	flag.IntVar(&b.rounds, "rounds", 5, "how often each contender runs, after once to warm up")
	flag.Float64Var(&b.scale, "scale", 1, "multiply the numbers of records")
	flag.StringVar(&b.filter, "contender", "", "run only contenders with this in their names, for profiling")
	flag.Parse()
	if *serve {
		return serveKfake()
	}
	if b.rounds < 1 || b.scale <= 0 {
		return errors.New("-rounds and -scale must be above zero")
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if b.brokers = strings.Split(*brokers, ","); *brokers == "" {
		var stopBroker func()
		if b.brokers, stopBroker, err = startKfake(ctx); err != nil {
			return err
		}
		defer stopBroker()
	}
	defer b.deleteTopics()
	if *profile != "" {
		f, createErr := os.Create(*profile)
		if createErr != nil {
			return createErr
		}
		defer func() {
			pprof.StopCPUProfile()
			err = errors.Join(err, f.Close())
		}()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
	}

	for _, m := range []struct {
		name string
		take func(context.Context) error
	}{{"handoff", b.handOff}, {"drain", b.drain}, {"acquire", b.acquire}, {"parquet", b.parquet}, {"latency", b.latency}, {"flat", b.flat}} {
		if *only == "" || slices.Contains(strings.Split(*only, ","), m.name) {
			if err := m.take(ctx); err != nil {
				return fmt.Errorf("%s: %w", m.name, err)
			}
		}
	}
	b.report.print()
	if *chart != "" {
		return os.WriteFile(*chart, b.report.chart(), 0o644)
	}
	return nil
}
