package settings

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

func ExampleLoad() {
	s, err := Load(Sources{
		Brokers: "SASL_SSL://b, a",
		Pairs:   []string{"sasl.mechanism=PLAIN", "sasl.username=me", "auto.offset.reset=smallest"},
		Environ: []string{"KLEASE_SASL_PASSWORD=example"},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(s.Brokers, s.OffsetReset)
	// Output: a:9092,b:9092 earliest
}

func TestAFlagBeatsXBeatsTheEnvironmentBeatsTheFile(t *testing.T) {
	src := file(t, "bootstrap.servers=file\ngroup.id=file")
	expect := func(want string) {
		t.Helper()
		if s := mustLoad(t, src); s.Brokers != want+":9092" || s.Group != want {
			t.Errorf("got %q and %q; want both from %s", s.Brokers, s.Group, want)
		}
	}
	expect("file")
	src.Environ = []string{"KLEASE_METADATA_BROKER_LIST=env", "KLEASE_GROUP_ID=env"}
	expect("env")
	src.Pairs = []string{"group.id=earlier", "bootstrap.servers=x", "group.id=x"}
	expect("x")
	src.Brokers, src.Group = "flag", "flag"
	expect("flag")
}

func TestCredentialsComeFromTheStrongestSourceInEitherSpelling(t *testing.T) {
	const jaas = `sasl.jaas.config=PlainLoginModule required username="j" password="jp";`
	src := file(t, saslPlain+jaas)
	src.Environ = []string{"KLEASE_SASL_PASSWORD=env"}
	if got := plainLogin(t, mustLoad(t, src)); got != "j:env" {
		t.Errorf("the environment over JAAS gave %q", got)
	}
	src = file(t, saslPlain+"sasl.username=u\nsasl.password=p")
	src.Pairs = []string{jaas}
	if got := plainLogin(t, mustLoad(t, src)); got != "j:jp" {
		t.Errorf("JAAS over the file gave %q", got)
	}
}

func TestUnrelatedAndEmptyVariablesSetNothing(t *testing.T) {
	s := mustLoad(t, Sources{Environ: []string{
		"KLEASE_TEST_KAFKA_SSL=a", "KLEASE_SERVICES_DIR=b", "GROUP_ID=c", "KLEASE_SSL_ENDPOINT_IDENTIFICATION_ALGORITHM=",
	}})
	opts, err := s.Options()
	if err != nil || len(opts) > 0 || len(s.Warnings) > 0 || s.Group != "" || s.Brokers != "" {
		t.Errorf("got %+v, %d options, %v; want nothing", s, len(opts), err)
	}
}

func TestBrokersGroupAndResetStayOutOfTheOptions(t *testing.T) {
	s := mustLoad(t, file(t, "bootstrap.servers=a\ngroup.id=g\nauto.offset.reset=largest"))
	opts, err := s.Options()
	if err != nil || len(opts) > 0 || s.OffsetReset != "latest" {
		t.Errorf("got %+v, %d options, %v", s, len(opts), err)
	}
}

func TestGroupAndFetchSettingsReachTheClient(t *testing.T) {
	for _, c := range []struct {
		pair   string
		option any // one of kgo's option functions, as OptValue takes them
		want   string
	}{
		{"client.id=me", kgo.ClientID, "me"},
		{"group.instance.id=i", kgo.InstanceID, "i"},
		{"client.rack=r1", kgo.Rack, "r1"},
		{"group.protocol=CONSUMER", kgo.ServerSideBalancer, "true"},
		{"group.protocol=classic", kgo.ServerSideBalancer, "false"},
		{"session.timeout.ms=6000", kgo.SessionTimeout, "6s"},
		{"session.timeout.ms=1500", kgo.HeartbeatInterval, "500ms"},
		{"heartbeat.interval.ms=200", kgo.HeartbeatInterval, "200ms"},
		{"metadata.max.age.ms=1000", kgo.MetadataMaxAge, "1s"},
		{"fetch.max.bytes=209715200", kgo.FetchMaxBytes, "209715200"},
		{"max.partition.fetch.bytes=4096", kgo.FetchMaxPartitionBytes, "4096"},
		{"fetch.max.wait.ms=100", kgo.FetchMaxWait, "100ms"},
		{"fetch.wait.max.ms=250", kgo.FetchMaxWait, "250ms"},
		{"isolation.level=read_committed", kgo.FetchIsolationLevel, "1"},
		{"fetch.message.max.bytes=4096", kgo.FetchMaxPartitionBytes, "4096"},
		{"fetch.min.bytes=100", kgo.FetchMinBytes, "100"},
		{"fetch.min.bytes=100", kgo.FetchMaxWait, "500ms"},
		{"fetch.max.bytes=2147483647", kgo.FetchMaxBytes, "536870912"},
		{"metadata.max.age.ms=86400000", kgo.MetadataMaxAge, "1h0m0s"},
		{"topic.metadata.refresh.interval.ms=2000", kgo.MetadataMaxAge, "2s"},
	} {
		client := newClient(t, mustLoad(t, Sources{Pairs: []string{c.pair}}))
		if got := fmt.Sprint(client.OptValue(c.option)); got != c.want {
			t.Errorf("%s gave %s; want %s", c.pair, got, c.want)
		}
	}
}

func TestReadUncommittedOverridesTheCallersDefault(t *testing.T) {
	opts, err := mustLoad(t, Sources{Pairs: []string{"isolation.level=read_uncommitted"}}).Options()
	check(t, err)
	defaults := []kgo.Opt{kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(time.Second)}
	client := newClient(t, &Settings{}, append(defaults, opts...)...)
	if got := fmt.Sprint(client.OptValue(kgo.FetchIsolationLevel), client.OptValue(kgo.FetchMaxWait)); got != "0 1s" {
		t.Errorf("isolation level and fetch wait are %s", got)
	}
}

func TestAssignorsKeepTheirOrderInEitherSpelling(t *testing.T) {
	const pkg = "org.apache.kafka.clients.consumer."
	for _, value := range []string{
		"roundrobin,range,cooperative-sticky,sticky",
		pkg + "RoundRobinAssignor, " + pkg + "RangeAssignor," + pkg + "CooperativeStickyAssignor," + pkg + "StickyAssignor",
	} {
		client := newClient(t, mustLoad(t, file(t, "partition.assignment.strategy="+value)))
		var got []string
		for _, b := range client.OptValue(kgo.Balancers).([]kgo.GroupBalancer) {
			got = append(got, b.ProtocolName())
		}
		if !slices.Equal(got, []string{"roundrobin", "range", "cooperative-sticky", "sticky"}) {
			t.Errorf("%s gave %q", value, got)
		}
	}
}

func TestABadValueIsRefusedByLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"bootstrap.servers=u:" + secret + "@a":                              ":1: bootstrap.servers: broker list contains",
		"session.timeout.ms=45s":                                            ":1: session.timeout.ms: must be a whole number",
		"fetch.wait.max.ms=0":                                               ":1: fetch.wait.max.ms: must be a whole number from 10",
		"session.timeout.ms=900\nheartbeat.interval.ms=900":                 ":2: heartbeat.interval.ms: must be less than",
		"isolation.level=x\\\nsasl.password=" + secret:                      ":1: isolation.level: must be",
		"auto.offset.reset=none":                                            ":1: auto.offset.reset: must be earliest or latest",
		"group.protocol=share":                                              ":1: group.protocol: must be",
		"partition.assignment.strategy=com.example.Mine":                    ":1: partition.assignment.strategy: must list",
		"group.protocol=consumer\npartition.assignment.strategy=roundrobin": ":2: partition.assignment.strategy: group.protocol=consumer has no",
		"client.id=" + strings.Repeat("x", 300):                             "client id",
	} {
		wantRefusal(t, file(t, text), want)
	}
}

