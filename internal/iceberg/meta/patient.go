package meta

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/chain"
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
	sent := 0
	t, err := p.wait(ctx, func() (*Table, error) {
		sent++
		return p.Catalog.Commit(ctx, base, c)
	})
	if sent > 1 && errors.Is(err, fs.ErrPermission) { // It must not pass for a denial, since an earlier request may yet land.
		return nil, chain.Permanentf("%s", err.Error())
	}
	return t, err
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
