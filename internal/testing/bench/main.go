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

// A measure prints its tables, and adds its ratios to the report.
type measure struct {
	name string
	take func(context.Context) error
}

func (b *bench) measures() []measure {
	return []measure{
		{"handoff", b.handOff},
		{"drain", b.drain},
		{"acquire", b.acquire},
		{"parquet", b.parquet},
		{"minio", b.minio},
		{"typed", b.typed},
		{"typedcost", b.typedCost},
		{"wide", b.wide},
		{"typedsize", b.typedSize},
		{"sparse", b.sparse},
		{"schemaids", b.schemaIDs},
		{"arrays", b.arrays},
		{"deepproto", b.deepProto},
		{"tablecost", b.tableCost},
		{"tablememory", b.tableMemory},
		{"tableage", b.tableAge},
		{"tablerivals", b.tableRivals},
		{"latency", b.latency},
		{"watch", b.watcherLatency},
		{"watchcost", b.watcherCost},
		{"far", b.far},
		{"seeks", b.seeks},
		{"topics", b.manyTopics},
		{"large", b.largeRecords},
		{"flat", b.flat},
		{"ranges", b.ranges},
		{"warm", b.warm},
		{"restarts", b.restarts},
	}
}

func names(measures []measure) string {
	var list []string
	for _, m := range measures {
		list = append(list, m.name)
	}
	return strings.Join(list, ",")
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
	only := flag.String("only", "", "the measures to take, of "+names(b.measures())+" (default all), or spark or connect")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this `file`")
	serve := flag.Bool("serve", false, "be the kfake process")
	first := flag.String("first-record", "", "be the process that reads one record of this `topic`")
	embedded := flag.Bool("embedded", false, "be a process that stores a topic with the library")
	shift := flag.String("shift", "", "be a process that commits to a table, as this `JSON` says")
	flag.IntVar(&b.rounds, "rounds", 5, "how often each contender runs, after once to warm up")
	flag.Float64Var(&b.scale, "scale", 1, "multiply the numbers of records")
	flag.StringVar(&b.filter, "contender", "", "run only contenders with this in their names, for profiling")
	flag.StringVar(&b.restartBroker, "restart-broker", "", "a shell `command` that restarts the broker of -brokers, for the measure restarts")
	// The heap is as Connect's own script sets it. The collector is the one that is made for throughput.
	flag.StringVar(&b.connectJava, "connect-java", "-Xms256m -Xmx2g -XX:+UseParallelGC", "the `options` of the JVM, for the measure connect")
	flag.Parse()
	if *serve {
		return serveKfake()
	}
	if b.rounds < 1 || b.scale <= 0 {
		return errors.New("-rounds and -scale must be above zero")
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	switch b.brokers = strings.Split(*brokers, ","); {
	case *first != "":
		return b.firstRecord(ctx, *first)
	case *embedded:
		return b.embedded(ctx, flag.Args())
	case *shift != "":
		return workShift(ctx, *shift)
	}
	measures := b.measures()
	if *only != "" { // These install a peer and take minutes, so they must be asked for by name.
		measures = append(measures, measure{"spark", b.spark}, measure{"connect", b.connect})
	}
	for name := range strings.SplitSeq(*only, ",") {
		if *only != "" && !slices.ContainsFunc(measures, func(m measure) bool { return m.name == name }) {
			return fmt.Errorf("-only: %q is none of %s", name, names(measures))
		}
	}
	if *brokers == "" {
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

	for _, m := range measures {
		if *only == "" || slices.Contains(strings.Split(*only, ","), m.name) {
			if err := m.take(ctx); err != nil {
				return fmt.Errorf("%s: %w", m.name, err)
			}
		}
	}
	b.report.print()
	return nil
}
