// Command soak measures klease over a long time and at scale. It prints its figures, and exits with 1
// if one is out of bounds. The broker is kfake in a child process, so it counts in none of them.
// It needs Linux, for /proc.
//
//	soak churn    acquire, release and reap for 30 minutes; nothing may grow
//	soak keys     1,000 keys in one pool, and the cost of an idle consumer
//	soak memory   klease run on 100 and on 1,000 partitions, into a slow store
//	soak expand   klease run on records that unpack to far more than they take on the wire
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() { os.Exit(run(os.Args[1:])) }

// A mode declares its flags, and returns what to run once they are parsed.
type mode func(*flag.FlagSet) func(context.Context) error

func run(args []string) int {
	modes := map[string]mode{"churn": churnMode, "keys": keysMode, "memory": memoryMode, "expand": expandMode, "broker": brokerMode}
	if len(args) == 0 || modes[args[0]] == nil {
		fmt.Fprintln(os.Stderr, "usage: soak churn|keys|memory|expand [-h] [flags]")
		return 2
	}
	flags := flag.NewFlagSet(args[0], flag.ExitOnError)
	measure := modes[args[0]](flags)
	_ = flags.Parse(args[1:]) // It exits on an error.

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := measure(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		return 1
	}
	return 0
}

// A verdict collects the bounds that were broken.
type verdict []error

func (v *verdict) atMost(what string, got, bound float64) {
	word := "ok"
	if got > bound {
		word = "BROKEN"
		*v = append(*v, fmt.Errorf("%s is %.2f, over its bound of %.2f", what, got, bound))
	}
	fmt.Printf("%-6s  %-52s %10.2f  (at most %g)\n", word, what, got, bound)
}

func (v *verdict) err() error { return errors.Join(*v...) }