func TestNoSecuritySettingFallsBackToPlainText(t *testing.T) {
	const ssl, saslSSL = "security.protocol=SSL\n", "security.protocol=SASL_SSL\n"
	for text, want := range map[string]string{
		saslSSL + "sasl.kerberos.service.name=k\nsasl.mechanism=GSSAPI": ":3: sasl.mechanism: GSSAPI is not supported; use",
		saslSSL + "sasl.mechanism=" + secret:                            "must be PLAIN",
		saslSSL + "sasl.username=u\nsasl.password=" + secret:            ":1: security.protocol: SASL needs sasl.mechanism",
		saslSSL + "sasl.mechanism=PLAIN\nsasl.username=u":               "KLEASE_SASL_PASSWORD",
		ssl + "ssl.truststore.type=BCFKS":                               "must be PEM, JKS or PKCS12",
		ssl + "ssl.crl.location=x":                                      ":2: ssl.crl.location: this security setting is not supported",
		ssl + "enable.ssl.certificate.verification=false":               "always verified",
		ssl + "ssl.endpoint.identification.algorithm=off":               "must be https, none or empty",
		ssl + "ssl.enabled.protocols=TLSv1.1":                           "must include TLSv1.2",
		ssl + "ssl.protocol=SSLv3":                                      "must be TLS",
		ssl + "bootstrap.servers=SASL_SSL://a":                          ":1: security.protocol: SSL contradicts SASL_SSL://",
		`security.protocol="SSL"`:                                       "remove them",
		"security.protocol=TLS":                                         "must be PLAINTEXT",
		"security.protocl=SSL":                                          "check its spelling",
		"consumer.security.protocol=SSL":                                "write security.protocol",
		"export KAFKA_SECURITY_PROTOCOL=SSL":                            ":1: write this line as security.protocol=",
		"sasl.password=" + secret:                                       "security.protocol is not set",
		"ssl.ca.location=ca.pem":                                        "security.protocol is not set",
	} {
		wantRefusal(t, file(t, text), want)
	}
	wantRefusal(t, Sources{Environ: []string{"KLEASE_SASL_PASWORD=" + secret}}, "KLEASE_SASL_PASWORD: sasl.pasword")
}

