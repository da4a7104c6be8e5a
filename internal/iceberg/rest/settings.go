package rest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// settings are a user's or a catalog's, under Iceberg's names. Any value may be a secret, so no error quotes one.
type settings map[string]string

const headerPrefix = "header."

// known has the names that a user may give, beside header.NAME. Java and PyIceberg spell some differently.
var known = strings.Fields(`
	warehouse prefix ssl.cabundle
	token credential scope audience resource oauth2-server-uri
	rest.auth.type rest.sigv4-enabled rest.signing-name rest.signing-region
	rest.access-key-id rest.secret-access-key rest.session-token
	client.access-key-id client.secret-access-key client.session-token client.region
	s3.access-key-id s3.secret-access-key s3.session-token s3.region
	s3.endpoint s3.path-style-access s3.sse.type s3.sse.key s3.sse-kms-key-id`)

// choices has the values of the settings that take only some.
var choices = map[string][]string{
	"rest.auth.type":       {"none", "oauth2", "sigv4"},
	"rest.sigv4-enabled":   {"true", "false"},
	"s3.path-style-access": {"true", "false"},
	"s3.sse.type":          {"none", "kms"},
}

var keyShape = regexp.MustCompile(`^[a-z][a-z0-9._-]{0,79}$`)

// readSettings checks a user's settings, and gives each one spelling.
func readSettings(given map[string]string) (settings, error) {
	s := settings{}
	for _, typed := range slices.Sorted(maps.Keys(given)) {
		key, value := strings.ToLower(trim(typed)), trim(given[typed])
		allowed := choices[key]
		if allowed != nil {
			value = strings.ToLower(value)
		}
		switch {
		case !keyShape.MatchString(key) || key == headerPrefix:
			return nil, errors.New("a setting's name is not one such as s3.endpoint or header.NAME; it is not shown, since it may be a secret")
		case !slices.Contains(known, key) && !strings.HasPrefix(key, headerPrefix):
			return nil, fmt.Errorf("there is no setting %q; the nearest is %q", key, nearest(key))
		case value == "":
			return nil, fmt.Errorf("the setting %s is empty", key)
		case strings.ContainsFunc(value, unicode.IsControl):
			return nil, fmt.Errorf("the setting %s has a line break or another control character in it", key)
		case allowed != nil && !slices.Contains(allowed, value):
			return nil, fmt.Errorf("the setting %s must be one of %s", key, strings.Join(allowed, ", "))
		case s[key] != "" && s[key] != value:
			return nil, fmt.Errorf("the setting %s is given twice, with different values", key)
		}
		s[key] = value
	}
	return s, s.check()
}

func trim(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")) }

// check refuses settings that make no sense together.
func (s settings) check() error {
	for _, group := range []string{"rest", "client", "s3"} {
		if keys := s.keysOf(group); keys != (aws.Credentials{}) && !keys.HasKeys() {
			return fmt.Errorf("give both %s.access-key-id and %[1]s.secret-access-key, or neither and no %[1]s.session-token", group)
		}
	}
	for _, key := range []string{"s3.endpoint", "oauth2-server-uri"} {
		if _, ok := webURL(s[key]); !ok && s[key] != "" {
			return fmt.Errorf("the setting %s is not a URL such as https://HOST/PATH, with no user or password", key)
		}
	}
	if s["oauth2-server-uri"] != "" && s["credential"] == "" && s["token"] == "" {
		return errors.New("the setting oauth2-server-uri needs credential=ID:SECRET")
	}
	if s["s3.sse.type"] == "none" && s.kmsKey() != "" {
		return errors.New("a KMS key is given, but s3.sse.type is none")
	}
	return nil
}

// webURL parses a URL for HTTP that has no user or password.
func webURL(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	return u, err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil
}

// keysOf returns the AWS keys of the first group, such as "s3", that has any. Those of two groups are never mixed.
func (s settings) keysOf(groups ...string) (keys aws.Credentials) {
	for _, group := range groups {
		keys = aws.Credentials{AccessKeyID: s[group+".access-key-id"], SecretAccessKey: s[group+".secret-access-key"], SessionToken: s[group+".session-token"]}
		if keys != (aws.Credentials{}) {
			break
		}
	}
	return keys
}

func (s settings) kmsKey() string { return cmp.Or(s["s3.sse.key"], s["s3.sse-kms-key-id"]) }

// signed reports whether requests need SigV4. A signing name or region can mean nothing else.
func (s settings) signed() bool {
	return s["rest.auth.type"] == "sigv4" || s["rest.sigv4-enabled"] == "true" ||
		s["rest.sigv4-enabled"] == "" && s["rest.auth.type"] == "" && s["rest.signing-name"]+s["rest.signing-region"] != ""
}

func (s settings) headers() http.Header {
	headers := http.Header{}
	for key, value := range s {
		if name, ok := strings.CutPrefix(key, headerPrefix); ok {
			headers.Set(name, value)
		}
	}
	return headers
}

// merge returns all the settings, of which a later one wins.
func merge(layers ...settings) settings {
	all := settings{}
	for _, layer := range layers {
		for key, value := range layer {
			all[strings.ToLower(key)] = value
		}
	}
	return all
}

// nearest returns the known name that ends with key, or else that the fewest edits lead to.
func nearest(key string) string {
	cost := func(name string) int {
		if strings.HasSuffix(name, key) {
			return 0
		}
		return edits(key, name)
	}
	return slices.MinFunc(append(slices.Clip(known), headerPrefix+"NAME"), func(a, b string) int { return cost(a) - cost(b) })
}

// edits is the Levenshtein distance.
func edits(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
