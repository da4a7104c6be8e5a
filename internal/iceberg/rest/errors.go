package rest

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
)

const (
	maxQuoted = 300 // the characters of a server's text that an error gives
	// A run of this many bytes of a secret is hidden, since a server may repeat only a part of one.
	secretRun = 10

	statusLoginExpired = 419 // Iceberg's own
)

// A marked error matches another, such as meta.ErrAway, without its words.
type marked struct {
	error
	as error
}

func (e marked) Is(target error) bool { return target == e.as }
func (e marked) Unwrap() error        { return e.error }

func awayf(format string, args ...any) error {
	return marked{fmt.Errorf(format, args...), meta.ErrAway}
}

func deniedf(format string, args ...any) error {
	return marked{fmt.Errorf(format, args...), fs.ErrPermission}
}

// errForeign is matched by an answer that comes from something other than a catalog, such as a proxy's page.
var errForeign = errors.New("the answer is not an Iceberg catalog's")

// A refusal is an answer that is not a success.
type refusal struct {
	status int
	kind   string // such as NoSuchTableException; empty if the answer is not a catalog's
	said   string // safe to print
}

func (r *refusal) Error() string {
	return strings.TrimSuffix(strings.TrimSpace(fmt.Sprint(r.status, " ", http.StatusText(r.status)))+": "+r.said, ": ")
}

// refusalIn returns the refusal that caused err, or the zero value.
func refusalIn(err error) refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return *r
	}
	return refusal{}
}

func (r refusal) wantsLogin() bool {
	return r.status == http.StatusUnauthorized || r.status == statusLoginExpired
}

// missing reports whether the catalog itself has said that something is not there.
func (r refusal) missing() bool { return r.status == http.StatusNotFound && r.kind != "" }

func passing(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
}

// refused returns the error for an answer that is not a success.
func refused(answer *http.Response, body []byte, secrets []string) error {
	var parsed struct {
		Error   *struct{ Type, Message string }
		Message string // from a gateway, such as AWS's
	}
	awsKind, _, _ := strings.Cut(answer.Header.Get("X-Amzn-Errortype"), ":")
	r := &refusal{status: answer.StatusCode, kind: awsKind}
	if json.Unmarshal(body, &parsed) == nil && parsed.Error != nil {
		r.kind, parsed.Message = cmp.Or(parsed.Error.Type, awsKind, "unknown"), parsed.Error.Message
	}
	if parsed.Message == "" && strings.HasPrefix(answer.Header.Get("Content-Type"), "text/plain") {
		parsed.Message = string(body)
	}
	r.said = quotable(parsed.Message, secrets)

	switch {
	case passing(r.status) || strings.Contains(r.kind, "Throttling"):
		return awayf("it is failing or busy (%w)", r)
	case r.wantsLogin():
		return deniedf("it refused the login (%w); check the setting token or credential, or those for SigV4", r)
	case r.status == http.StatusForbidden:
		return deniedf("it is not allowed (%w); check the login and its rights", r)
	case r.status < http.StatusBadRequest:
		if to, err := answer.Location(); err == nil {
			r.said = quotable("to "+to.Scheme+"://"+to.Host+to.Path, secrets)
		}
		return awayf("%w (%w), and klease follows no redirect", errForeign, r)
	case r.status == http.StatusNotFound && !r.missing(): // A proxy says this while the catalog behind it is gone.
		return awayf("%w (%w)", errForeign, r)
	}
	return chain.Permanentf("it refused (%w)", r)
}

// noAnswer returns the error for a request that got none. It leaves out the URL, which may have a secret in it.
func noAnswer(ctx context.Context, who string, err error, secrets []string) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	cause := quotable(err.Error(), secrets)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case ctx.Err() != nil:
		return awayf("%s did not answer in time: %w", who, ctx.Err())
	case untrusted:
		return marked{awayf("%s has a certificate that is not trusted (%s); give its CA's file in the setting ssl.cabundle", who, cause), errForeign}
	case errors.Is(err, http.ErrSchemeMismatch):
		return marked{awayf("%s speaks http, and its URL says https", who), errForeign}
	}
	return awayf("%s cannot be reached: %s", who, cause)
}

// quotable makes a server's text short, printable and free of secrets.
func quotable(text string, secrets []string) string {
	text = text[:min(len(text), 16*maxQuoted)]
	hidden := make([]bool, len(text))
	for _, secret := range secrets {
		for _, form := range []string{secret, url.QueryEscape(secret)} {
			run := min(len(form), secretRun)
			for i := 0; run > 0 && i+run <= len(text); i++ {
				if strings.Contains(form, text[i:i+run]) {
					for j := range run {
						hidden[i+j] = true
					}
				}
			}
		}
	}
	var shown []rune
	for i, r := range text {
		switch {
		case hidden[i] && i > 0 && hidden[i-1]:
		case hidden[i]:
			shown = append(shown, []rune("[hidden]")...)
		case unicode.IsPrint(r):
			shown = append(shown, r)
		default:
			shown = append(shown, ' ')
		}
	}
	if len(shown) > maxQuoted {
		shown = append(shown[:maxQuoted], '…')
	}
	return strings.Join(strings.Fields(string(shown)), " ")
}
