package main

import (
	"fmt"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/tokentest"
)

// oauthArgs logs in with tokens from server. The secret comes from the variable KLEASE_TEST_SECRET.
func oauthArgs(t *testing.T, server *tokentest.Server, secret string) []string {
	t.Helper()
	return []string{"KLEASE_TEST_SECRET=" + secret, "--log-level", "debug", "-F", writeFile(t, fmt.Sprintf(`security.protocol=SASL_PLAINTEXT
sasl.mechanism=OAUTHBEARER
config.providers=env
sasl.oauthbearer.token.endpoint.url=%s
sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \
    clientId=%q clientSecret="${env:KLEASE_TEST_SECRET}" extension_pool="a";
`, server.URL, tokentest.ClientID))}
}

func wantNoSecret(t *testing.T, server *tokentest.Server, text string) {
	t.Helper()
	tokens, _ := server.Granted()
	for _, secret := range append(tokens, "hunter2") {
		if strings.Contains(text, secret[max(0, len(secret)-20):]) {
			t.Fatalf("%q is in:\n%s", secret, text)
		}
	}
}

func TestRunOutlivesItsTokensAndAnOutageOfTheirServer(t *testing.T) {
	if os.Getenv("KLEASE_TEST_KAFKA_OAUTH") == "" {
		t.Skip("KLEASE_TEST_KAFKA_OAUTH is not set")
	}
	topic, dir := realTopic(t, 1), t.TempDir()
	server := tokentest.Start(t, httptest.NewServer, 5*time.Second)
	p := launch(t, append(runArgs(topic, dir, "-b", os.Getenv("KLEASE_TEST_KAFKA_OAUTH"), "--listen", "127.0.0.1:0", "--segment-rows", "10",
		"-X", "fetch.max.wait.ms=200"), oauthArgs(t, server, tokentest.Secret)...)...)
	topic.Produce(10, 0)
	topic.AwaitCommit(0, 10)
	members := topic.Members()

	// By the fourth token the first has expired, and with it the broker's sessions.
	kt.Await(t, func() error { tokens, _ := server.Granted(); return kt.Want("four tokens", len(tokens) >= 4, true) })
	topic.Produce(10, 0)
	topic.AwaitCommit(0, 20)
	kt.Equal(t, "the member and its epoch", fmt.Sprint(topic.Members()), fmt.Sprint(members))
	kt.Equal(t, "trouble with a token in\n"+p.stderr.String(), strings.Contains(p.stderr.String(), "the token"), false)

	server.Down.Store(true)
	p.stderr.Await(t, "cannot renew the token")
	p.stderr.Await(t, "the token has expired")
	var status string
	kt.Await(t, func() error {
		_, status = p.get("/status")
		return kt.Want("the token server is named in "+status, strings.Contains(status, "the token server at"), true)
	})
	topic.Produce(10, 0)
	server.Down.Store(false)
	topic.AwaitCommit(0, 30)

	kt.Must(t, p.Process.Signal(syscall.SIGTERM))
	p.exits(0, "30 rows", "renewed the token")
	launch(t, "verify", dir, "-b", topic.Addrs).exits(0, "ok: 30 rows")
	wantNoSecret(t, server, p.stderr.String()+status)
}

func TestATokenServerThatRefusesOrIsAwayIsNamedInPlaceOfTheBroker(t *testing.T) {
	t.Parallel()
	server := tokentest.Start(t, httptest.NewServer, time.Hour)
	for _, want := range []string{"refused the client (401 Unauthorized, invalid_client)", "cannot be reached"} {
		args := []string{"run", "-b", server.Listener.Addr().String(), "-t", "t", "-G", "g", "--out", t.TempDir()}
		log := launch(t, append(args, oauthArgs(t, server, "wrong-hunter2")...)...).exits(1, "the token server at 127.0.0.1", want).stderr.String()
		kt.Equal(t, "a broker is blamed in "+log, strings.Contains(log[strings.LastIndex(log, "klease: "):], "broker"), false)
		wantNoSecret(t, server, log)
		server.Down.Store(true)
	}
}

func TestASecretThatStraysFromItsXIsNotRepeated(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"run", "worker", "replay", "schema"} {
		log := launch(t, command, "-X", "sasl.password", "hunter2").exits(2, "-X KEY=VALUE").stderr.String()
		kt.Equal(t, "the secret is in "+log, strings.Contains(log, "hunter2"), false)
	}
}

func TestByDurationStartsThatLongAgoUnlessStartIsGiven(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	for _, age := range []time.Duration{3 * time.Hour, 2 * time.Hour, 30 * time.Minute} {
		topic.Send(&kgo.Record{Timestamp: time.Now().Add(-age)})
	}
	args := []string{"--exit-at-end", "-X", "auto.offset.reset=by_duration:PT1H"}
	launch(t, runArgs(topic, t.TempDir(), args...)...).exits(0, ": 1 row")
	topic.Key.Group += "-all"
	launch(t, runArgs(topic, t.TempDir(), append(args, "--start", "earliest")...)...).exits(0, ": 3 rows")
}
