package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/procfs"

	"github.com/klease-io/klease/metrics"
	"github.com/klease-io/klease/pool"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// usage is what this process holds once the garbage is gone.
type usage struct {
	goroutines, descriptors float64
	heap, stacks, resident  float64 // bytes
}

func measureUsage() (usage, error) {
	runtime.GC() // A sync.Pool empties on the second collection.
	debug.FreeOSMemory()
	var mem runtime.MemStats
	runtime.ReadMemStats(&mem)
	self, err := procfs.Self()
	if err != nil {
		return usage{}, fmt.Errorf("measuring this process: %w", err)
	}
	descriptors, err := self.FileDescriptorsLen()
	status, statusErr := self.NewStatus()
	return usage{
		goroutines: float64(runtime.NumGoroutine()), descriptors: float64(descriptors),
		heap: float64(mem.HeapAlloc), stacks: float64(mem.StackInuse), resident: float64(status.VmRSS),
	}, errors.Join(err, statusErr)
}

// cpuSeconds returns the processor time that this process has used.
func cpuSeconds() (float64, error) {
	self, err := procfs.Self()
	if err != nil {
		return 0, err
	}
	stat, err := self.Stat()
	return stat.CPUTime(), err
}

// A watchedPool is a pool with metrics on.
type watchedPool struct {
	*pool.Pool
	registry *prometheus.Registry
}

func newWatchedPool(cfg pool.Config) (watchedPool, error) {
	p, err := pool.New(cfg)
	if err != nil {
		return watchedPool{}, err
	}
	w := watchedPool{p, prometheus.NewRegistry()}
	return w, metrics.Register(w.registry, p)
}

// scrape returns the number of series, where a histogram counts as one.
func (p watchedPool) scrape() (series int, err error) {
	families, err := p.registry.Gather()
	for _, f := range families {
		series += len(f.GetMetric())
	}
	return series, err
}

// task is one holder's work: it reads a batch, commits it and releases.
func (p watchedPool) task(ctx context.Context, key pool.Key, maxRecords int, mark bool) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	l, err := p.Acquire(ctx, key)
	if err != nil {
		return err
	}
	defer l.Release()
	b, err := l.Poll(ctx, maxRecords)
	if err != nil || !mark {
		return err
	}
	return errors.Join(b.Mark(), l.Commit(ctx))
}
