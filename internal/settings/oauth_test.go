package settings

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/kafka"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/tokentest"
)

const (
	saslOAuth   = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n"
	oauthModule = "sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
	oauthClient = "sasl.oauthbearer.client.id=" + tokentest.ClientID + "\nsasl.oauthbearer.client.secret=" + tokentest.Secret + "\n"
)

func tokenFrom(t *testing.T, url string) Sources {
	t.Helper()
	return file(t, saslOAuth+oauthClient+keyTokenURL+"="+url)
}

func TestEverySpellingOfClientCredentialsGivesTheSameLogin(t *testing.T) {
	t.Parallel()
	server := tokentest.Start(t, httptest.NewTLSServer, time.Hour)
	ca := writeFile(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	fill := strings.NewReplacer("URL", server.URL, "CAFILE", filepath.ToSlash(ca), "CLIENT", tokentest.ClientID, "SECRET", tokentest.Secret).Replace
	for name, text := range map[string]string{
		"Java's JAAS": `sasl.oauthbearer.token.endpoint.url=URL
			sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerLoginCallbackHandler
			sasl.login.connect.timeout.ms=15000
			sasl.login.refresh.window.factor=0.8
			` + oauthModule + `clientId='CLIENT' clientSecret='SECRET' scope='a b' \
				extension_logicalCluster='lkc-1' extension_pool='p' ssl.truststore.location="CAFILE" ssl.truststore.type=PEM;`,
		"Java's properties": `sasl.oauthbearer.token.endpoint.url=URL
			sasl.oauthbearer.jwt.retriever.class=org.apache.kafka.common.security.oauthbearer.ClientCredentialsJwtRetriever
			sasl.oauthbearer.client.credentials.client.id=CLIENT
			sasl.oauthbearer.client.credentials.client.secret=SECRET
			sasl.oauthbearer.scope=a b
			` + oauthModule + `extension_logicalCluster="lkc-1" extension_pool="p" ssl.truststore.location="CAFILE";`,
		"librdkafka": oauthClient + `sasl.oauthbearer.method=OIDC
			sasl.oauthbearer.token.endpoint.url=URL
			sasl.oauthbearer.scope=a b
			sasl.oauthbearer.extensions=logicalCluster=lkc-1, pool=p
			https.ca.location=CAFILE`,
		"Strimzi": `sasl.login.callback.handler.class=io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler
			` + oauthModule + `oauth.client.id="CLIENT" oauth.client.secret="SECRET" oauth.token.endpoint.uri="URL" oauth.scope="a b" \
				oauth.sasl.extension.logicalCluster="lkc-1" oauth.sasl.extension.pool="p" oauth.ssl.truststore.location="CAFILE" \
				oauth.username.claim="preferred_username" oauth.max.token.expiry.seconds="60" oauth.access.token.is.jwt="false" \
				oauth.connect.timeout.seconds="30" oauth.http.retries="2" oauth.refresh.token="";`,
	} {
		s := mustLoad(t, file(t, saslOAuth+fill(text)))
		message, err := firstMessage(t, s, "OAUTHBEARER", "")
		check(t, err)
		tokens, scope := server.Granted()
		want := "n,,\x01auth=Bearer " + tokens[len(tokens)-1] + "\x01logicalCluster=lkc-1\x01pool=p\x01\x01"
		if message != want || scope != "a b" || len(s.Warnings) > 0 {
			t.Errorf("%s sent %q for the scope %q, with warnings %q", name, message, scope, s.Warnings)
		}
	}
	_, err := firstMessage(t, mustLoad(t, tokenFrom(t, server.URL)), "OAUTHBEARER", "")
	kt.Says(t, err, "the token server at 127.0.0.1", "unknown authority")
}

func TestStrimzisTokenComesAfterItsFileAndBeforeItsServer(t *testing.T) {
	t.Parallel()
	const token, server = `oauth.access.token="given" `, `oauth.token.endpoint.uri="http://127.0.0.1:1" `
	location := fmt.Sprintf(`oauth.access.token.location=%q `, filepath.ToSlash(writeFile(t, "token", "filed")))
	for options, want := range map[string]string{token: "given", token + server: "given", location + token + server: "filed"} {
		message, err := firstMessage(t, mustLoad(t, file(t, saslOAuth+oauthModule+options+";")), "OAUTHBEARER", "")
		check(t, err)
		kt.Equal(t, options, message, "n,,\x01auth=Bearer "+want+"\x01\x01")
	}
	const expired = "e30.eyJleHAiOjF9.x" // {"exp":1}
	_, err := firstMessage(t, mustLoad(t, file(t, saslOAuth+oauthModule+"oauth.access.token="+expired+";")), "OAUTHBEARER", "")
	kt.Says(t, err, "oauth.access.token expired at 1970")
}

func TestBadOAuthSettingsAreRefusedByCause(t *testing.T) {
	const url = keyTokenURL + "=http://127.0.0.1:1\n"
	for text, want := range map[string]string{
		oauthClient: "OAUTHBEARER needs sasl.oauthbearer.token.endpoint.url",
		url:         "needs sasl.oauthbearer.client.id",
		oauthClient + keyTokenURL + "=idp/" + secret:                  "must be a URL",
		keyTokenURL + "=file:///absent":                               `read the token in "/absent"`,
		oauthClient + url + keyExtensions + "=a_b=" + secret:          "an extension needs a name of letters",
		oauthClient + url + oauthModule + "extension_auth=x;":         "an extension needs a name of letters",
		oauthClient + url + oauthModule + secret + "=x;":              "option 1 is not supported",
		url + oauthModule + "oauth.refresh.token=" + secret + ";":     "oauth.refresh.token is not supported",
		oauthModule + "unsecuredLoginStringClaim_sub=me;":             "unsecuredLoginStringClaim_sub is not supported",
		oauthModule + "oauth.access.token='Bearer " + secret + "';":   "oauth.access.token must be a token",
		oauthClient + url + keyGrantType + "=jwt-bearer":              "only client_credentials",
		oauthClient + url + keyLoginHandler + "=com.example.Mine":     "cannot run this Java class",
		oauthClient + url + keyJAAS + "=PlainLoginModule required;":   "PlainLoginModule is not for the mechanism OAUTHBEARER",
		keyLoginHandler + "=a.IAMOAuthBearerLoginCallbackHandler":     "set sasl.mechanism=AWS_MSK_IAM",
		oauthClient + url + oauthModule + "ssl.truststore.location=x": `sasl.jaas.config: ssl.truststore.location: read "x"`,
	} {
		wantRefusal(t, file(t, saslOAuth+text), want)
	}
}

func TestATokenServersAnswerIsJudgedButNeverQuoted(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status     int
		body, want string
		refused    bool
	}{
		{401, `{"error":"invalid_client","error_description":"` + secret + `"}`, "refused the client (401 Unauthorized, invalid_client)", true},
		{400, `{"error":"` + secret + `"}`, "refused the client (400 Bad Request)", true},
		{503, secret, "answered 503", false},
		{307, secret, "answered 307", false},
		{200, `{"error":"invalid_scope","error_uri":"` + secret + `"}`, "answered 200 OK, invalid_scope", false},
		{200, `{"access_token":"a","expires_in":"` + secret + `"}`, "an expires_in that is no number", false},
		{200, "<html>" + secret, "no access_token", false},
		{200, `{"access_token":"` + secret + `\u0001a=b"}`, "no access_token", false},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		src := tokenFrom(t, strings.Replace(server.URL, "//", "//me:"+secret+"@", 1)+"/?key="+secret)
		_, err := firstMessage(t, mustLoad(t, src), "OAUTHBEARER", "")
		server.Close()
		_, away := firstMessage(t, mustLoad(t, src), "OAUTHBEARER", "")
		kt.Says(t, err, c.want)
		kt.Says(t, away, "cannot be reached")
		if kafka.Refused(err) != c.refused || kafka.Refused(away) || strings.Contains(err.Error()+away.Error(), secret) {
			t.Errorf("%d gave %q (refused: %v), and then %q", c.status, err, kafka.Refused(err), away)
		}
	}
}

