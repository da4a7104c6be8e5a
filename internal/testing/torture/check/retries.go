package check

import "github.com/klease-io/klease/internal/testing/torture/history"

// A fate is what became of one record in package retry.
type fate struct {
	handled, dead bool
	failures      int
	permanent     bool
}

// checkRetries compares the handler's calls and the dead letters with the acknowledged records.
func (r *Report) checkRetries(e Evidence) {
	if e.Attempts == 0 {
		return
	}
	fates := map[position]fate{}
	genuine := func(what string, partition int32, got Record) bool {
		ok := e.Acknowledged.Holds(partition, got)
		if !ok {
			r.violate(HandledOrDead, "%s offset %d of partition %d, which is not a record that was acknowledged", what, got.Offset, partition)
		}
		return ok
	}
	for _, event := range e.Events {
		at := position{event.Partition, event.Start}
		if event.Kind != history.Handled && event.Kind != history.Refused || !genuine("the handler was given", at.partition, Record{at.offset, event.Digest}) {
			continue
		}
		f := fates[at]
		if event.Kind == history.Handled {
			f.handled = true
		} else {
			f.failures, f.permanent = f.failures+1, event.Text == history.Permanent
		}
		fates[at] = f
	}
	for partition, letters := range e.DeadLetters {
		for _, letter := range letters {
			if at := (position{partition, letter.Offset}); genuine("a dead letter has", partition, letter) {
				f := fates[at]
				f.dead = true
				fates[at] = f
			}
		}
	}
	for partition, records := range e.Acknowledged {
		for _, record := range records {
			switch f := fates[position{partition, record.Offset}]; {
			case f.dead && !f.permanent && f.failures < e.Attempts:
				r.violate(HandledOrDead, "offset %d of partition %d is a dead letter after %d failures", record.Offset, partition, f.failures)
			case f.dead:
				r.Counts[DeadLetter]++
			case !f.handled:
				r.violate(HandledOrDead, "offset %d of partition %d failed %d times, and was neither handled nor dead-lettered", record.Offset, partition, f.failures)
			case f.failures == 0:
				r.Counts[HandledAtOnce]++
			case f.failures >= e.Attempts-1:
				r.Counts[HandledLast]++
			}
		}
	}
}
