package kafka

import (
	"context"
	"errors"
	"sync"
	"time"
)

// A batch with only Unhurried questions is sent when none has been added for gatherPause, or after gatherRounds such pauses.
const gatherPause, gatherRounds = 5 * time.Millisecond, 20

// A Batcher turns the questions that many consumers ask at once into one request. It has one request
// under way at most, and the next has all the questions that came meanwhile. So an answer is never older than its question.
type Batcher[Q, A any] struct {
	// Send answers all the questions together. Its context ends when nobody waits any more.
	Send func(context.Context, []Q) (A, error)

	mu      sync.Mutex
	next    *batch[Q, A] // nil if no question waits to be sent
	running bool
}

type batch[Q, A any] struct {
	questions []Q
	waiting   int
	hurried   bool

	ctx    context.Context
	cancel context.CancelFunc
	done   chan struct{} // closed once answer and err are set
	answer A
	err    error
}

type unhurriedKey struct{}

// Unhurried marks a context's questions as background work. They are delayed briefly, so that more can share their request.
func Unhurried(ctx context.Context) context.Context {
	return context.WithValue(ctx, unhurriedKey{}, true)
}

// Ask returns the answer to the batch that the question went in. If ctx ends first, the request may go on for the others.
func (b *Batcher[Q, A]) Ask(ctx context.Context, question Q) (answer A, _ error) {
	if ctx.Err() != nil {
		return answer, ctx.Err()
	}
	own := b.join(question, ctx.Value(unhurriedKey{}) == nil)
	select {
	case <-own.done:
		return own.answer, own.err
	case <-ctx.Done():
	}
	if !b.leave(own) {
		return answer, ctx.Err()
	}
	// The request's own error says what it was stuck on.
	if <-own.done; errors.Is(own.err, context.Canceled) {
		return own.answer, ctx.Err()
	}
	return own.answer, own.err
}

func (b *Batcher[Q, A]) join(question Q, hurried bool) *batch[Q, A] {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		ctx, cancel := context.WithCancel(context.Background())
		b.next = &batch[Q, A]{ctx: ctx, cancel: cancel, done: make(chan struct{})}
	}
	own := b.next
	own.questions, own.waiting, own.hurried = append(own.questions, question), own.waiting+1, own.hurried || hurried
	if !b.running {
		b.running = true
		go b.run()
	}
	return own
}

// leave stops waiting for a batch. The last waiter cancels it, and leave reports whether that cancelled a request in flight.
func (b *Batcher[Q, A]) leave(own *batch[Q, A]) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if own.waiting--; own.waiting > 0 {
		return false
	}
	if own.cancel(); own == b.next {
		b.next = nil
		return false
	}
	return true
}

func (b *Batcher[Q, A]) run() {
	for due := b.take(); due != nil; due = b.take() {
		due.answer, due.err = b.Send(due.ctx, due.questions)
		due.cancel()
		close(due.done)
	}
}

func (b *Batcher[Q, A]) take() (due *batch[Q, A]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for round, had := 0, 0; round < gatherRounds && b.next != nil && !b.next.hurried && len(b.next.questions) > had; round++ {
		had = len(b.next.questions)
		b.mu.Unlock()
		time.Sleep(gatherPause)
		b.mu.Lock()
	}
	due, b.next, b.running = b.next, nil, b.next != nil
	return due
}