func TestTheSecretIsURLEncodedOnlyIfAskedAndTheAudienceIsSent(t *testing.T) {
	t.Parallel()
	asked := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		form, _ := io.ReadAll(r.Body)
		asked <- password + " " + string(form)
		_, _ = io.WriteString(w, `{"access_token":"a"}`)
	}))
	defer server.Close()
	for more, want := range map[string]string{
		"":                                  "hunter2+/= grant_type=client_credentials",
		keyURLEncode + "=true":              "hunter2%2B%2F%3D grant_type=client_credentials",
		oauthModule + "oauth.audience=bus;": "hunter2+/= audience=bus&grant_type=client_credentials",
	} {
		_, err := firstMessage(t, mustLoad(t, tokenFrom(t, server.URL+"\n"+more)), "OAUTHBEARER", "")
		check(t, err)
		kt.Equal(t, "the request with "+more, <-asked, want)
	}
}

func TestATokenLivesAsLongAsItOrItsServerSays(t *testing.T) {
	t.Parallel()
	jwt := tokentest.Start(t, httptest.NewServer, 0).Token
	for _, c := range []struct {
		token, more string
		want        time.Duration
	}{
		{"opaque", `,"expires_in":3600`, time.Hour},
		{"opaque", `,"expires_in":"3600"`, time.Hour},
		{"opaque", `,"expires_in": 3600.0`, time.Hour},
		{"opaque", "", unknownLifetime},
		{jwt(time.Hour), "", time.Hour},
		{jwt(time.Hour), `,"expires_in":86400`, time.Hour},
		{jwt(-time.Hour), `,"expires_in":600`, 10 * time.Minute},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `{"access_token":%q%s}`, c.token, c.more)
		}))
		_, lifetime, err := tokenServer{url: server.URL}.request()
		server.Close()
		if err != nil || lifetime.Round(time.Minute) != c.want {
			t.Errorf("%s%s gave %v, %v; want %v", c.token, c.more, lifetime, err, c.want)
		}
	}
}

