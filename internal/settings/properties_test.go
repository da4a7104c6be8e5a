package settings

import (
	"encoding/binary"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"
)

const (
	saslPlain = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n"
	cleanFile = `bootstrap.servers=a:9092,\
  b:9092
security.protocol=SASL_SSL
sasl.mechanism=PLAIN
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
  username="me" \
  password="pö";
group.id=g
`
)

func TestEveryWayOfSavingAFileGivesTheSameSettings(t *testing.T) {
	replace := func(old, with string) string { return strings.ReplaceAll(cleanFile, old, with) }
	wide := func(order binary.AppendByteOrder) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + cleanFile)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	for name, text := range map[string]string{
		"clean":             cleanFile,
		"spaced":            replace("=", " = "),
		"colon":             replace("group.id=", "group.id: "),
		"space alone":       replace("group.id=", "group.id "),
		"comments":          "# one \\\n" + cleanFile + "! group.id=x\n  #group.id=y\n; group.id=z\n",
		"repeated key":      "group.id=x\nmetadata.broker.list=c\n" + cleanFile,
		"CRLF":              replace("\n", "\r\n"),
		"CR":                replace("\n", "\r"),
		"byte order mark":   "\ufeff" + cleanFile,
		"UTF-16LE":          wide(binary.LittleEndian),
		"UTF-16BE":          wide(binary.BigEndian),
		"Latin-1 unread":    "# f\xfcr uns\ntransactional.id=\xf6\n" + cleanFile,
		"long ASCII head":   strings.Repeat("# a licence\n", 500) + cleanFile,
		"unicode escape":    replace("ö", `\u00F6`),
		"blank lines":       "\n \t\n" + replace("\ns", "\n\n  s") + "\n\n",
		"trailing spaces":   replace("\n", " \t\n"),
		"no final newline":  strings.TrimSuffix(cleanFile, "\n"),
		"INI header":        "[default]\n" + cleanFile,
		"escaped colon":     replace(":9092", `\:9092`),
		"scheme":            replace("a:9092", "sasl_ssl://A/"),
		"scheme alone":      strings.NewReplacer("a:9092", "SASL_SSL://a", "security.protocol=SASL_SSL", "").Replace(cleanFile),
		"module alone":      replace("sasl.mechanism=PLAIN", ""),
		"key in other case": replace("group.id", "Group.ID"),
		"librdkafka": "metadata.broker.list=b, a,\nsecurity.protocol=sasl_ssl\nsasl.mechanisms=PLAIN\n" +
			"sasl.username=me\nsasl.password=pö  \ngroup.id=g\n",
	} {
		t.Run(name, func(t *testing.T) {
			s := mustLoad(t, file(t, text))
			if s.Brokers != "a:9092,b:9092" || s.Group != "g" || len(s.Warnings) > 0 || tlsConfig(t, s) == nil {
				t.Errorf("got %+v", s)
			}
			if got := plainLogin(t, s); got != "me:pö" {
				t.Errorf("login is %q", got)
			}
		})
	}
}

func TestPasswordsAreKeptExactlyAndNothingIsExpanded(t *testing.T) {
	for _, password := range []string{"a#b", "#a", "!a", "a;b", "a=b==", "$HOME", "${x}", "${sasl.username}", "a #b", "пароль🔑"} {
		for _, src := range []Sources{
			file(t, saslPlain+"sasl.username=me\nsasl.password="+password),
			file(t, saslPlain+`sasl.jaas.config=PlainLoginModule required username="me" password="`+password+`";`),
			{File: file(t, saslPlain).File, Pairs: []string{"sasl.username=me", "sasl.password=" + password}},
			{File: file(t, saslPlain).File, Environ: []string{"KLEASE_SASL_USERNAME=me", "KLEASE_SASL_PASSWORD=" + password}},
		} {
			if got := plainLogin(t, mustLoad(t, src)); got != "me:"+password {
				t.Errorf("login is %q; want password %q", got, password)
			}
		}
	}
}

func TestABackslashIsAnEscapeInAFileAndNowhereElse(t *testing.T) {
	for _, c := range []struct {
		typed, want string
		warnings    int
	}{
		{`a\\b`, `a\b`, 0},
		{`a\\`, `a\`, 0},
		{`\#a\=\tb`, "#a=\tb", 0},
		{`\ a\ `, " a ", 0},
		{`\ud83d\udd11`, "🔑", 0},
		{`a\b`, "ab", 1},
	} {
		src := file(t, saslPlain+"sasl.password="+c.typed+"\nsasl.username=me")
		s := mustLoad(t, src)
		if got := plainLogin(t, s); got != "me:"+c.want || len(s.Warnings) != c.warnings {
			t.Errorf("%s in a file gave %q and warnings %q", c.typed, got, s.Warnings)
		}
		src.Pairs = []string{"sasl.password=" + c.typed}
		if got := plainLogin(t, mustLoad(t, src)); got != "me:"+c.typed {
			t.Errorf("%s in -X gave %q", c.typed, got)
		}
	}
}

func TestAValueInLatin1IsRefusedByItsLine(t *testing.T) {
	wantRefusal(t, file(t, "client.id=a\ngroup.id=gr\xfcn"), "client.properties:2: group.id: the value is not UTF-8")
	secrets := filepath.ToSlash(writeFile(t, "secrets", "password=\xf6"+secret))
	wantRefusal(t, file(t, saslPlain+"config.providers=file\nsasl.username=me\nsasl.password=${file:"+secrets+":password}"), "sasl.password: the value is not UTF-8")
}

func TestAnUnreadableFileIsNamed(t *testing.T) {
	wantRefusal(t, Sources{File: filepath.Join(t.TempDir(), "absent")}, "absent")
	wantRefusal(t, file(t, strings.Repeat("#", maxFileBytes+1)), "limit")
	wantRefusal(t, file(t, "a\x00=\x00"), "not a text file")
	wantRefusal(t, file(t, "client.id=a\\\r\nb\r\n\r\nsasl.password=\\u"+secret), `client.properties:4: \u needs four hex digits`)
}
