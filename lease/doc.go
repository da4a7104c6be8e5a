// Package lease is what a task holds while it reads: a [Lease] on a long-lived consumer,
// and a [Claim] on each of its partitions. Leases come from package pool.
//
// A task polls, does its work, marks what is done, commits and releases. Delivery is at least once.
// The package promises:
//
//   - A mark never passes unfinished work. Ranges may be marked in any order, and only the end
//     of the unbroken done range is committed.
//   - Reuse skips nothing. The next lease starts at the marks, so it gets what was polled and not marked.
//   - A failed commit is kept. It is tried again with backoff, held or idle, and before the
//     consumer closes; after that the pool's journal carries it to the next consumer.
//   - A stale commit is never begun. Marks belong to one period of owning a partition.
//   - Only a holder's own From, Resume or Seek moves a commit back, also on chosen partitions
//     at which processes take turns.
//   - A stale handle is harmless. On an ended lease, Release does nothing and all else gives [ErrEnded].
//   - The holder learns of a rebalance, through its claims, and delays it by one short commit at most,
//     unless it has asked for a grace in which to save its work.
//   - Loss is never silent. Deleted records, a truncated log and a recreated topic are errors from Poll.
//   - Poll wakes when a record arrives, and the position reaches the end of the log even
//     when transaction markers, aborted records or compaction leave nothing to deliver.
//
// A Lease and its Claims are safe for concurrent use.
package lease
