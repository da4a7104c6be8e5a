// Package retry handles single records at least once. [Run] tries a failing record again in place,
// then through retry topics, and at last puts it in a dead-letter topic. [Replay] hands dead letters back.
//
// It promises:
//
//   - A failure is never committed past. A record is marked only once it is handled, or all in-sync
//     replicas of the next topic have it. While that write fails, its partition waits.
//   - A failure never causes a rebalance, and a panic in the handler is a failure like any other.
//   - Partitions run side by side, each in order and in bounded memory. One that waits holds up no other.
//   - A retry never runs before it is due, on the pool's clock.
//   - Retries and replays reach only the group that failed the record.
//   - Key, value and headers are kept. The added headers stay under 4 KB, and no header can cause a loop.
//
// A record that leaves for a retry topic is overtaken by those behind it.
package retry
