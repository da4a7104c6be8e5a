package settings

import (
	"strings"
	"testing"
)

func TestEveryJAASSpellingGivesTheCredentials(t *testing.T) {
	const module = "org.apache.kafka.common.security.plain.PlainLoginModule required "
	const hub = "Endpoint=sb://x.example/;SharedAccessKeyName=root;SharedAccessKey=a+b/c="
	for config, want := range map[string]string{
		module + `username="u" password="p";`:                           "u:p",
		module + `password='p' username='u' ;`:                          "u:p",
		module + "\n\tusername = \"u\"\n\tpassword = \"p\"\n;\n":        "u:p",
		module + `username="u"password="p"`:                             "u:p",
		module + `serviceName="kafka" username=u password=p;`:           "u:p",
		"kafkashaded." + module + `username="u" password="p";`:          "u:p",
		module + `username="$ConnectionString" password="` + hub + `";`: "$ConnectionString:" + hub,
		module + `username='a"b' password="\"'\\";`:                     `a"b:"'\`,
	} {
		if got := plainLogin(t, mustLoad(t, Sources{Pairs: []string{"security.protocol=SASL_SSL", keyJAAS + "=" + config}})); got != want {
			t.Errorf("%q gave %q; want %q", config, got, want)
		}
	}
	s := mustLoad(t, file(t, saslPlain+`sasl.jaas.config=ScramLoginModule required username="u" password=p tokenauth="true";`+"\nsasl.mechanism=SCRAM-SHA-256"))
	if got, err := firstMessage(t, s, "SCRAM-SHA-256", ""); err != nil || !strings.Contains(got, "n=u,") || !strings.HasSuffix(got, ",tokenauth=true") {
		t.Errorf("a delegation token gave %q, %v", got, err)
	}
}

func TestBadJAASIsRefusedByLineAndCause(t *testing.T) {
	const module = "PlainLoginModule required "
	for config, want := range map[string]string{
		"com.sun.security.auth.module.Krb5LoginModule required;": "Krb5LoginModule is not supported",
		secret: "must begin with PlainLoginModule",
		`PlainLoginModule password="` + secret + `";`:         "the module's name must be followed",
		module + `password="` + secret + `;`:                  "option 1: a quote is not closed",
		module + `password=“` + secret + `”;`:                 "option 1: the value must be in straight quotes",
		module + `password="a"` + secret + `";`:               "option 2 is not name=",
		module + `password="a"` + secret + `=b;`:              "option 2 is not supported",
		module + `password=a;` + secret:                       "there is more after the semicolon",
		module + "\nusername=\"u\"\npassword=" + secret + ";": "needs a username and a password; if it takes several lines",
		module + strings.Repeat("x", maxJAASBytes):            "longer than the limit",
	} {
		wantRefusal(t, file(t, saslPlain+"sasl.jaas.config="+config), "client.properties:3: sasl.jaas.config: "+want)
	}
}

func FuzzJAAS(f *testing.F) {
	f.Add(`PlainLoginModule required username="u" password='p\'';`)
	f.Add("a.ScramLoginModule optional\n password=p tokenauth=true")
	f.Add(`PlainLoginModule required password="\`)
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	f.Fuzz(func(t *testing.T, text string) {
		// As a configuration it must not hang or panic; as a password it must come back whole.
		if l, err := parseJAAS(text); err != nil && l.options != nil {
			t.Fatalf("parseJAAS(%q) gave credentials with an error", text)
		}
		password := strings.ToValidUTF8(text, "")
		config := `ScramLoginModule required password="` + quote(password) + `";`
		if l, err := parseJAAS(config); len(config) <= maxJAASBytes && (err != nil || l.options[0].value != password) {
			t.Fatalf("parseJAAS(%q) = %+v, %v", config, l, err)
		}
	})
}
