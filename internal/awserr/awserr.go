// Package awserr keeps secrets out of the AWS SDK's errors.
package awserr

import (
	"errors"
	"strings"

	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
)

// Redact replaces the one error in which the SDK quotes credentials: all that a profile's
// credential_process printed, if that is not JSON and nothing else.
func Redact(err error) error {
	if process, ok := errors.AsType[*processcreds.ProviderError](err); ok && strings.Contains(process.Error(), "parse failed") {
		return errors.New("the AWS profile's credential_process printed more than JSON, or other than it; run it to see")
	}
	return err
}
