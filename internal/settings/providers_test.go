package settings

import (
	"path/filepath"
	"strings"
	"testing"
)

const javaProviders = `config.providers=file, env,secrets
config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider
config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
config.providers.secrets.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider
`

// withProviders returns settings in which PROPS is a properties file, and FOLDER holds a file named password.
func withProviders(t *testing.T, text string) Sources {
	t.Helper()
	props := writeFile(t, "secrets.properties", "\ufeffuser=me\r\nkafka.password="+secret+"\r\nnested=${env:USER}\r\n")
	folder := filepath.Dir(writeFile(t, "password", secret+"\n"))
	src := file(t, saslPlain+strings.NewReplacer("PROPS", filepath.ToSlash(props), "FOLDER", filepath.ToSlash(folder)).Replace(text))
	src.Environ = []string{"USER=me", "PASSWORD=" + secret}
	return src
}

func TestListedProvidersAreExpandedOnce(t *testing.T) {
	const me = "sasl.username=me\nsasl.password="
	for text, want := range map[string]string{
		javaProviders + "sasl.username=${env:USER}\nsasl.password=${file:PROPS:kafka.password}":                                secret,
		javaProviders + `sasl.jaas.config=PlainLoginModule required username="${file:PROPS:user}" password="${env:PASSWORD}";`: secret,
		javaProviders + me + "${secrets:FOLDER:password}":                                                                      secret,
		javaProviders + me + "a${env:USER}$b${env:USER}":                                                                       "ame$bme",
		javaProviders + me + "${file:PROPS:nested}":                                                                            "${env:USER}",
		javaProviders + me + "${vault:a:b}${USER}":                                                                             "${vault:a:b}${USER}",
		javaProviders + me + "${env:UNSET}\nsasl.password=later\nlinger.ms=${env:UNSET}":                                       "later",
		javaProviders + "config.providers.secrets.param.allowed.paths=/x,FOLDER\n" + me + "${secrets:FOLDER:password}":         secret,
		"config.providers=env\nconfig.providers.env.param.allowlist.pattern=PASS.*\n" + me + "${env:PASSWORD}":                 secret,
	} {
		s := mustLoad(t, withProviders(t, text))
		if got := plainLogin(t, s); got != "me:"+want || len(s.Warnings) > 0 {
			t.Errorf("%s\ngave %q and warnings %q; want the password %q", text, got, s.Warnings, want)
		}
	}
}

func TestWithoutProvidersNothingIsExpanded(t *testing.T) {
	s := mustLoad(t, withProviders(t, "sasl.username=me\nsasl.password=${env:PASSWORD}"))
	if got := plainLogin(t, s); got != "me:${env:PASSWORD}" || len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0], "config.providers does not list env") {
		t.Errorf("got %q and warnings %q", got, s.Warnings)
	}
}

func TestQuotesAroundAProvidedValueAreKeptWithAWarning(t *testing.T) {
	src := withProviders(t, javaProviders+"sasl.username=me\nsasl.password=${env:PASSWORD}")
	src.Environ = []string{"PASSWORD='" + secret + "'"}
	s := mustLoad(t, src)
	if got := plainLogin(t, s); got != "me:'"+secret+"'" || len(s.Warnings) != 1 || strings.Contains(s.Warnings[0], secret) {
		t.Errorf("got %q and warnings %q", got, s.Warnings)
	}
}

func TestAReferenceThatCannotBeResolvedIsOneError(t *testing.T) {
	for text, want := range map[string]string{
		"sasl.password=${env:UNSET}":                                                         `sasl.password: the variable "UNSET" is not set`,
		"session.timeout.ms=${env:UNSET}":                                                    `"UNSET" is not set`,
		"sasl.password=${env:UNSET:-" + secret + "}":                                         "no path or default",
		"sasl.password=${file:PROPS:absent}":                                                 `has no key "absent"`,
		"sasl.password=${file:/absent:k}":                                                    `read "/absent"`,
		"sasl.password=${file:PROPS}":                                                        "write ${file:PATH:KEY}",
		"sasl.password=${secrets:FOLDER:../x}":                                               "right in the folder",
		"sasl.password=${file:PROPS:user}\nconfig.providers.file.param.allowed.paths=FOLDER": "outside the provider's allowed.paths",
		"sasl.password=${env:PASSWORD}\nconfig.providers.env.param.allowlist.pattern=PASS":   "allowlist.pattern does not match",
		"sasl.password=${env:PASSWORD}\nconfig.providers.env.class=com.example.Vault":        "config.providers.env.class must be",
	} {
		src := withProviders(t, javaProviders+"sasl.username=u\nsasl.password=p\n"+text)
		wantRefusal(t, src, want)
		if _, err := Load(src); err != nil && strings.Contains(err.Error(), "\n") {
			t.Errorf("%s gave several errors: %v", text, err)
		}
	}
}
