package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var errStuck = errors.New("the dial was cut short")

// slowBatcher takes a second to answer, and answers with the questions of the batch.
func slowBatcher() *Batcher[string, string] {
	return &Batcher[string, string]{Send: func(ctx context.Context, questions []string) (string, error) {
		select {
		case <-time.After(time.Second):
			return strings.Join(questions, ""), nil
		case <-ctx.Done():
			if questions[0] == "stuck" {
				return "", errStuck
			}
			return "", ctx.Err()
		}
	}}
}

// A question is asked some time into a test.
type question struct {
	text      string
	at        time.Duration
	patience  time.Duration // zero for no limit
	unhurried bool
	want      string // the answer or the error, and when it comes
}

func TestBatcher(t *testing.T) {
	const ms = time.Millisecond
	for name, questions := range map[string][]question{
		"what comes during a request goes in the next": {
			{text: "a", want: "a at 1s"},
			{text: "b", at: 1 * ms, want: "bc at 2s"},
			{text: "c", at: 2 * ms, want: "bc at 2s"},
			{text: "d", at: 5000 * ms, want: "d at 6s"},
		},
		"one who gives up leaves the request to the others": {
			{text: "a", want: "a at 1s"},
			{text: "b", at: 1 * ms, patience: 1499 * ms, want: "context deadline exceeded at 1.5s"},
			{text: "c", at: 2 * ms, want: "bc at 2s"},
		},
		"the last to give up ends the request": {
			{text: "a", patience: 100 * ms, want: "context deadline exceeded at 100ms"},
			{text: "b", at: 1 * ms, want: "b at 1.1s"},
		},
		"the last to give up hears what the request was stuck on": {
			{text: "stuck", patience: 100 * ms, want: errStuck.Error() + " at 100ms"},
		},
		"a batch that all have given up is not sent": {
			{text: "a", want: "a at 1s"},
			{text: "b", at: 1 * ms, patience: 1 * ms, want: "context deadline exceeded at 2ms"},
			{text: "c", at: 3 * ms, want: "c at 2s"},
		},
		"unhurried questions wait until no more come": {
			{text: "a", unhurried: true, want: "abc at 1.015s"},
			{text: "b", at: 4 * ms, unhurried: true, want: "abc at 1.015s"},
			{text: "c", at: 8 * ms, unhurried: true, want: "abc at 1.015s"},
		},
		"a hurried question ends that wait": {
			{text: "a", unhurried: true, want: "ab at 1.005s"},
			{text: "b", at: 4 * ms, want: "ab at 1.005s"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b, began := slowBatcher(), time.Now()
				for _, q := range questions {
					go func() {
						time.Sleep(q.at)
						if got := fmt.Sprint(q.ask(t.Context(), b), " at ", time.Since(began)); got != q.want {
							t.Errorf("%s got %q, want %q", q.text, got, q.want)
						}
					}()
				}
				time.Sleep(time.Minute) // A goroutine that is left after this fails the test.
			})
		})
	}
}

func (q question) ask(ctx context.Context, b *Batcher[string, string]) string {
	if q.unhurried {
		ctx = Unhurried(ctx)
	}
	if q.patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, q.patience)
		defer cancel()
	}
	answer, err := b.Ask(ctx, q.text)
	if err != nil {
		return err.Error()
	}
	return answer
}
