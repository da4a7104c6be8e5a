// Package tally carries what a Format counted in one Write back to the builder, which adds it to
// the metrics only if the segment is published.
package tally

import "context"

// A Tally belongs to one segment. Each Write of it replaces the figures.
type Tally struct {
	Undecodable int64 // rows with a kafka_error
}

type key struct{}

// With returns a context for Write, and the Tally that Write will fill in.
func With(ctx context.Context) (context.Context, *Tally) {
	t := new(Tally)
	return context.WithValue(ctx, key{}, t), t
}

// From returns the context's Tally, or one that nobody reads.
func From(ctx context.Context) *Tally {
	if t, ok := ctx.Value(key{}).(*Tally); ok {
		return t
	}
	return new(Tally)
}
