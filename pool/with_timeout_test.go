package pool_test

import (
	"context"
	"errors"
	"testing"
	"time"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/pool/pooltest"
)

// hasEnded fails the test unless ctx is done now, with this error and this cause.
func hasEnded(t *testing.T, ctx context.Context, err, cause error) {
	t.Helper()
	kt.Equal(t, "the error", ctx.Err(), err)
	kt.Equal(t, "the cause", context.Cause(ctx), cause)
	<-ctx.Done()
}

func TestATimeoutAndItsChildrenHaveExpiredWhenAdvanceReturns(t *testing.T) {
	t.Parallel()
	rig := pooltest.New(t, pooltest.Config{})
	type name struct{}
	for range 200 {
		parent, cancelParent := context.WithCancel(context.WithValue(t.Context(), name{}, "value"))
		ctx, cancel := rig.Pool.WithTimeout(parent, time.Hour)
		child, cancelChild := context.WithCancel(ctx)
		nested, cancelNested := rig.Pool.WithTimeout(ctx, 2*time.Hour)
		kt.Equal(t, "the value", child.Value(name{}), "value")

		rig.Advance(time.Hour - 1)
		kt.Must(t, ctx.Err())
		rig.Advance(1)
		late, cancelLate := context.WithCancel(ctx)
		for _, cancel := range []func(){func() {}, cancelParent, cancel, cancelChild, cancelNested, cancelLate} {
			cancel() // It comes too late to change anything.
			for _, ctx := range []context.Context{ctx, child, nested, late} {
				hasEnded(t, ctx, context.DeadlineExceeded, context.DeadlineExceeded)
			}
		}
	}
}

func TestATimeoutThatIsCancelledFirstStaysCancelled(t *testing.T) {
	t.Parallel()
	rig, why := pooltest.New(t, pooltest.Config{}), errors.New("the task has moved")
	parent, cancelParent := context.WithCancelCause(t.Context())
	defer cancelParent(nil)
	for _, cause := range []error{context.Canceled, why} {
		ctx, cancel := rig.Pool.WithTimeout(parent, time.Second)
		defer cancel()
		child, cancelChild := context.WithCancel(ctx)
		defer cancelChild()
		if errors.Is(cause, why) {
			cancelParent(why)
		} else {
			cancel()
		}
		hasEnded(t, ctx, context.Canceled, cause)
		<-child.Done()
		rig.Advance(time.Second)
		hasEnded(t, ctx, context.Canceled, cause)
		hasEnded(t, child, context.Canceled, cause)
	}
}

func TestATimeoutOfZeroOrLessHasAlreadyExpired(t *testing.T) {
	t.Parallel()
	for _, d := range []time.Duration{0, -time.Hour} {
		ctx, cancel := kt.NewProcess(t).WithTimeout(t.Context(), d)
		hasEnded(t, ctx, context.DeadlineExceeded, context.DeadlineExceeded)
		cancel()
	}
}

func TestATimeoutReportsOnlyDeadlinesInRealTime(t *testing.T) {
	t.Parallel()
	onRealTime, err := pool.New(pool.Config{})
	kt.Must(t, err)
	kt.Must(t, onRealTime.Close(t.Context()))
	outer, cancel := onRealTime.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	want, _ := outer.Deadline()
	kt.Equal(t, "the real deadline is in", time.Until(want).Round(10*time.Minute), time.Hour)

	for parent, want := range map[context.Context]time.Time{t.Context(): {}, outer: want} {
		ctx, cancel := kt.NewProcess(t).WithTimeout(parent, time.Second)
		got, ok := ctx.Deadline()
		kt.Equal(t, "the deadline on a fake clock", got, want)
		kt.Equal(t, "there is one", ok, !want.IsZero())
		cancel()
	}
}

func TestATimeoutStillExpiresAfterThePoolHasClosed(t *testing.T) {
	t.Parallel()
	p := kt.NewProcess(t)
	before, cancel := p.WithTimeout(t.Context(), time.Second)
	defer cancel()
	kt.Must(t, p.Close(t.Context()))
	after, cancel := p.WithTimeout(t.Context(), time.Second)
	defer cancel()
	kt.Must(t, errors.Join(before.Err(), after.Err()))
	p.Clock.Advance(time.Second)
	kt.Await(t, func() error { return kt.Want("both have ended", before.Err() != nil && after.Err() != nil, true) })
	hasEnded(t, before, context.DeadlineExceeded, context.DeadlineExceeded)
	hasEnded(t, after, context.DeadlineExceeded, context.DeadlineExceeded)
}
