// Torture runs klease through random faults and checks its promises. See docs/torture.md.
//
//	go run ./internal/testing/torture -seed 1 -duration 2m
//
// It exits with 1 if a promise was broken or the run could not be made, and with 2 on a wrong call.
// Under go run -race, a race in a worker is a broken promise.
//
// Use -kafka for many kills with -commands: kfake starts a rebalance's timeout anew at each join, so their group can stall.
// A run fails with no verdict if a broker takes over three minutes to start, as when several runs share two cores.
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

	"github.com/klease-io/klease/internal/testing/torture/worker"
)

type options struct {
	seed                     uint64
	duration, drain          time.Duration
	records, kills, freezes  int
	workers, commands        int
	topics                   int // beside the main one
	backlog                  int // MiB
	kafka                    int // brokers; 0 is kfake
	minio                    bool
	table, catalog           bool
	snapshotAge              time.Duration // past which the table drops them; 0 for its defaults
	port                     int
	protocol                 worker.Protocol
	grace                    time.Duration
	typed, controlled, turns bool
	static, retry            bool
	retention, compaction    bool
	prune                    time.Duration // the age at which segments are pruned
	leaderMoves, rebalances  time.Duration // the longest gap between two, on top of the other faults
	noFaults, lateCommits    bool
	keep, plants             bool
	plant                    string

	// Set for a planted bug.
	program, klease          string // what the workers run, and the klease command
	overwrite                bool
	calmCluster, calmWorkers bool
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
	flags.IntVar(&o.backlog, "backlog", 0, "write this many `MiB` before the workers start, and give them large segments and little memory; 256 or more")
	flags.IntVar(&o.kills, "kills", 0, "go on until this many kill -9 (default one in 8s)")
	flags.IntVar(&o.freezes, "freezes", 0, "go on until this many SIGSTOP (default one in 15s)")
	flags.IntVar(&o.workers, "workers", 4, "processes, from 3 to 32")
	flags.IntVar(&o.commands, "commands", 0, "processes of klease run beside them, or with -controller of klease worker; up to 8")
	flags.IntVar(&o.topics, "topics", 0, "have each worker store this many further topics, through the same connections and groups; up to 1000")
	flags.IntVar(&o.kafka, "kafka", 0, "start Apache Kafka with this many `brokers`, 1 or 3 (default kfake)")
	flags.BoolVar(&o.minio, "minio", false, "store on MinIO and not in a folder; needs -kafka")
	flags.BoolVar(&o.table, "table", false, "write an Iceberg table in place of segments, with klease compact beside the writers")
	flags.BoolVar(&o.catalog, "catalog", false, "keep the table in Iceberg's own REST catalog; needs -table and -kafka")
	flags.DurationVar(&o.snapshotAge, "expire", 0, "make the table beforehand, to keep its snapshots for this `age`, and one earlier version of its metadata")
	flags.IntVar(&o.port, "port", 21000, "the first of 40 ports on 127.0.0.1, or with -plants of 160")
	flags.StringVar((*string)(&o.protocol), "protocol", "cooperative", "of the groups: cooperative, eager or kip848")
	flags.BoolVar(&o.static, "static", false, "give each worker an instance ID, which it keeps through its lives")
	flags.DurationVar(&o.grace, "grace", 0, "that the workers have to save their work in before a revoke")
	flags.BoolVar(&o.controlled, "controller", false, "have a controller hand ranges to the builders, in place of their group")
	flags.BoolVar(&o.turns, "turns", false, "have a controller move chosen partitions between the lease workers and back, in place of their group")
	flags.BoolVar(&o.typed, "typed", false, "store typed columns, from two versions of an Avro schema and a registry that comes and goes")
	flags.BoolVar(&o.retry, "retry", false, "run package retry too, in a third group")
	flags.BoolVar(&o.retention, "retention", false, "delete records from the log, also unread ones")
	flags.BoolVar(&o.compaction, "compaction", false, "compact the topic; needs -kafka")
	flags.DurationVar(&o.prune, "prune", 0, "run klease prune beside the writers, for segments of this `age`; 2s or more, and under 4s for a freeze to outlast it")
	flags.DurationVar(&o.leaderMoves, "leader-moves", 0, "also move the partitions' leaders at least this often")
	flags.DurationVar(&o.rebalances, "rebalances", 0, "also have a stranger join or leave the groups at least this often")
	flags.BoolVar(&o.noFaults, "no-faults", false, "apply no faults")
	flags.BoolVar(&o.lateCommits, "late-commits", false, "also deliver commits after their retries, on a quiet topic")
	flags.BoolVar(&o.keep, "keep", false, "keep the files of a run that passes too")
	flags.BoolVar(&o.plants, "plants", false, "plant known bugs in turn, and fail unless each is caught")
	flags.StringVar(&o.plant, "plant", "", "with -plants, the bugs with this `text` in their names, slow ones too")
	switch err := flags.Parse(args); {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("%q is not a flag", flags.Arg(0))
	case o.duration < time.Second || o.drain < time.Second:
		return o, errors.New("-duration and -drain must be 1s or more")
	case o.records < 0 || o.kills < 0 || o.freezes < 0:
		return o, errors.New("-records, -kills and -freezes cannot be negative")
	case o.backlog != 0 && o.backlog < 256:
		return o, errors.New("-backlog must be 256 or more, to fill the segments")
	case o.backlog > 0 && (o.controlled || o.commands > 0 || o.retention || o.compaction || o.lateCommits):
		return o, errors.New("-backlog rules out -controller, -commands, -retention, -compaction and -late-commits")
	case o.workers < 3 || o.workers > 32:
		return o, errors.New("-workers must be from 3 to 32")
	case o.commands < 0 || o.commands > 8:
		return o, errors.New("-commands must be from 0 to 8")
	case o.topics < 0 || o.topics > 1000:
		return o, errors.New("-topics must be from 0 to 1000")
	case o.topics > 0 && (o.controlled || o.turns):
		return o, errors.New("-topics rules out -controller and -turns")
	case o.retry && (o.retention || o.compaction):
		return o, errors.New("-retry rules out -retention and -compaction")
	case o.prune != 0 && o.prune < 2*time.Second:
		return o, errors.New("-prune must be 2s or more, for the harness to read each segment first")
	case o.turns && o.lateCommits:
		return o, errors.New("-turns rules out -late-commits")
	case o.kafka != 0 && o.kafka != 1 && o.kafka != 3:
		return o, errors.New("-kafka must be 1 or 3")
	case o.minio && o.kafka == 0:
		return o, errors.New("-minio needs -kafka")
	case !o.table && (o.catalog || o.snapshotAge != 0):
		return o, errors.New("-catalog and -expire need -table")
	case o.catalog && o.kafka == 0:
		return o, errors.New("-catalog needs -kafka")
	case o.snapshotAge != 0 && o.snapshotAge < time.Millisecond:
		return o, errors.New("-expire must be 1ms or more")
	case o.table && (o.backlog > 0 || o.topics > 0 || o.prune > 0 || o.retention || o.compaction || o.controlled && o.commands > 0):
		return o, errors.New("-table rules out -backlog, -topics, -prune, -retention, -compaction, and -commands with -controller")
	case o.compaction && o.kafka == 0:
		return o, errors.New("-compaction needs -kafka, since kfake's cleaner hides committed records from any client")
	case o.protocol.Option() == nil:
		return o, errors.New("-protocol must be cooperative, eager or kip848")
	case o.grace < 0 || o.leaderMoves < 0 || o.rebalances < 0:
		return o, errors.New("-grace, -leader-moves and -rebalances cannot be negative")
	case o.leaderMoves > 0 && o.kafka == 1:
		return o, errors.New("-leader-moves needs more than one broker")
	case o.noFaults && (o.kills > 0 || o.freezes > 0 || o.lateCommits || o.leaderMoves > 0 || o.rebalances > 0 || o.retention || o.compaction):
		return o, errors.New("-no-faults rules out -kills, -freezes, -late-commits, -leader-moves, -rebalances, -retention and -compaction")
	case o.plant != "" && !o.plants:
		return o, errors.New("-plant needs -plants")
	case o.plants && (o.kafka > 0 || o.noFaults || o.lateCommits):
		return o, errors.New("-plants chooses its own brokers and faults")
	}
	if o.seed == 0 {
		o.seed = 1 + rand.Uint64N(1e9)
	}
	o.program, err = os.Executable()
	return o, err
}

func (o options) random(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(o.seed, stream)) }

// orOneIn returns n if it is not zero, and otherwise the duration divided by every.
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
