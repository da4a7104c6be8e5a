// Torture runs klease through random faults and checks its promises. See docs/torture.md.
//
//	go run ./internal/testing/torture -seed 1 -duration 2m
//
// It exits with 1 if a promise was broken or the run could not be made, and with 2 on a wrong call.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"
)

type options struct {
	seed                    uint64
	duration, drain         time.Duration
	records, kills, freezes int
	workers                 int
	kafka                   int // brokers; 0 is kfake
	minio                   bool
	port                    int
	protocol                string
	noFaults, lateCommits   bool
	keep, plants            bool

	// Set for a planted bug.
	program     string // what the workers run
	overwrite   bool
	calmCluster bool
}

func main() { os.Exit(run()) }

func run() int {
	// A closed pipe must not end the run before it has stopped its processes.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	var err error
	if len(os.Args) == 2 && os.Args[1] == workerArgument {
		err = runWorker(ctx)
	} else if o, wrong := parse(os.Args[1:]); wrong != nil {
		fmt.Fprintln(os.Stderr, "torture:", wrong)
		return 2
	} else if o.plants {
		err = catchPlants(ctx, o)
	} else {
		err = tortureOnce(ctx, o)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "torture:", err)
		return 1
	}
	return 0
}

func parse(args []string) (o options, err error) {
	flags := flag.NewFlagSet("torture", flag.ExitOnError)
	flags.Uint64Var(&o.seed, "seed", 0, "of the records, the faults and the workers' choices (default random)")
	flags.DurationVar(&o.duration, "duration", 2*time.Minute, "over which the records and the faults are spread")
	flags.DurationVar(&o.drain, "drain", 2*time.Minute, "for the workers to finish in, once the faults are over")
	flags.IntVar(&o.records, "records", 0, "go on until this many are acknowledged (default 1,000 a second, while the faults last)")
	flags.IntVar(&o.kills, "kills", 0, "go on until this many kill -9 (default one in 8s)")
	flags.IntVar(&o.freezes, "freezes", 0, "go on until this many SIGSTOP (default one in 15s)")
	flags.IntVar(&o.workers, "workers", 4, "processes, from 3 to 32")
	flags.IntVar(&o.kafka, "kafka", 0, "start Apache Kafka with this many `brokers`, 1 or 3 (default kfake)")
	flags.BoolVar(&o.minio, "minio", false, "store on MinIO and not in a folder; needs -kafka")
	flags.IntVar(&o.port, "port", 21000, "the first of 40 ports on 127.0.0.1")
	flags.StringVar(&o.protocol, "protocol", "cooperative", "of the groups: cooperative or kip848")
	flags.BoolVar(&o.noFaults, "no-faults", false, "apply no faults")
	flags.BoolVar(&o.lateCommits, "late-commits", false, "also deliver commits after their retries, which is known to break commit-rises")
	flags.BoolVar(&o.keep, "keep", false, "keep the files of a run that passes too")
	flags.BoolVar(&o.plants, "plants", false, "plant each known bug in turn, and fail unless it is caught")
	switch err := flags.Parse(args); {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("%q is not a flag", flags.Arg(0))
	case o.duration < time.Second || o.drain < time.Second:
		return o, errors.New("-duration and -drain must be 1s or more")
	case o.records < 0 || o.kills < 0 || o.freezes < 0:
		return o, errors.New("-records, -kills and -freezes cannot be negative")
	case o.workers < 3 || o.workers > 32:
		return o, errors.New("-workers must be from 3 to 32")
	case o.kafka != 0 && o.kafka != 1 && o.kafka != 3:
		return o, errors.New("-kafka must be 1 or 3")
	case o.minio && o.kafka == 0:
		return o, errors.New("-minio needs -kafka")
	case o.protocol != "cooperative" && o.protocol != "kip848":
		return o, errors.New("-protocol must be cooperative or kip848")
	case o.noFaults && (o.kills > 0 || o.freezes > 0 || o.lateCommits):
		return o, errors.New("-no-faults rules out -kills, -freezes and -late-commits")
	case o.plants && (o.kafka > 0 || o.noFaults || o.lateCommits):
		return o, errors.New("-plants runs on kfake, with faults of its own choosing")
	}
	if o.seed == 0 {
		o.seed = 1 + rand.Uint64N(1e9)
	}
	o.program, err = os.Executable()
	return o, err
}

func (o options) random(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(o.seed, stream)) }

// orOneIn returns n, or if that is zero, how many times every fits into the duration.
func (o options) orOneIn(n int, every time.Duration) int {
	if n > 0 {
		return n
	}
	return max(1, int(o.duration/every))
}

// pause reports whether all of d has passed.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// persist repeats op until it succeeds, for up to patience.
func persist(ctx context.Context, patience time.Duration, op func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		if err := op(ctx); err == nil || !pause(ctx, 200*time.Millisecond) {
			return err
		}
	}
}
