// Package segment stores every record of a topic exactly once: in files that never change, or in a [Sink] of your own.
//
// A [Builder] takes assignments. For each it leases a consumer from a pool, reads, publishes
// segments, commits and releases. Exactly-once rests on the sink; the Kafka commit only mirrors
// it, so that the usual lag tools work. The package promises:
//
//   - A partition's segments form a chain, and the chain wins. Each starts where the last ended,
//     and reading begins at the chain's end, whatever the group's commit says.
//   - An empty chain begins at the assignment's From, or else where the consumer's Start says, by
//     default at the log's start. A commit counts only under Latest or StartAtCommit.
//   - A segment is added only at its chain's end. A former owner that wakes from a pause can
//     neither repeat nor lose a record, however it cuts its segments.
//   - A chain belongs to one cluster and one topic ID.
//   - Nothing is marked until it is durable.
//   - Reading goes on while segments are published, within MaxMemory.
//   - A sink's failure loses nothing: the next assignment reads the rest again.
//   - A [Watcher] sees each record before it is stored, so open rows can be served.
//   - A sink or a watcher that panics is an error, and one that hangs shows in [Task.Trouble].
//   - An assignment of chosen partitions and ranges can be sent twice, and replicas can be brought
//     to one end, with the same segments. See [Assignment] and [Task].
//   - With a Grace, a partition's open segment is published before a revoke. One whose partition
//     was lost is kept in case it comes back, unless it has a Watcher.
//
// A [Store] and a [Format] together are a sink of files, for which it also promises:
//
//   - Records are kept exactly. Null differs from empty, and headers keep their order and repeats.
//   - A topic's folder has one format.
//   - A group's members store a topic in one Store. A builder that would be a second one gets an error.
//   - While a group's partition is owned without a break, an assignment asks the store about it only to write to it.
//
// Resetting the group's offsets does not move a chain; to replay, write to a new folder or sink. Delete
// files oldest first, and keep each partition's newest.
//
// In a backlog, partitions take turns, so that open segments need not spill to disk. As many are read as have
// segments that fit in a quarter of MaxMemory, and at least one. More are read if those leave the builder
// idle. None waits longer than 30 seconds or a quarter of MaxAge. Reading pauses while the sink is far behind;
// with Watchers and no backlog, it goes on until some partition has a second segment waiting.
package segment
