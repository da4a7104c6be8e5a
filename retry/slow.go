package retry

import (
	"fmt"
	"time"
)

// watch says that the call for l is slow after Config.SlowAfter, and again whenever its time has
// doubled, until stop is called. It goes on after Run's context has ended, since Run waits for the call.
func (w *worker) watch(l letter) (stop func()) {
	began, partition, offset, attempt := time.Now(), l.partition, l.offset, l.attempt
	returned, said := make(chan struct{}), make(chan struct{})
	timer := time.AfterFunc(w.cfg.SlowAfter, func() {
		defer close(said)
		log := w.log.With("partition", partition, "offset", offset, "attempt", attempt)
		for {
			took := time.Since(began)
			log.Warn("the handler has not returned; the partition waits", "for", took.Round(time.Millisecond))
			w.stage.lease.Report(fmt.Errorf("retry: the handler has not returned for %v from offset %d of partition %d of topic %q",
				took.Round(time.Millisecond), offset, partition, w.owner.topic))
			select {
			case <-time.After(took):
			case <-returned:
				log.Info("the handler has returned", "after", time.Since(began).Round(time.Millisecond))
				return
			}
		}
	})
	return func() {
		if !timer.Stop() {
			close(returned)
			<-said
		}
	}
}