func TestAnEmptyValueCancelsAWeakerOne(t *testing.T) {
	src := file(t, "security.protocol=SSL\nssl.crl.location=x\ngroup.instance.id=i")
	src.Pairs = []string{"ssl.crl.location=", "group.instance.id="}
	if id := newClient(t, mustLoad(t, src)).OptValue(kgo.InstanceID); id != "" {
		t.Errorf("the instance ID is still %q", id)
	}
}

func TestAnUnknownKeyIsAnErrorInX(t *testing.T) {
	wantRefusal(t, Sources{Pairs: []string{"linger.ms=" + secret}}, "-X: linger.ms: unknown key")
	wantRefusal(t, Sources{Pairs: []string{"client.id=a", secret}}, "-X number 2 is not KEY=VALUE")
	wantRefusal(t, Sources{Pairs: []string{"sasl.password " + secret + "=="}}, "-X number 1 is not KEY=VALUE")
}

func TestSectionsThatContradictEachOtherAreRefused(t *testing.T) {
	wantRefusal(t, file(t, "[prod]\ngroup.id=a\n[test]\ngroup.id=b"), ":4: group.id has another value in the section of line 2")
	kt.Equal(t, "the group", mustLoad(t, file(t, "[a]\ngroup.id=x\ngroup.id=y\n[b]\ngroup.id=y")).Group, "y")
}

func TestWhatAFileLeavesUnusedIsAWarningWithNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"my.user.info=u:" + secret: ":1: my.user.info: unknown key",
		secret + "==":              ":1: not a setting",
		"my." + secret:             ":1: not a setting",
		"# nothing":                "has no settings",
		"group.id=a # ours":        ":1: group.id: the comment is part of the value",
		"[a]\n[b]\nclient.id=x":    ":2: all sections are read as one",
		"security.protocol=PLAINTEXT\nsasl.password=" + secret:        ":2: sasl.password: unused",
		saslPlain + "sasl.username=u\nsasl.password='" + secret + "'": ":4: sasl.password: the quotes are part of the value",
	} {
		s := mustLoad(t, file(t, text))
		if len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0], want) || strings.Contains(fmt.Sprintf("%+v", s), secret) {
			t.Errorf("%q gave %+v; want one warning with %q and no secret", text, s, want)
		}
	}
}

func TestTheNamedMechanismIsTheOnlyOneOffered(t *testing.T) {
	for _, name := range []string{"PLAIN", "SCRAM-SHA-256", "scram-sha-512"} {
		s := mustLoad(t, file(t, saslPlain+"sasl.username=u\nsasl.password=p\nsasl.mechanisms="+name))
		got, _ := newClient(t, s).OptValue(kgo.SASL).([]sasl.Mechanism)
		if len(got) != 1 || !strings.EqualFold(got[0].Name(), name) {
			t.Errorf("%s gave %v", name, got)
		}
	}
}
