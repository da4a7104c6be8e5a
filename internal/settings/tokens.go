package settings

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// tokens keeps one token for all the clients of a process, and renews it at half its life.
// So a login waits for the token server only at the start, or after a long outage of it.
//
// Renewal runs on a timer for as long as a token that was handed out is valid, since a session
// that rests on it will want another. Then it stops, so there is nothing to close.
type tokens struct {
	request func() (token string, lifetime time.Duration, err error)
	log     *slog.Logger

	// mu guards the rest. It is never held across a request.
	mu          sync.Mutex
	token       string
	expiry      time.Time
	wantedUntil time.Time     // the expiry of the last token handed out
	nextRequest time.Time     // none is made before it
	timer       *time.Timer   // for nextRequest
	inFlight    chan struct{} // closed when the request ends; nil if there is none
	failures    int           // in a row
	saidExpired bool          // in this run of failures
	err         error         // of the last request
}

func newTokens(server tokenServer, log *slog.Logger) *tokens {
	return &tokens{request: server.request, log: log}
}

func (t *tokens) get(ctx context.Context) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !time.Now().Before(t.nextRequest) {
		t.renewLocked()
	}
	if done := t.inFlight; done != nil && !time.Now().Before(t.expiry) {
		t.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
		}
		t.mu.Lock()
	}
	switch {
	case time.Now().Before(t.expiry):
		t.wantedUntil = t.expiry
		return t.token, nil
	case ctx.Err() != nil:
		return "", ctx.Err()
	case t.err != nil:
		return "", t.err
	}
	return "", &loginError{text: "the last token was refused or has expired, and the next has not come yet"}
}

func (t *tokens) discard(token string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if token == t.token {
		if t.expiry = (time.Time{}); t.failures == 0 {
			t.nextRequest = time.Time{}
		}
	}
	return t.err
}

func (t *tokens) renewLocked() {
	if t.inFlight == nil {
		t.inFlight = make(chan struct{})
		go t.renew()
	}
}

func (t *tokens) renew() {
	// Round(0) gives wall time, which goes on while a machine sleeps, as a token's life does.
	asked := time.Now().Round(0)
	token, lifetime, err := t.request()

	t.mu.Lock()
	earlierFailures, inUse := t.failures, !t.wantedUntil.IsZero()
	if t.err = err; err == nil {
		t.token, t.expiry, t.nextRequest, t.failures = token, asked.Add(lifetime), asked.Add(lifetime/2), 0
		t.saidExpired = false
	} else {
		t.failures++
		t.nextRequest = time.Now().Add(loginBackoff.Delay(t.failures))
	}
	expiry, lapsed := t.expiry, err != nil && !t.saidExpired && time.Now().After(t.expiry)
	t.saidExpired = t.saidExpired || lapsed
	if t.timer != nil {
		t.timer.Stop()
	}
	t.timer = time.AfterFunc(time.Until(t.nextRequest), t.renewIfWanted)
	close(t.inFlight)
	t.inFlight = nil
	t.mu.Unlock()

	switch {
	case !inUse: // The first login reports its own error.
	case lapsed:
		t.log.Error("the token has expired, so no connection can log in until it is renewed", "error", err)
	case err != nil && earlierFailures == 0:
		t.log.Warn("cannot renew the token; trying again", "expires", expiry, "error", err)
	case err == nil && earlierFailures > 0:
		t.log.Info("renewed the token", "failures", earlierFailures)
	}
}

func (t *tokens) renewIfWanted() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Now().Before(t.wantedUntil) {
		t.renewLocked()
	}
}
