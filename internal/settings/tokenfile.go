package settings

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"
)

// A tokenFile is the path of a token that another program keeps fresh. It is read for each login.
type tokenFile string

// filePath takes file:PATH, file:///PATH and file://localhost/PATH, as Java does.
func filePath(fileURL string) string {
	path := strings.TrimPrefix(strings.TrimPrefix(fileURL[len("file:"):], "//localhost"), "//")
	if unescaped, err := url.PathUnescape(path); err == nil {
		path = unescaped
	}
	if len(path) > 2 && path[0] == '/' && path[2] == ':' { // file:///C:/token
		return path[1:]
	}
	return path
}

func (f tokenFile) read() (string, error) {
	data, err := readRegular(string(f))
	if err != nil {
		return "", fmt.Errorf("read the token in %s: %w", quotePath(string(f)), err)
	}
	token := strings.TrimFunc(decodeText(data), isBlank)
	if !tokenShape.MatchString(token) {
		return "", errors.New(quotePath(string(f)) + " must hold a token, and nothing else")
	}
	return token, nil
}

// get takes any fault for one that passes: the file may be in the middle of its renewal.
func (f tokenFile) get(context.Context) (string, error) {
	token, err := f.read()
	if err != nil {
		return "", &loginError{text: err.Error()}
	}
	return token, f.discard(token)
}

func (f tokenFile) discard(token string) error {
	return checkExpiry(token, quotePath(string(f)), false)
}

// A fixedToken stands in the settings, so nothing renews it.
type fixedToken string

func (t fixedToken) get(context.Context) (string, error) { return string(t), t.discard(string(t)) }

func (fixedToken) discard(token string) error { return checkExpiry(token, "oauth.access.token", true) }

func checkExpiry(token, place string, final bool) error {
	if expiry := jwtExpiry(token); !expiry.IsZero() && !time.Now().Before(expiry) {
		return &loginError{text: fmt.Sprintf("the token in %s expired at %s", place, expiry.UTC().Format(time.RFC3339)), refused: final}
	}
	return nil
}
