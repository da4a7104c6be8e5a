package settings

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

const maxJAASBytes = 64 << 10

// A login is what a JAAS configuration says.
type login struct {
	plain              bool // PlainLoginModule, not ScramLoginModule
	username, password string
	token              bool // the credentials are a delegation token
}

// parseJAAS reads `Module flag name="value" ...;` of at most 64 KiB. Its errors
// quote nothing, because after a stray quote any word may be part of the password.
func parseJAAS(config string) (login, error) {
	if len(config) > maxJAASBytes {
		return login{}, fmt.Errorf("longer than the limit of %d bytes", maxJAASBytes)
	}
	s := jaasScanner{rest: config}
	var l login

	// Only the last part counts, because shaded jars move the package.
	module := s.word()
	switch module = module[strings.LastIndexByte(module, '.')+1:]; module {
	case "PlainLoginModule":
		l.plain = true
	case "ScramLoginModule":
	case "Krb5LoginModule", "OAuthBearerLoginModule", "IAMLoginModule":
		return login{}, fmt.Errorf("%s is not supported; %s", module, useSupportedMechanism)
	default:
		return login{}, errors.New("must begin with PlainLoginModule or ScramLoginModule, with no quotes or braces around it")
	}
	switch strings.ToLower(s.word()) {
	case "required", "requisite", "sufficient", "optional":
	default:
		return login{}, errors.New(`the module's name must be followed by "required"`)
	}

	for n := 1; !s.take(";") && s.rest != ""; n++ {
		name := s.word()
		if !s.take("=") {
			return login{}, fmt.Errorf(`option %d is not name="value"; check the quotes`, n)
		}
		value, err := s.value()
		if err != nil {
			return login{}, fmt.Errorf("option %d: %w", n, err)
		}
		switch strings.ToLower(name) {
		case "username":
			l.username = value
		case "password":
			l.password = value
		case "tokenauth":
			l.token = strings.EqualFold(value, "true")
		case "servicename": // Kerberos only, and often left in
		default:
			return login{}, fmt.Errorf("option %d is not supported; keep username, password and tokenauth", n)
		}
	}
	if s.skipSpace(); s.rest != "" {
		return login{}, errors.New("there is more after the semicolon; give one login module, and quote its values")
	}
	return l, nil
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
