// Package pool leases out long-lived Kafka consumers, by topic, group and cluster. The group chooses
// a consumer's partitions, or the caller does, with [Partitions].
//
// A task acquires a lease, reads, commits and releases. The consumer then stays in its group for a
// while, so the next task gets it back with no rebalance, along with any commit that failed.
// The package promises:
//
//   - One consumer per key, and one holder for each of its partitions. A cluster's keys share
//     its connections, and a group's keys one member.
//   - Reuse is free. Release and Acquire within the idle timeout cause no rebalance. The price is
//     that an idle consumer keeps its partitions.
//   - Reaping is exact. A consumer is closed when the clock reaches its release plus the idle
//     timeout, and never while it is held.
//   - One key's failure does not affect another. No lock is held across the network, the disk or a user's function.
//   - Opening reports faults. An unreachable cluster, refused credentials or a missing topic is
//     an error from Acquire within 15 seconds, and the key is usable afterwards. A broker that
//     says "Too many connects" is waited for, as long as the context allows.
//   - At the limit on consumers the longest idle one makes room, and with none idle Acquire waits.
//   - Close cannot hang, and names every mark that it leaves uncommitted.
//   - Shutdown lets the holders finish first, and tries the commits even when its context has ended.
package pool
