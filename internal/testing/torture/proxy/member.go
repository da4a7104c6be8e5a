package proxy

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/testing/torture/history"
)

// A Member keeps its partitions for as long as both fields stay the same.
type Member struct {
	ID         string
	Generation int32
}

type heartbeat struct {
	Member
	at time.Time
}

// Joined is what the history calls a request to join, so that a run can show which protocol it has used.
func Joined(protocol string, static bool) string {
	if static {
		protocol += ", static"
	}
	return "asked to join a group (" + protocol + ")"
}

// Heard reports whether the worker's last heartbeat to group came after since, and identified it as m.
func (p *Proxy) Heard(group string, m Member, since time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.members[group].Member == m && p.members[group].at.After(since)
}

func (p *Proxy) seeMember(req kmsg.Request) {
	beat := func(group string, m Member) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.members[group] = heartbeat{m, time.Now()}
	}
	joined := func(protocol string, instance *string) {
		p.log.Add(history.Event{Kind: history.Noted, Worker: p.worker, Text: Joined(protocol, instance != nil)})
	}
	switch req := req.(type) {
	case *kmsg.JoinGroupRequest:
		joined(req.Protocols[0].Name, req.InstanceID)
	case *kmsg.HeartbeatRequest:
		beat(req.Group, Member{req.MemberID, req.Generation})
	case *kmsg.ConsumerGroupHeartbeatRequest:
		if beat(req.Group, Member{req.MemberID, req.MemberEpoch}); req.MemberEpoch == 0 {
			joined("consumer", req.InstanceID)
		}
	}
}
