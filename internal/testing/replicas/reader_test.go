package replicas

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
)

// A reader is a task that keeps a copy of a topic. The test fails at once if it is given a record twice or
// out of turn, or an error that it does not expect.
type reader struct {
	p     *process
	topic *topic
	lease *lease.Lease // nil between leases
	pause func()       // stops the polling, and keeps the lease

	expects func(error) bool // it is set while nothing polls

	mu     sync.Mutex
	copies [][]string // the values that were marked, by partition and offset
	errs   []error    // the expected ones
}

func (p *process) newReader(topic *topic) *reader {
	return &reader{p: p, topic: topic, copies: make([][]string, len(topic.layout)), expects: func(error) bool { return false }}
}

func (r *reader) String() string { return r.topic.name + " in " + r.p.group }

// start polls in the background, with a new lease if there is none.
func (r *reader) start() {
	t := r.p.c.t
	t.Helper()
	if r.lease == nil {
		var err error
		r.lease, err = r.p.Acquire(kt.Context(t), r.p.key(r.topic), r.p.terms...)
		kt.Must(t, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var polling sync.WaitGroup
	polling.Go(func() {
		for ctx.Err() == nil {
			if err := r.take(r.lease.Poll(ctx, 0)); err != nil && ctx.Err() == nil {
				t.Errorf("%s: %v", r, err)
				return
			}
		}
	})
	r.pause = func() {
		cancel()
		polling.Wait()
	}
	t.Cleanup(r.pause)
}

func (r *reader) release() {
	r.pause()
	r.lease.Release()
	r.lease = nil
}

// take does with the result of a Poll what the documentation asks of a task.
func (r *reader) take(b lease.Batch, err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		if !r.expects(err) {
			return err
		}
		r.errs = append(r.errs, err)
		if loss, ok := errors.AsType[*kgo.ErrDataLoss](err); ok {
			kept := r.copies[loss.Partition]
			r.copies[loss.Partition] = kept[:min(int64(len(kept)), loss.ResetTo)]
		}
		return nil
	}
	if err := b.Mark(); errors.Is(err, lease.ErrClaimEnded) {
		return nil // The next claim gets these records again.
	} else if err != nil {
		return err
	}
	for _, record := range b.Records {
		kept := &r.copies[b.Claim.Partition()]
		if record.Topic != r.topic.name || record.Offset != int64(len(*kept)) {
			return fmt.Errorf("got offset %d of partition %d of %s, want offset %d", record.Offset, record.Partition, record.Topic, len(*kept))
		}
		*kept = append(*kept, string(record.Value))
	}
	return nil
}

func (r *reader) copyOf(partition int) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.copies[partition])
}

func (r *reader) errors() []error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.errs)
}
