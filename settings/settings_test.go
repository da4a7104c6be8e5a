package settings_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/settings"
)

const login = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=me\n"

func parse(t *testing.T, text string, options ...settings.Option) *settings.Settings {
	t.Helper()
	s, err := settings.Parse([]byte(text), options...)
	kt.Must(t, err)
	return s
}

// acquire leases a key from a new pool.
func acquire(t *testing.T, cfg pool.Config, key pool.Key) (*lease.Lease, error) {
	t.Helper()
	cfg.Logger = new(kt.Log).Logger()
	p, err := pool.New(cfg)
	kt.Must(t, err)
	t.Cleanup(func() { kt.Must(t, p.Close(context.Background())) })
	l, err := p.Acquire(kt.Context(t), key)
	if err == nil {
		t.Cleanup(l.Release)
	}
	return l, err
}

func TestAPoolLogsInWithASecretFromSetOrAProviderAndNotFromTheCommandsVariable(t *testing.T) {
	broker := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "events"), kfake.EnableSASL(), kfake.Superuser("PLAIN", "me", "hunter2"))
	t.Cleanup(broker.Close)
	t.Setenv("KLEASE_SASL_PASSWORD", "another cluster's")
	t.Setenv("SECRET", "hunter2")
	text := login + "bootstrap.servers=" + broker.ListenAddrs()[0] + "\n"
	for _, s := range []*settings.Settings{
		parse(t, text+"group.id=a\nsasl.password=old", settings.Set("sasl.password", "hunter2")),
		parse(t, text+"group.id=b\nconfig.providers=env\nsasl.password=${env:SECRET}"),
	} {
		l, err := acquire(t, pool.Config{Cluster: s.Cluster}, pool.Key{Cluster: s.Brokers, Group: s.Group, Topic: "events"})
		kt.Must(t, err)
		kt.Claims(t, l, 1)
		kt.Equal(t, "printing shows the password", strings.Contains(fmt.Sprintf("%+v %#v", s, s), "hunter2"), false)
	}
}

func TestAPoolReadsAtTheFilesIsolationLevel(t *testing.T) {
	t.Parallel()
	for text, first := range map[string]int64{"client.id=a": 2, "isolation.level=read_uncommitted": 0} {
		topic := kt.Start(t).NewTopic(1)
		topic.Begin(1, 0)(false)
		topic.Produce(1, 0)
		l, err := acquire(t, pool.Config{Cluster: parse(t, text).Cluster}, topic.Key)
		kt.Must(t, err)
		kt.Equal(t, "the first offset with "+text, kt.NextOffset(t, l), first)
	}
}

func TestAPoolBeginsWhereAutoOffsetResetSays(t *testing.T) {
	t.Parallel()
	for reset, first := range map[string]int64{"earliest": 0, "by_duration:PT1H": 1, "latest": 2} {
		topic, s := kt.Start(t).NewTopic(1), parse(t, "auto.offset.reset="+reset)
		topic.Send(&kgo.Record{Timestamp: time.Now().Add(-2 * time.Hour)}, &kgo.Record{})
		l, err := acquire(t, pool.Config{Cluster: s.Cluster, Consumer: s.Consumer}, topic.Key)
		kt.Must(t, err)
		topic.Produce(1, 0)
		kt.Equal(t, "the first offset with "+reset, kt.NextOffset(t, l), first)
	}
}

func TestAPoolThatWouldIgnoreAutoOffsetResetOpensNothing(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	for _, reset := range []string{"latest", "by_duration:PT1H"} {
		_, err := acquire(t, pool.Config{Cluster: parse(t, "auto.offset.reset="+reset).Cluster}, topic.Key)
		kt.Says(t, err, "text:1: auto.offset.reset would be ignored", "Settings.Consumer")
	}
	for _, s := range []*settings.Settings{parse(t, "auto.offset.reset=earliest"), parse(t, "auto.offset.reset=latest", settings.Set("auto.offset.reset", ""))} {
		_, err := s.Cluster(t.Context(), topic.Addrs)
		kt.Must(t, err)
	}
}

func TestAKeyThatAsksForTLSDoesNotGetPlainText(t *testing.T) {
	t.Parallel()
	key := kt.Start(t).NewTopic(1).Key
	key.Cluster = "ssl://" + key.Cluster
	_, err := acquire(t, pool.Config{Cluster: parse(t, "client.id=a").Cluster}, key)
	kt.Says(t, err, "SSL://, but security.protocol is PLAINTEXT")
	_, err = parse(t, "security.protocol=SSL").Cluster(t.Context(), key.Cluster)
	kt.Must(t, err)
}

func TestErrorsNameTheFaultAndNothingThatOnlyTheCommandHas(t *testing.T) {
	t.Parallel()
	for want, load := range map[string]func() (*settings.Settings, error){
		"path is empty":                  func() (*settings.Settings, error) { return settings.Load("") },
		"read testdata/absent":           func() (*settings.Settings, error) { return settings.Load("testdata/absent") },
		"text:1: security.protocol":      func() (*settings.Settings, error) { return settings.Parse([]byte(login)) },
		"longer than the limit":          func() (*settings.Settings, error) { return settings.Parse(make([]byte, 2<<20)) },
		"Set: client.ide: unknown key":   func() (*settings.Settings, error) { return settings.Parse(nil, settings.Set("client.ide", "a")) },
		"Set number 1 is not KEY=VALUE ": func() (*settings.Settings, error) { return settings.Parse(nil, settings.Set("", "hunter2")) },
	} {
		_, err := load()
		kt.Says(t, err, want)
		kt.Equal(t, "what has no place in "+err.Error(), regexp.MustCompile(`KLEASE_|-X|hunter2`).FindString(err.Error()), "")
	}
}

func TestWarningsAreLogged(t *testing.T) {
	t.Parallel()
	var log kt.Log
	parse(t, "group.id=a\nisolation.levle=read_uncommitted", settings.Logger(log.Logger()))
	kt.Says(t, errors.New(log.String()), "WARN", "text:2: isolation.levle: unknown key")
}

func TestTheRegistryIsTheFiles(t *testing.T) {
	t.Parallel()
	server := srfake.New(srfake.WithAuth("Bearer hunter2"))
	defer server.Close()
	client, err := parse(t, "bearer.auth.token=hunter2\nschema.registry.url="+server.URL()).Registry()
	kt.Must(t, err)
	_, err = client.Subjects(t.Context())
	kt.Must(t, err)
	client, err = parse(t, "group.id=a").Registry()
	kt.Equal(t, "no URL gives no client and no error", client == nil && err == nil, true)
}

func TestPoolAndLeaseDoNotLinkThisPackageNorItTheCommand(t *testing.T) {
	t.Parallel()
	linked := func(pattern string, packages ...string) string {
		out, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps"}, packages...)...).Output()
		kt.Must(t, err)
		return string(regexp.MustCompile(pattern).Find(out))
	}
	kt.Equal(t, "this package links", linked(`oauth2`, "."), "oauth2")
	kt.Equal(t, "of the command it links", linked(`internal/cli/|cobra`, "."), "")
	kt.Equal(t, "pool and lease link", linked(`/settings|oauth2`, "../pool", "../lease"), "")
}
