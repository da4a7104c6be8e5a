package replicas

import (
	"context"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

// A guarded is a process whose user may read all its topics but perhaps one, which is the suspect's.
type guarded struct {
	*process
	user    kt.User
	others  []*reader
	suspect *reader // it has not been started
	late    *topic  // one that is allowed, and has no reader yet
	stop    func()
}

// underEachProtocol runs a test once the others are being read. The user has the given operations on the suspect's topic.
func underEachProtocol(t *testing.T, operations []string, test func(*testing.T, *guarded)) {
	connect(t).awaitInSync()
	for name, protocol := range protocols {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, group := connect(t), newName("group")
			topics := c.newTopics(manyTopics/2, everywhere)
			acls := []string{"Read group " + group}
			for _, operation := range operations {
				acls = append(acls, operation+" topic "+topics[0].name)
			}
			for _, topic := range topics[1:] {
				acls = append(acls, "Read topic "+topic.name)
			}
			g := &guarded{user: c.NewUser(acls...), stop: c.feed(topics)}
			g.process = c.newProcess(group, protocol, g.user.Option(), kgo.HeartbeatInterval(feedEvery))
			g.addrs = g.user.Addrs
			g.suspect, g.late, g.others = g.newReader(topics[0]), topics[1], g.read(topics[2:])
			g.suspect.expects = func(err error) bool { return errors.Is(err, kerr.TopicAuthorizationFailed) }
			readOn(t, g.others)
			test(t, g)
		})
	}
}

func (g *guarded) readACL() *kadm.ACLBuilder {
	return kadm.NewACLs().Allow("User:" + g.user.Name).AllowHosts("*").Topics(g.suspect.topic.name).
		Operations(kadm.OpRead).ResourcePatternType(kadm.ACLPatternLiteral)
}

func (g *guarded) grant(t *testing.T) {
	t.Helper()
	created, err := g.c.Admin.CreateACLs(kt.Context(t), g.readACL())
	kt.Must(t, err)
	kt.Must(t, created[0].Err)
}

func (g *guarded) revoke(t *testing.T) {
	t.Helper()
	deleted, err := g.c.Admin.DeleteACLs(kt.Context(t), g.readACL())
	kt.Must(t, err)
	kt.Equal(t, "deleted ACLs", len(deleted[0].Deleted), 1)
}

// awaitRefusal returns when the suspect's Poll has failed.
func (g *guarded) awaitRefusal(t *testing.T) {
	t.Helper()
	await(t, func(context.Context) error { return kt.Want("Poll has failed", len(g.suspect.errors()) > 0, true) })
}

// othersReadOn opens one more key first, since KIP-848 checks the ACLs of a member's topics only when it names them anew.
func (g *guarded) othersReadOn(t *testing.T) {
	t.Helper()
	g.others = append(g.others, g.read([]*topic{g.late})...)
	readOn(t, g.others)
}

// allRecover checks that every key gets its log, and that each refusal said which topic it was about.
func (g *guarded) allRecover(t *testing.T) {
	t.Helper()
	all := append(g.others, g.suspect)
	readOn(t, all)
	g.stop()
	haveTheirLogs(t, all)
	g.hasOneMember(t)
	for _, err := range g.suspect.errors() {
		kt.Says(t, err, g.suspect.topic.name)
	}
}

func TestATopicWithNoACLFailsOnlyItsOwnAcquireUntilItIsGranted(t *testing.T) {
	underEachProtocol(t, nil, func(t *testing.T, g *guarded) {
		key := g.key(g.suspect.topic)
		_, err := g.Acquire(kt.Context(t), key)
		kt.Is(t, err, kerr.TopicAuthorizationFailed, key.Topic)
		g.othersReadOn(t)

		g.grant(t)
		await(t, func(ctx context.Context) (err error) { // The brokers hear of an ACL one by one.
			g.suspect.lease, err = g.Acquire(ctx, key)
			return err
		})
		g.suspect.start()
		g.allRecover(t)
	})
}

func TestATopicThatMayOnlyBeDescribedFailsOnlyItsOwnPollUntilItIsGranted(t *testing.T) {
	underEachProtocol(t, []string{"Describe"}, func(t *testing.T, g *guarded) {
		g.suspect.start()
		g.awaitRefusal(t)
		g.othersReadOn(t)

		g.grant(t)
		g.allRecover(t)
	})
}

func TestATopicWhoseACLIsRevokedFailsOnlyItsOwnPollUntilItIsGrantedAgain(t *testing.T) {
	underEachProtocol(t, []string{"Read"}, func(t *testing.T, g *guarded) {
		g.suspect.start()
		readOn(t, []*reader{g.suspect})

		g.revoke(t)
		g.awaitRefusal(t)
		g.othersReadOn(t)

		g.grant(t)
		g.allRecover(t)
	})
}
