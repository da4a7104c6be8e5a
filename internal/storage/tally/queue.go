package tally

import "context"

// A Queue is how a builder helps a sink that commits many segments at once. It belongs to one call of Publish.
type Queue struct {
	// Encoded says that the segment needs no more memory for encoding, so that another may begin while this one waits for its commit.
	Encoded func()
	// Length returns how many of the assignment's segments are on their way to the sink, or in it.
	Length func() int
	// Away reports a catalog that the sink is waiting for by itself, so as not to write its files again.
	Away func(error)
}

type queueKey struct{}

// WithQueue returns a context that has q.
func WithQueue(ctx context.Context, q Queue) context.Context {
	return context.WithValue(ctx, queueKey{}, q)
}

// QueueOf returns the context's Queue, or one that is empty.
func QueueOf(ctx context.Context) Queue {
	if q, ok := ctx.Value(queueKey{}).(Queue); ok {
		return q
	}
	return Queue{Encoded: func() {}, Length: func() int { return 0 }, Away: func(error) {}}
}
