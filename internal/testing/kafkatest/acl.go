package kafkatest

import (
	"crypto/rand"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// A User of Apache Kafka may do only what it was allowed. It logs in at Addrs with SCRAM-SHA-256.
type User struct{ Addrs, Name, Password string }

// Option logs a client in.
func (u User) Option() kgo.Opt {
	return kgo.SASL(scram.Auth{User: u.Name, Pass: u.Password}.AsSha256Mechanism())
}

// NewUser makes a user with ACLs such as "Read topic orders" and "Read group billing*", where the star
// makes a prefix. It skips the test unless there is an Apache Kafka with an authorizer.
func (c *Cluster) NewUser(acls ...string) User {
	c.t.Helper()
	if os.Getenv("KLEASE_TEST_KAFKA_ACLS") == "" {
		c.t.Skip("KLEASE_TEST_KAFKA_ACLS is not set")
	}
	u, ctx := User{os.Getenv("KLEASE_TEST_KAFKA_ACLS"), uniqueName("user"), rand.Text()}, Context(c.t)
	for _, acl := range acls {
		words := strings.SplitN(acl, " ", 3)
		operation, err := kmsg.ParseACLOperation(words[0])
		Must(c.t, err)
		name, isPrefix := strings.CutSuffix(words[2], "*")
		b := kadm.NewACLs().Allow("User:" + u.Name).Operations(operation).ResourcePatternType(kadm.ACLPatternLiteral)
		if isPrefix {
			b.ResourcePatternType(kadm.ACLPatternPrefixed)
		}
		if words[1] == "group" {
			b.Groups(name)
		} else {
			b.Topics(name)
		}
		created, err := c.Admin.CreateACLs(ctx, b)
		Must(c.t, err)
		Must(c.t, created[0].Err)
	}
	// The password follows the ACLs in the metadata log, so a broker that knows it knows them.
	_, err := c.Admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: u.Name, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: u.Password}})
	Must(c.t, err)
	for addr := range strings.SplitSeq(u.Addrs, ",") {
		client := c.Client(kgo.SeedBrokers(addr), u.Option())
		Await(c.t, func() error { return client.Ping(ctx) })
		client.Close()
	}
	return u
}

// Deny takes every right to the topic from a user, until restore is called. The brokers take a moment to hear of either.
func (t *Topic) Deny(u User) (restore func()) {
	t.t.Helper()
	ctx := Context(t.t)
	acl := kadm.NewACLs().Deny("User:" + u.Name).DenyHosts("*").Operations(kadm.OpAll).ResourcePatternType(kadm.ACLPatternLiteral).Topics(t.Key.Topic)
	created, err := t.Admin.CreateACLs(ctx, acl)
	Must(t.t, err)
	Must(t.t, created[0].Err)
	return func() {
		t.t.Helper()
		deleted, err := t.Admin.DeleteACLs(ctx, acl)
		Must(t.t, err)
		Must(t.t, deleted[0].Err)
	}
}
