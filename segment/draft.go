package segment

import (
	"sync/atomic"
	"time"

	"github.com/klease-io/klease/internal/storage/spool"
	"github.com/klease-io/klease/internal/timers"
)

// A draft is a segment that is not yet published. Once sealed it does not change.
type draft struct {
	info    Info // only Rows is set until it is sealed
	records *spool.Spool
	opened  time.Time
	age     *timers.Timer
	settled chan struct{} // closed when it is published or dropped

	afterRecalled bool         // it follows a segment that the sink recalled, and was not asked about
	readers       atomic.Int32 // of the records, besides the loop
}

// hold keeps the records from being freed until release. It reports false if they have been.
func (d *draft) hold() bool {
	for {
		if n := d.readers.Load(); n < 0 || d.readers.CompareAndSwap(n, n+1) {
			return n >= 0
		}
	}
}

func (d *draft) release() {
	if d.readers.Add(-1) < 0 {
		d.records.Free()
	}
}

// free is the loop's last use of the draft.
func (d *draft) free() {
	if d.age != nil {
		d.age.Stop()
	}
	d.release()
	close(d.settled)
}
