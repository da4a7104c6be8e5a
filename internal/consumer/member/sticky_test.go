package member

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func newSticky() kgo.GroupBalancer {
	return remembering([]kgo.GroupBalancer{kgo.CooperativeStickyBalancer()})[0]
}

// member returns the join of one that was last given some partitions of topic t.
func member(t *testing.T, b kgo.GroupBalancer, id string, given []int32, owned map[string][]int32) kmsg.JoinGroupResponseMember {
	t.Helper()
	before := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "t", Partitions: given}}}
	if _, err := b.ParseSyncAssignment(before.AppendTo(nil)); err != nil {
		t.Fatal(err)
	}
	return kmsg.JoinGroupResponseMember{MemberID: id, ProtocolMetadata: b.JoinGroupMetadata([]string{"t"}, owned, 7)}
}

// assign returns each member's partitions of topic t after one round.
func assign(t *testing.T, leader kgo.GroupBalancer, partitions int32, members ...kmsg.JoinGroupResponseMember) map[string][]int32 {
	t.Helper()
	slices.SortFunc(members, func(a, b kmsg.JoinGroupResponseMember) int { return cmp.Compare(a.MemberID, b.MemberID) })
	group, _, err := leader.MemberBalancer(members)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := group.(kgo.GroupMemberBalancerOrError).BalanceOrError(map[string]int32{"t": partitions})
	if err != nil {
		t.Fatal(err)
	}
	got := map[string][]int32{}
	for _, a := range plan.IntoSyncAssignment() {
		assigned, _ := kgo.ParseConsumerSyncAssignment(a.MemberAssignment)
		got[a.MemberID] = slices.Sorted(slices.Values(assigned["t"]))
	}
	return got
}

func TestMembersThatAllLostTheirSessionsGetTheirPartitionsBack(t *testing.T) {
	had := map[string][]int32{"a": {2, 5}, "b": {0, 3}, "c": {1, 4}}
	var members []kmsg.JoinGroupResponseMember
	for id, partitions := range had {
		members = append(members, member(t, newSticky(), id, partitions, nil))
	}
	if got := assign(t, newSticky(), 6, members...); fmt.Sprint(got) != fmt.Sprint(had) {
		t.Errorf("got %v, want %v", got, had)
	}
}

func TestAPreviousAssignmentGetsNoPartitionThatAnotherMemberStillOwns(t *testing.T) {
	for _, ids := range [][2]string{{"a", "b"}, {"b", "a"}} {
		owner, returning, both := ids[0], ids[1], []int32{1, 2}
		contested := func(partition int32) bool { return slices.Contains(both, partition) }
		got := assign(t, newSticky(), 4,
			member(t, newSticky(), owner, both, map[string][]int32{"t": both}),
			member(t, newSticky(), returning, both, nil))
		if slices.ContainsFunc(got[returning], contested) || !slices.ContainsFunc(got[owner], contested) {
			t.Errorf("%s owns %v and %s had them before, and they got %v", owner, both, returning, got)
		}
	}
}
