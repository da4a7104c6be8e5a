// Package segmenttest checks a [segment.Sink], a [segment.Store] or a [segment.Format] against the rules that exactly-once rests on.
//
// Call it from a test of your own, best with -race:
//
//	if err := segmenttest.CheckStore(t.Context(), myStore); err != nil {
//		t.Fatal(err)
//	}
//
// The error has a line for each rule that was broken. No check can show that a sink or a store
// keeps its data through a loss of power, or that it is as strict between processes as within one.
package segmenttest

import (
	"errors"
	"fmt"
)

// errPlanted is the failure that the checks cause, and expect to get back.
var errPlanted = errors.New("a failure planted by segmenttest")

type rule struct {
	claim string
	check func() error
}

func (r rule) broken(err error) error {
	return fmt.Errorf("segmenttest: broken rule %q: %w", r.claim, err)
}

func checkAll(rules []rule) error {
	var broken []error
	for _, r := range rules {
		if err := r.check(); err != nil {
			broken = append(broken, r.broken(err))
		}
	}
	return errors.Join(broken...)
}

// expect complains unless the operation failed with target.
func expect(operation string, err, target error) error {
	if errors.Is(err, target) {
		return nil
	}
	return fmt.Errorf("%s gave %v, want an error that matches %q", operation, err, target) //nolint:errorlint // err may be nil, and is evidence, not a cause
}
