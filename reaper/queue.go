package reaper

import "time"

type deadline[K comparable] struct {
	key   K
	at    time.Time
	index int // in the queue
}

// A queue is a heap of deadlines, earliest first, for container/heap.
type queue[K comparable] []*deadline[K]

func (q queue[K]) Len() int           { return len(q) }
func (q queue[K]) Less(i, j int) bool { return q[i].at.Before(q[j].at) }

func (q queue[K]) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *queue[K]) Push(x any) {
	d := x.(*deadline[K])
	d.index = len(*q)
	*q = append(*q, d)
}

func (q *queue[K]) Pop() any {
	last := len(*q) - 1
	d := (*q)[last]
	(*q)[last] = nil
	*q = (*q)[:last]
	return d
}
