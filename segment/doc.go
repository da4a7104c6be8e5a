// Package segment stores every record of a topic exactly once, in files that never change.
//
// A [Builder] takes assignments. For each it leases a consumer from a pool, reads, publishes
// segments to a [Store] in a [Format], commits and releases. Exactly-once rests on the store; the
// Kafka commit only mirrors it, so that the usual lag tools work. The package promises:
//
//   - A partition's segments form a chain, and the chain wins. Each starts where the last ended,
//     and reading begins at the chain's end, whatever the group's commit says.
//   - An empty chain begins at the assignment's From, or else where the consumer's Start says, by
//     default at the log's start. A commit counts only under Latest or StartAtCommit.
//   - A group's members store a topic in one Store. A builder that would be a second one gets an error.
//   - Publishing is create-if-absent, under a name that depends on the start alone. A former owner
//     that wakes from a pause can neither repeat nor lose a record, however it cuts its segments.
//   - Nothing is marked until it is durable.
//   - Reading goes on while segments are encoded and published, within MaxMemory.
//   - A store's failure loses nothing: the next assignment reads the rest again.
//   - An assignment of chosen partitions and ranges can be sent twice, and replicas can be brought
//     to one end, with the same bytes. See [Assignment] and [Task].
//   - With a Grace, a partition's open segment is published before a revoke. One whose partition
//     was lost is kept in case it comes back.
//   - While a group's partition is owned without a break, an assignment asks the store about it only to write to it.
//   - A topic's folder belongs to one cluster, one topic ID and one format.
//   - Records are kept exactly. Null differs from empty, and headers keep their order and repeats.
//
// Resetting the group's offsets does not move a chain; to replay, write to a new folder. Delete
// segments oldest first, and keep each partition's newest.
package segment
