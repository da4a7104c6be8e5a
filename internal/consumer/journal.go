package consumer

import (
	"context"

	"github.com/klease-io/klease/internal/consumer/journal"
	"github.com/klease-io/klease/internal/consumer/partition"
	"github.com/klease-io/klease/internal/kafka"
)

// The journal's memory changes under the consumer's lock, and so within the period that asked. The
// disk follows on the journal's own goroutine.

// journalEntry returns the partition's entry, if it is about this log.
func (m *committer) journalEntry(id int32) *partition.Entry {
	c := m.c
	e, ok := c.cfg.Journal.Get(c.cfg.Key, id)
	topicID := kafka.TopicIDString(c.topic.id)
	if !ok || e.ClusterID != c.topic.clusterID || e.TopicID != topicID && e.TopicID != "" && topicID != "" {
		return nil
	}
	return &partition.Entry{Base: e.Base, Mark: kafka.Position{Offset: e.Mark, Epoch: e.Epoch}}
}

func (m *committer) putJournalLocked(id int32, e partition.Entry) {
	c := m.c
	m.c.journalChanged = true
	c.cfg.Journal.Set(c.cfg.Key, journal.Entry{
		Partition: id, Base: e.Base, Mark: e.Mark.Offset, Epoch: e.Mark.Epoch,
		ClusterID: c.topic.clusterID, TopicID: kafka.TopicIDString(c.topic.id),
	})
}

// dropJournalLocked reports whether the disk has to follow.
func (m *committer) dropJournalLocked(id int32) bool {
	onDisk := m.c.cfg.Journal.Drop(m.c.cfg.Key, id)
	m.c.journalChanged = m.c.journalChanged || onDisk
	return onDisk
}

func (m *committer) syncJournalLocked() {
	m.c.journalChanged = false
	m.c.cfg.Journal.Sync(m.c.cfg.Key)
}

func (m *committer) awaitJournal(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, journalTimeout)
	defer cancel()
	return m.c.cfg.Journal.Sync(m.c.cfg.Key).Wait(ctx)
}

// awaitJournalOrLog is for where no caller could act on the error.
func (m *committer) awaitJournalOrLog(ctx context.Context) {
	if err := m.awaitJournal(ctx); err != nil && m.c.ctx.Err() == nil {
		m.c.log.Error("cannot update the journal", "error", err)
	}
}
