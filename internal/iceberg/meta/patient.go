package meta

import (
	"context"
	"errors"
	"time"

	"github.com/klease-io/klease/internal/backoff"
)

// Patient is a Catalog whose Load and Commit wait while it is away. It is for work that would be costly to do again, such as writing files.
type Patient struct {
	Catalog
	Away func(error) // hears of each failure
}

// Load tries until it has an answer.
func (p Patient) Load(ctx context.Context, name string) (*Table, error) {
	return p.wait(ctx, func() (*Table, error) { return p.Catalog.Load(ctx, name) })
}

// Commit sends the same change again. If that has landed meanwhile, the table is no longer as in base, and the answer is ErrConflict.
func (p Patient) Commit(ctx context.Context, base *Table, c Change) (*Table, error) {
	return p.wait(ctx, func() (*Table, error) { return p.Catalog.Commit(ctx, base, c) })
}

func (p Patient) wait(ctx context.Context, call func() (*Table, error)) (t *Table, _ error) {
	err := backoff.Policy{First: 50 * time.Millisecond, Limit: 5 * time.Second}.Retry(ctx, func() (err error) {
		t, err = call()
		return err
	}, func(err error, _ int) bool {
		if ctx.Err() != nil || !errors.Is(err, ErrAway) {
			return false
		}
		p.Away(err)
		return true
	})
	return t, err
}
