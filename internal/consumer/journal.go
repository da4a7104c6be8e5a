package consumer

import (
	"errors"

	"github.com/klease-io/klease/internal/consumer/journal"
)

// carriedMark returns the journal's mark for a partition, if the group's commit shows that it is
// still the next step: the same log, and nobody has moved the commit past the mark or below its base.
func (c *Consumer) carriedMark(id int32, committed int64) (Position, bool) {
	e, ok := c.cfg.Journal.Get(c.cfg.Key, id)
	sameLog := e.ClusterID == c.topic.clusterID && e.TopicID == c.topic.idString()
	return Position{e.Mark, e.Epoch}, ok && sameLog && e.Base <= committed && committed < e.Mark
}

// writeJournal makes the journal mirror the owned partitions. It touches the disk only for a change.
func (c *Consumer) writeJournal() error {
	c.journaling.Lock()
	defer c.journaling.Unlock()
	var put []journal.Entry
	var drop []int32
	c.mu.Lock()
	for p := range c.owned() {
		switch {
		case !p.placed:
			// Its entry, if it has one, has yet to be judged.
		case p.journaled() && p.marked.Offset > p.committed:
			put = append(put, journal.Entry{
				Partition: p.id, Base: p.committed, Mark: p.marked.Offset, Epoch: p.marked.Epoch,
				ClusterID: c.topic.clusterID, TopicID: c.topic.idString(),
			})
		default:
			drop = append(drop, p.id)
		}
	}
	c.mu.Unlock()

	var putErr, dropErr error
	if len(put) > 0 {
		putErr = c.cfg.Journal.Put(c.cfg.Key, put...)
	}
	if len(drop) > 0 {
		dropErr = c.cfg.Journal.Delete(c.cfg.Key, drop...)
	}
	return errors.Join(putErr, dropErr)
}

// mirrorJournal is writeJournal where no caller could act on the error.
func (c *Consumer) mirrorJournal() {
	if err := c.writeJournal(); err != nil {
		c.log.Error("cannot update the journal", "error", err)
	}
}
