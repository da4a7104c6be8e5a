package ingest

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"
)

const (
	// DefaultMemory is for open segments, if --memory is not given and the cgroup has room for it.
	DefaultMemory = 256 << 20
	leastMemory   = 16 << 20

	// fetchMemory is for what all topics together have fetched, and not yet copied into segments.
	fetchMemory = 64 << 20

	// The heap needs so much beyond --memory: for fetches and garbage, and for the encoder that each core adds.
	heapBase, heapPerCore = 144 << 20, 24 << 20

	// outsideHeap is for the program's code, and for the garbage collector overshooting its limit.
	outsideHeap = 64 << 20
)

// A footprint is what decides how much memory the process takes.
type footprint struct {
	segments int64
	cores    int
}

func (f footprint) heap() int64  { return f.segments + heapBase + int64(f.cores)*heapPerCore }
func (f footprint) total() int64 { return f.heap() + outsideHeap }

// within shrinks what the user has left open until it fits a limit. Cores go first, since a container with
// no CPU limit sees all those of its node.
func (f footprint) within(limit int64, segmentsGiven, coresGiven bool) (footprint, error) {
	for !coresGiven && f.cores > 2 && f.total() > limit {
		f.cores--
	}
	over := f.total() - limit
	if over <= 0 {
		return f, nil
	}
	fitting := (f.segments - over) &^ (1<<20 - 1)
	if !segmentsGiven && fitting >= leastMemory {
		return footprint{fitting, f.cores}, nil
	}
	advice := "raise the limit"
	if fitting >= leastMemory {
		advice += ", or give --memory " + mebibytes(fitting)
	} else if f.cores > 1 {
		advice += ", or lower GOMAXPROCS"
	}
	if !segmentsGiven {
		f.segments = leastMemory
	}
	return f, fmt.Errorf("--memory %s on %d cores needs %s in all, and this container's memory limit is %s; %s",
		mebibytes(f.segments), f.cores, mebibytes(f.total()), mebibytes(limit), advice)
}

func mebibytes(n int64) string { return humanize.Ftoa(math.Round(float64(n)/(1<<20)*100)/100) + "MiB" }

// FitMemory makes the process fit its cgroup's memory limit, and returns what open segments may take.
// That is less than wanted only if the user has not given it. Without this, the kernel would kill the process at every backlog.
func FitMemory(wanted int64, given bool) (int64, error) {
	cores := runtime.GOMAXPROCS(0)
	f, err := footprint{wanted, cores}.within(cgroupLimit(), given, os.Getenv("GOMAXPROCS") != "")
	if f.cores < cores {
		runtime.GOMAXPROCS(f.cores)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(f.heap())
	}
	return f.segments, err
}

// LimitHeap is FitMemory for a command that has no open segments. That may need far less than run does, so no limit is refused.
func LimitHeap() { _, _ = FitMemory(DefaultMemory, false) }

func cgroupLimit() int64 {
	limit, err := memlimit.FromCgroup()
	if err != nil { // There is no limit, or this is not Linux.
		return math.MaxInt64
	}
	return int64(min(limit, math.MaxInt64))
}
