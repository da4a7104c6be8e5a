package pooltest

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/pool"
)

// TakePartition has another member join Key's group and take a partition. It returns when the
// group has settled, and so after the pool's consumer has given the partition up. The other member
// reads and commits nothing.
//
// Under [pool.Grace] that needs a holder on another goroutine that marks its work. Otherwise use [Rig.BeginRevoke].
func (r *Rig) TakePartition(partition int32) {
	r.t.Helper()
	r.addRival(partition)
	r.AwaitRebalance()
}

// BeginRevoke is the first half of [Rig.TakePartition]. It returns when the holder has been told of
// the revoke and its grace has begun, or, where there is no grace to wait for, when the partition
// has gone. Then mark the claim's work, or Advance past the grace, and call [Rig.AwaitRebalance].
func (r *Rig) BeginRevoke(partition int32) {
	r.t.Helper()
	r.addRival(partition)
	r.await("waiting for the revoke to begin", func() bool {
		for _, c := range r.members() {
			if slices.ContainsFunc(c.Partitions, func(p pool.PartitionStats) bool { return p.Partition == partition && p.Revoking }) {
				return true
			}
		}
		return r.settled()
	})
}

// AwaitRebalance returns when Key's group has settled, and every pool's consumer has its share.
func (r *Rig) AwaitRebalance() {
	r.t.Helper()
	r.needBroker("AwaitRebalance")
	r.await("waiting for the group to settle", r.settled)
}

func (r *Rig) addRival(partition int32) {
	r.t.Helper()
	r.needBroker("taking a partition")
	if r.broker.PartitionInfo(r.Key.Topic, partition) == nil || r.rivals[r.Key][partition] != nil {
		r.t.Fatalf("pooltest: partition %d does not exist, or is taken already", partition)
	}
	rival, err := kgo.NewClient(append(memberOptions(role(partition)), retrySoon,
		kgo.SeedBrokers(r.Key.Cluster), kgo.ConsumerGroup(r.Key.Group), kgo.ConsumeTopics(r.Key.Topic), kgo.DisableAutoCommit())...)
	r.must("starting another member", err)
	if r.rivals[r.Key] == nil {
		r.rivals[r.Key] = map[int32]*kgo.Client{}
	}
	r.rivals[r.Key][partition] = rival
}

// ReturnPartition has the member that took a partition leave. It returns when the pool's
// consumer, if there is one, has the partition again.
func (r *Rig) ReturnPartition(partition int32) {
	r.t.Helper()
	r.needBroker("ReturnPartition")
	rival := r.rivals[r.Key][partition]
	if rival == nil {
		r.t.Fatalf("pooltest: partition %d is not taken", partition)
	}
	rival.Close()
	delete(r.rivals[r.Key], partition)
	r.AwaitRebalance()
}

// members returns the consumers that are in Key's group, in the order of their pools.
func (r *Rig) members() (all []pool.ConsumerStats) {
	for _, p := range r.pools {
		all = append(all, r.consumers(p)...)
	}
	return slices.DeleteFunc(all, func(c pool.ConsumerStats) bool { return len(c.Chosen) > 0 })
}

// settled reports whether the broker and the pools agree that each partition is where the balancer puts it.
func (r *Rig) settled() bool {
	group, members, rivals := r.group(), r.members(), r.rivals[r.Key]
	owned := 0
	for _, m := range group.Members {
		owned += len(m.Assignment[r.Key.Topic])
	}
	if len(members) == 0 {
		return owned == len(rivals) && (group.State == "Stable" || len(group.Members) == 0)
	}
	held := 0
	for nth, c := range members {
		for _, p := range c.Partitions {
			if held++; rivals[p.Partition] != nil || int(p.Partition)%len(members) != nth {
				return false
			}
		}
	}
	all := len(r.broker.PartitionInfos(r.Key.Topic))
	return group.State == "Stable" && owned == all && held == all-len(rivals)
}
