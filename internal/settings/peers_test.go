package settings

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

func TestTheFilesThatServicesHandOutGiveNoWarning(t *testing.T) {
	const sasl = "bootstrap.servers=broker.example:9092\nsecurity.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n" +
		"sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username='u' password='p';\n"
	for name, text := range map[string]string{
		"Confluent Cloud": `client.dns.lookup=use_all_dns_ips
			session.timeout.ms=45000
			acks=all
			schema.registry.url=https://{{ SR_ENDPOINT }}
			basic.auth.credentials.source=USER_INFO
			basic.auth.user.info={{ SR_API_KEY }}:{{ SR_API_SECRET }}`,
		"tuned for Java": `request.timeout.ms=60000
			connections.max.idle.ms=180000
			max.poll.records=500
			enable.auto.commit=false
			fetch.min.bytes=0
			value.deserializer=org.apache.kafka.common.serialization.StringDeserializer
			sasl.kerberos.service.name=kafka
			sasl.oauthbearer.jwks.endpoint.refresh.ms=3600000
			sasl.oauthbearer.expected.audience=kafka
			auto.include.jmx.reporter=false
			specific.avro.reader=true
			auto.register.schemas=false
			ssl.keymanager.algorithm=SunX509`,
		"tuned for librdkafka": `socket.keepalive.enable=true
			api.version.request=true
			client.software.name=app
			log_level=3
			queued.max.messages.kbytes=1024
			topic.metadata.refresh.interval.ms=-1
			compression.codec=lz4`,
	} {
		if s := mustLoad(t, file(t, sasl+text)); len(s.Warnings) > 0 {
			t.Errorf("%s: %q", name, s.Warnings)
		}
	}
}

func TestASettingWithNoEffectGetsAWarning(t *testing.T) {
	s := mustLoad(t, Sources{Pairs: []string{"enable.auto.commit=false", "group.remote.assignor=range"}})
	kt.Equal(t, "warnings", strings.Join(s.Warnings, "; "),
		"-X: enable.auto.commit: has no effect in klease; -X: group.remote.assignor: unused without group.protocol=consumer")
}

func TestTheBrokerIsAskedForTheRemoteAssignor(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	for _, assignor := range []string{"range", "uniform"} {
		s := mustLoad(t, file(t, "group.protocol=consumer\npartition.assignment.strategy=roundrobin\ngroup.remote.assignor="+assignor))
		group := topic.Key.Group + assignor
		newClient(t, s, kgo.SeedBrokers(strings.Split(topic.Addrs, ",")...), kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic.Key.Topic))
		kt.Await(t, func() error {
			groups, _ := topic.Admin.DescribeConsumerGroups(t.Context(), group)
			return kt.Want("the assignor and members", fmt.Sprint(groups[group].AssignorName, len(groups[group].Members)), assignor+"1")
		})
	}
}

func TestByDurationTakesWhatJavaTakes(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"PT1H": time.Hour, "P7D": 7 * 24 * time.Hour, "p1dt2h3m4.5s": 26*time.Hour + 3*time.Minute + 4500*time.Millisecond, "PT90M": 90 * time.Minute,
		"P1W": 7 * 24 * time.Hour,
	} {
		kt.Equal(t, text, mustLoad(t, file(t, "auto.offset.reset=by_duration:"+text)).ResetAge, want)
	}
	kt.Equal(t, "no time", mustLoad(t, file(t, "auto.offset.reset=by_duration:PT0S")).OffsetReset, "latest")
	for _, text := range []string{"", "P", "PT", "P1DT", "1h", "P1M", "-PT1H", "PT9999999999H"} {
		wantRefusal(t, file(t, "auto.offset.reset=by_duration:"+text), "ISO 8601")
	}
}

func TestCipherSuitesAreHonouredOrRefused(t *testing.T) {
	const ssl = "security.protocol=SSL\nssl.cipher.suites="
	config := tlsConfig(t, mustLoad(t, file(t, ssl+"TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,TLS_DHE_RSA_WITH_AES_256_GCM_SHA384")))
	if config.MaxVersion != tls.VersionTLS12 || !slices.Equal(config.CipherSuites, []uint16{tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384}) {
		t.Errorf("got the suites %x up to version %x", config.CipherSuites, config.MaxVersion)
	}
	s := mustLoad(t, file(t, ssl+"TLS_AES_256_GCM_SHA384"))
	if tlsConfig(t, s).MinVersion != tls.VersionTLS13 || len(s.Warnings) != 1 {
		t.Errorf("a suite of TLS 1.3 allows an older version, or gave the warnings %q", s.Warnings)
	}
	wantRefusal(t, file(t, ssl+"HIGH:!aNULL"), "lists no suite")
}

func TestAllErrorsComeAtOnce(t *testing.T) {
	src := file(t, `session.timeout.ms=45s
		isolation.level=some
		security.protocol=SASL_SSL
		sasl.mechanism=GSSAPI
		ssl.ca.location=absent.pem
		ssl.keystore.location=absent.p12
		ssl.crl.location=x
		ssl.engine.id=y`)
	src.Pairs = []string{"no.such.key=1", "nonsense"}
	_, err := Load(src)
	kt.Says(t, err, ":1: ", ":2: ", ":4: ", ":5: ", ":6: ", ":7: ", ":8: ", "no.such.key", "-X number 2")
	kt.Equal(t, "lines in\n"+err.Error(), strings.Count(err.Error(), "\n")+1, 9)
}
