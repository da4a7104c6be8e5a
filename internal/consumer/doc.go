// Package consumer is one long-lived consumer, with the leases and claims on it. Package lease is
// its public face and states its promises.
//
// It decides nothing about a partition. It turns calls and answers into events for package
// partition, and carries out the effects. Partitions and commits are package member's, and records
// are package fetcher's. It shares both with the other consumers of its cluster, through package cluster.
// What several of them ask at once, such as their commits, goes in one request.
//
// There are no fetch sessions. A busy partition leaves the long list of quiet ones, which saves what a
// session would. With FetchMinBytes, partitions that have caught up stay in the fetcher's waiting lane.
//
//	consumer.go   the state, and how an event is applied
//	lease.go      a holder's turn; claim.go, its hold on one partition; terms.go, what it asked for
//	seek.go       moves a claim, and keeps the journal from undoing that
//	poll.go       from the queues into batches; fetch.go has them filled; resume.go asks where to begin
//	questions.go  asks the cluster what partitions wait for
//	commit.go     sends marks, and has the journal keep those that fail
//	look.go       asks for the group's commits, which on chosen partitions others may have moved
//	strays.go     mends the group's offsets after a commit that arrived late
//	rebalance.go  what an assignment, a revoke and a loss do
//	census.go     keeps two outputs from sharing a group
//	topic.go      notices that the topic has new leaders, or has grown, gone or been recreated
//	timeouts.go   every bound that the docs promise
//
// One mutex guards all state, and is never held across the network, the disk or a user's function.
// What must go one at a time has one owner: a commit and a call of the Resumer
// each belong to whoever set their busy flag, and the journal has its own writer.
// A function whose name ends in Locked runs under the mutex. One that ends in Relocking is called and
// returns under it, but lets go in between.
package consumer
