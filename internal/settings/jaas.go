package settings

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

const maxJAASBytes = 64 << 10

// The login modules, by their simple names.
const (
	modulePlain = "PlainLoginModule"
	moduleScram = "ScramLoginModule"
	moduleOAuth = "OAuthBearerLoginModule"
	moduleIAM   = "IAMLoginModule"
)

// A jaas is what a JAAS configuration says. The zero value is none.
type jaas struct {
	module  string
	options []jaasOption
}

type jaasOption struct{ name, value string }

// parseJAAS reads `Module flag name="value" ...;` of at most 64 KiB. Its errors
// quote nothing, because after a stray quote any word may be part of the password.
func parseJAAS(config string) (jaas, error) {
	if len(config) > maxJAASBytes {
		return jaas{}, fmt.Errorf("longer than the limit of %d bytes", maxJAASBytes)
	}
	s := jaasScanner{rest: config}
	j := jaas{module: simpleName(s.word())}
	switch j.module {
	case modulePlain, moduleScram, moduleOAuth, moduleIAM:
	case "Krb5LoginModule":
		return jaas{}, fmt.Errorf("%s is not supported; %s", j.module, useSupportedMechanism)
	default:
		return jaas{}, fmt.Errorf("must begin with %s, %s, %s or %s, with no quotes or braces around it", modulePlain, moduleScram, moduleOAuth, moduleIAM)
	}
	switch strings.ToLower(s.word()) {
	case "required", "requisite", "sufficient", "optional":
	default:
		return jaas{}, errors.New(`the module's name must be followed by "required"`)
	}

	for n := 1; !s.take(";") && s.rest != ""; n++ {
		name := s.word()
		if !s.take("=") {
			return jaas{}, fmt.Errorf(`option %d is not name="value"; check the quotes`, n)
		}
		value, err := s.value()
		if err != nil {
			return jaas{}, fmt.Errorf("option %d: %w", n, err)
		}
		j.options = append(j.options, jaasOption{name, value})
	}
	if s.skipSpace(); s.rest != "" {
		return jaas{}, errors.New("there is more after the semicolon; give one login module, and quote its values")
	}
	return j, nil
}

// adopt enters a JAAS option under the key that means the same, with the rank of its line.
// So the strongest source wins in either spelling, and the environment can supply a file's password.
func (t *table) adopt(key, value string) {
	line := t.get(keyJAAS)
	if value != "" && t.get(key).rank <= line.rank {
		t.entries[key] = entry{key: strings.TrimPrefix(key, tokenServerPrefix), value: value, origin: line.String(), rank: line.rank}
	}
}

// refuseOption names an option by its place, since its name may be part of a password.
func (t *table) refuseOption(index int, supported string) {
	t.failf(t.get(keyJAAS), "option %d is not supported; keep %s", index+1, supported)
}

type jaasScanner struct{ rest string }

func (s *jaasScanner) skipSpace() { s.rest = strings.TrimLeftFunc(s.rest, unicode.IsSpace) }

func (s *jaasScanner) take(token string) (ok bool) {
	s.skipSpace()
	s.rest, ok = strings.CutPrefix(s.rest, token)
	return ok
}

func (s *jaasScanner) word() string {
	s.skipSpace()
	rest := strings.TrimLeftFunc(s.rest, func(r rune) bool {
		return !unicode.IsSpace(r) && !strings.ContainsRune(`=;"'“”‘’`, r)
	})
	word := s.rest[:len(s.rest)-len(rest)]
	s.rest = rest
	return word
}

func (s *jaasScanner) value() (string, error) {
	for _, quote := range []string{`"`, `'`} {
		if s.take(quote) {
			return s.quoted(rune(quote[0]))
		}
	}
	if word := s.word(); word != "" {
		return word, nil
	}
	return "", errors.New("the value must be in straight quotes")
}

func (s *jaasScanner) quoted(quote rune) (string, error) {
	var value strings.Builder
	escaped := false
	for i, r := range s.rest {
		switch {
		case escaped:
			value.WriteRune(controlCharacter(r))
			escaped = false
		case r == '\\':
			escaped = true
		case r == quote:
			s.rest = s.rest[i+1:]
			return value.String(), nil
		default:
			value.WriteRune(r)
		}
	}
	return "", errors.New("a quote is not closed")
}
