// Package registry looks schemas up, and tells a schema that does not exist from a registry that cannot say.
//
//   - Only the registry's own answer makes an ID [Unusable]. Any other failure matches segment.ErrUnavailable.
//   - That an ID is unknown is never remembered past one segment, since it may be registered at any time.
//   - Bytes that merely look like IDs cost a bounded number of requests, and no memory.
package registry

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/sync/semaphore"

	"github.com/klease-io/klease/segment/typed/internal/frame"
	"github.com/klease-io/klease/segment/typed/internal/schema"
)

const (
	// What is kept between segments.
	maxCached      = 1000
	maxCachedBytes = 2 * schema.MaxBytes // of the texts

	// missPause follows each "no such schema", so that a process causes at most 200 a second.
	missPause = 5 * time.Millisecond
)

// Unusable says why no record with some ID can be decoded. Waiting would not mend it.
type Unusable struct {
	error
	Unknown bool // the ID may be no ID at all
}

// An Entry is a registered schema.
type Entry struct {
	*schema.Registered
	Number int32 // its ID, or -1 if only its GUID is known

	size int
}

// A Registry is a client and its cache. It is used from many goroutines.
type Registry struct {
	client *sr.Client
	asking *semaphore.Weighted // one look-up at a time, so that partitions do not each ask for the same

	// mu guards the fields below. It is never held across a request.
	mu     sync.Mutex
	cached map[frame.ID]*Entry
	size   int
}

// New makes no request.
func New(client *sr.Client) *Registry {
	return &Registry{client: client, asking: semaphore.NewWeighted(1), cached: map[frame.ID]*Entry{}}
}

func (r *Registry) lookUp(ctx context.Context, id frame.ID) (*Entry, error) {
	if err := r.asking.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer r.asking.Release(1)
	if e := r.recall(id); e != nil {
		return e, nil
	}
	e, err := r.fetch(ctx, id)
	if err == nil {
		r.remember(id, e)
	} else if _, ok := errors.AsType[Unusable](err); ok {
		time.Sleep(missPause)
	}
	return e, err
}

func (r *Registry) recall(id frame.ID) *Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cached[id]
}

func (r *Registry) remember(id frame.ID, e *Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for victim, old := range r.cached { // in no order
		if len(r.cached) < maxCached && r.size+e.size <= maxCachedBytes {
			break
		}
		delete(r.cached, victim)
		r.size -= old.size
	}
	r.cached[id] = e
	r.size += e.size
}