func TestOneTokenIsSharedRenewedEarlyAndKeptThroughAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests, granted atomic.Int32
		var down atomic.Bool
		var log kt.Log
		source := &tokens{log: slog.New(slog.NewTextHandler(&log, nil)), request: func() (string, time.Duration, error) {
			requests.Add(1)
			if time.Sleep(time.Second); down.Load() {
				return "", 0, errors.New("away")
			}
			return fmt.Sprint(granted.Add(1)), time.Hour, nil
		}}
		expect := func(want string) {
			t.Helper()
			if got, err := source.get(t.Context()); got != want && fmt.Sprint(err) != want {
				t.Errorf("got %q, %v; want %s", got, err, want)
			}
		}
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() { expect("1") })
		}
		wg.Wait()

		time.Sleep(31 * time.Minute) // Nobody asks, and it is renewed all the same.
		down.Store(true)
		time.Sleep(58 * time.Minute)
		expect("2")
		time.Sleep(2 * time.Minute)
		before := requests.Load()
		for range 100 {
			expect("away")
		}
		kt.Equal(t, "requests for 100 logins in an outage", requests.Load()-before, 1)

		down.Store(false)
		time.Sleep(loginBackoff.Limit)
		expect("3")
		check(t, source.discard("3"))
		expect("4")
		kt.Equal(t, "warnings", strings.Count(log.String(), "cannot renew the token"), 1)

		time.Sleep(2 * time.Hour)
		before = requests.Load()
		time.Sleep(24 * time.Hour)
		kt.Equal(t, "requests with nobody logging in", requests.Load()-before, 0)
	})
}

