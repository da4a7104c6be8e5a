package worker

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

// pauseTimeout bounds the wait for a paused assignment's positions, which take Kafka and the store.
const pauseTimeout = 30 * time.Second

// order takes a line that names an assignment.
func (w *worker) order(l line) {
	id, ending := l.subjects()[0], l.ending()
	j := w.byID[id]
	switch finished := j == nil && slices.Contains(w.finished, id); {
	case finished && ending != "": // It crossed the result.
		w.acknowledge(l, nil)
	case finished:
		write(w, l.reply(fmt.Errorf("the assignment %q has finished", id)))
	case j == nil && ending != "":
		write(w, l.reply(fmt.Errorf("there is no assignment %q to %s", id, ending)))
	case j == nil:
		write(w, l.reply(fmt.Errorf("there is no assignment %q", id)))
	case ending != "":
		if l.Ack {
			j.stops = append(j.stops, l)
		}
		w.end(j, ending)
	case l.Status != nil:
		write(w, j.status(l))
	default:
		j.orders = append(j.orders, l)
		if len(j.orders) == 1 {
			w.carryOutOrders(j)
		}
	}
}

// acknowledge answers a stop, an abort or an evict, which is silent unless it failed or asked.
func (w *worker) acknowledge(l line, err error) {
	if err != nil || l.Ack {
		write(w, l.reply(err))
	}
}

func (j *job) status(l line) reply {
	r := l.reply(nil)
	r.State, r.Partitions = "waiting", map[int32]progress{}
	if j.task != nil {
		all := j.task.Progress()
		for partition, p := range all {
			r.Partitions[partition] = progress(p)
		}
		if r.LastError = text(j.task.Trouble()); all != nil {
			r.State = "running"
		}
	}
	if j.plan.Paused {
		r.State = "paused"
	}
	return r
}

// carryOutOrders takes a job's orders in turn, up to a pause that has to wait for its positions.
func (w *worker) carryOutOrders(j *job) {
	for ; len(j.orders) > 0; j.orders = j.orders[1:] {
		l := j.orders[0]
		if l.Pause != nil && j.task != nil {
			j.plan.Paused = true
			go w.pause(j, l)
			return
		}
		write(w, j.obey(l))
	}
	w.settle(j)
}

// pause runs on a goroutine of its own.
func (w *worker) pause(j *job, l line) {
	ctx, cancel := context.WithTimeout(context.Background(), pauseTimeout)
	defer cancel()
	at, err := j.task.Pause(ctx)
	if trouble := j.task.Trouble(); err != nil && ctx.Err() != nil && trouble != nil {
		err = fmt.Errorf("%w (last error: %w)", err, trouble)
	}
	r := l.reply(err)
	if err == nil {
		r.At = orEmpty(at)
	}
	w.events <- func() {
		write(w, r)
		j.orders = j.orders[1:]
		w.carryOutOrders(j)
	}
}

// obey carries out an order that takes no time. For a job that waits its turn, it changes the plan.
func (j *job) obey(l line) reply {
	var err error
	switch {
	case l.Pause != nil:
		j.plan.Paused = true
		r := l.reply(nil)
		r.At = map[int32]int64{}
		return r
	case j.task != nil && l.Unpause != nil:
		j.task.Unpause()
	case j.task != nil:
		err = j.task.StopAt(l.Until)
	case l.StopAt != nil:
		plan := j.plan
		plan.Until = map[int32]int64{}
		maps.Copy(plan.Until, j.plan.Until)
		maps.Copy(plan.Until, l.Until)
		if err = plan.Check(); err == nil {
			j.plan = plan
		}
	}
	j.plan.Paused = j.plan.Paused && err != nil
	return l.reply(err)
}
