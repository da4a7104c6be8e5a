package retry_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/retry"
)

// The ACLs here are those of docs/client-settings.md.
func TestRunNeedsOnlyTheDocumentedACLs(t *testing.T) {
	for _, creates := range []bool{true, false} {
		t.Run(map[bool]string{true: "with Create", false: "on topics made for it"}[creates], func(t *testing.T) {
			s := newSource(t, 1)
			acls := []string{"Read topic " + s.Key.Topic, "Read topic " + s.name("*"), "Write topic " + s.name("*"), "Read group " + s.Key.Group + "*"}
			if creates {
				acls = append(acls, "Create topic "+s.name("*"))
			}
			user, cfg := s.NewUser(acls...), retry.Config{Attempts: 1, Delays: []time.Duration{0}}
			s.Key.Cluster = user.Addrs
			s.Produce(1, 0)
			m := newMember(t, pool.Config{}, pool.ConsumerConfig{Options: []kgo.Opt{user.Option()}})
			if !creates {
				kt.Is(t, m.run(s.Key, cfg, succeed).wait(), kerr.TopicAuthorizationFailed, s.name("dlt"), "must be created by hand")
				for _, suffix := range []string{"dlt", "replay", "retry-0"} {
					s.create(s.name(suffix))
				}
			}
			m.run(s.Key, cfg, failing("0/0"))
			s.read(s.name("dlt"), 1)
			m.stop()
			kt.Equal(t, "the commit", s.Committed(0), 1)
		})
	}
}

func TestRunWorksOnAClusterThatShowsNoConfigs(t *testing.T) {
	t.Parallel()
	lacking := kversion.Stable()
	lacking.SetMaxKeyVersion(kmsg.DescribeConfigs.Int16(), -1)
	refusing := kt.StartFake(t)
	refusing.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.PolicyViolation, Count: -1})
	for _, cluster := range []*kt.Cluster{refusing, kt.StartFake(t, kfake.MaxVersions(lacking))} {
		s := sourceOn(t, cluster, 1)
		s.Produce(1, 0)
		m := s.run(retry.Config{}, reject)
		s.read(s.name("dlt"), 1)
		m.awaitLog("cannot see a topic's retention", 1)
	}
}