func TestATokenFileIsReadForEachLogin(t *testing.T) {
	t.Parallel()
	jwt := tokentest.Start(t, httptest.NewServer, 0).Token
	path := writeFile(t, "my token", "first\n")
	s := mustLoad(t, file(t, saslOAuth+keyTokenURL+"=file://"+strings.ReplaceAll(filepath.ToSlash(path), " ", "%20")))
	for content, want := range map[string]string{
		"\ufeffsecond\r\n": "auth=Bearer second\x01",
		"":                 "must hold a token",
		"Bearer " + secret: "must hold a token",
		jwt(-time.Minute):  "expired at",
	} {
		check(t, os.WriteFile(path, []byte(content), 0o600))
		message, err := firstMessage(t, s, "OAUTHBEARER", "")
		if got := fmt.Sprint(message, err); !strings.Contains(got, want) || strings.Contains(got, secret) || kafka.Refused(err) {
			t.Errorf("%q gave %q; want %q", content, got, want)
		}
	}
}

func TestApacheKafkaTakesOnlyATokenThatItsIssuerSigned(t *testing.T) {
	t.Parallel()
	addr := os.Getenv("KLEASE_TEST_KAFKA_OAUTH")
	if addr == "" {
		t.Skip("needs Apache Kafka: see internal/testing/services/services.sh")
	}
	token := tokentest.Start(t, httptest.NewServer, 0).Token(time.Hour)
	logIn := func(token string) error {
		return connect(t, "sasl_plaintext://"+addr, "sasl.mechanism=OAUTHBEARER", keyExtensions+"=a=b", keyTokenURL+"=file:"+writeFile(t, "token", token))
	}
	check(t, logIn(token))
	forged := token[:len(token)-20] + strings.Repeat("A", 20)
	if err := logIn(forged); !kafka.Refused(err) || strings.Contains(err.Error(), forged[40:80]) {
		t.Errorf("a forged token gave %v", err)
	}
}

func TestAConnectionToApacheKafkaLogsInAgainBeforeItsTokenExpires(t *testing.T) {
	t.Parallel()
	addr := os.Getenv("KLEASE_TEST_KAFKA_OAUTH")
	if addr == "" {
		t.Skip("needs Apache Kafka: see internal/testing/services/services.sh")
	}
	server := tokentest.Start(t, httptest.NewServer, 4*time.Second)
	var log kt.Log
	client := newClient(t, mustLoad(t, tokenFrom(t, server.URL)), kgo.SeedBrokers(strings.Split(addr, ",")...),
		kgo.WithLogger(kgo.BasicLogger(&log, kgo.LogLevelDebug, nil)))
	kt.Await(t, func() error {
		check(t, client.Ping(t.Context()))
		again := strings.Count(log.String(), "reauthenticating") - strings.Count(log.String(), "reauth failed")
		return kt.Want("it has logged in again twice", again >= 2, true)
	})
	granted, _ := server.Granted()
	kt.Equal(t, "a token is in franz-go's log", strings.Contains(log.String(), granted[0]), false)
}

// refusal returns what the mechanism makes of a broker's refusal, which comes after meanwhile.
func refusal(t *testing.T, source tokenSource, meanwhile func()) error {
	t.Helper()
	session, _, err := bearer{source: source}.Authenticate(t.Context(), "")
	check(t, err)
	meanwhile()
	_, _, err = session.Challenge([]byte(`{"status":"invalid_token"}`))
	return err
}

// A client logs in again and again in a token's last second, and a broker's clock may be ahead.
func TestATokenThatExpiresOnItsWayToTheBrokerIsWaitedOut(t *testing.T) {
	jwt := tokentest.Start(t, httptest.NewServer, 0).Token
	synctest.Test(t, func(t *testing.T) {
		file := tokenFile(writeFile(t, "token", jwt(time.Minute)))
		check(t, refusal(t, file, func() {})) // The broker goes on to give its own error.
		err := refusal(t, file, func() { time.Sleep(time.Minute + time.Second) })
		kt.Says(t, err, "expired at")
		kt.Equal(t, "the work ends", kafka.Refused(err), false)

		var down atomic.Bool
		source := &tokens{log: slog.New(slog.DiscardHandler), request: func() (string, time.Duration, error) {
			if down.Load() {
				return "", 0, errors.New("away")
			}
			return "opaque", time.Hour, nil
		}}
		check(t, refusal(t, source, func() {}))
		kt.Says(t, refusal(t, source, func() { down.Store(true); time.Sleep(59 * time.Minute) }), "away")
	})
}
