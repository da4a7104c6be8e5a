package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

// Patience bounds any wait in a test.
const Patience = 90 * time.Second

// Context returns a context that turns a hang into a failure.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Await returns when check gives nil. It is for states that nothing announces.
func Await(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still, after %v: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}

// Want returns an error for Await unless got equals want.
func Want[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test unless got equals want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	Must(t, Want(what, got, want))
}

// AtMost fails the test if got is above limit.
func AtMost(t testing.TB, what string, got, limit int) {
	t.Helper()
	if got > limit {
		t.Fatalf("%s: got %d, want at most %d", what, got, limit)
	}
}

// Is fails the test unless err matches target and mentions each of the words.
func Is(t testing.TB, err, target error, words ...string) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got the error %v, want %v", err, target)
	}
	Says(t, err, words...)
}

// Says fails the test unless there is an error, and it mentions each of the words.
func Says(t testing.TB, err error, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one with %q", words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("the error does not mention %q: %v", word, err)
		}
	}
}
