// Package consumer is one long-lived group consumer, with the leases and claims on it.
// Package lease is its public face and states its promises; pool, segment and retry also use the
// parts that users do not need.
//
// A record goes this way:
//
//	fetch.go      from franz-go into its partition's queue; cursor.go says where franz-go fetches from
//	poll.go       from the queue into a Batch
//	claim.go      marked by the holder, in the pure bookkeeping of offsets.go
//	commit.go     committed, or else
//	journal.go    remembered for whoever is given the partition here next
//
// A partition that cannot be read yet waits for the holder's Resumer (resume.go) or for a question
// to the cluster (chores.go), while the others go on.
//
// A partition value stands for one period of ownership: rebalance.go makes it when the group
// assigns the partition, and drops it on a revoke or a loss. Marks live in it and nowhere else, so
// a commit can never carry a mark from an earlier period.
//
// Locks are taken in this order, and only the first is ever held across a user's function:
//
//	Lease.resuming    one call of the Resumer at a time
//	fetchSlot         one poll of franz-go at a time
//	commitSlot        one commit at a time
//	assigning         keeps a seek from landing in a later period of ownership
//	journaling        keeps the journal's writes in the order of the state that they mirror
//	mu                all state; never held across the network or the disk
package consumer
