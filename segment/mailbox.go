package segment

import "sync"

// A mailbox carries work from other goroutines to a loop's, so that the loop's state needs no lock.
type mailbox struct {
	work   chan func()
	closed <-chan struct{} // the loop has ended
	close  func()          // may be called again
}

func newMailbox() mailbox {
	closed := make(chan struct{})
	return mailbox{make(chan func()), closed, sync.OnceFunc(func() { close(closed) })}
}

// post returns when the loop has taken work. It reports false if the loop has ended instead.
func (m mailbox) post(work func()) bool {
	select {
	case m.work <- work:
		return true
	case <-m.closed:
		return false
	}
}

// call is post that waits until the work is done.
func (m mailbox) call(work func()) {
	done := make(chan struct{})
	if m.post(func() { work(); close(done) }) {
		<-done
	}
}
