package s3

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// verdict is the store's own finding about a key: fs.ErrExist, fs.ErrNotExist or fs.ErrInvalid.
func (s *store) verdict(operation, key string, err error) error {
	return fmt.Errorf("s3: %s s3://%s/%s: %w", operation, s.bucket, key, err)
}

// fail describes an error from the SDK.
func (s *store) fail(operation, key string, err error) error {
	if hint := refusal(err); hint != "" {
		err = fmt.Errorf("%w: %s: %w", fs.ErrPermission, hint, err)
	} else if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) || errors.Is(err, io.EOF) {
		// A missing file of credentials is not a missing segment, and a closed connection is not the end of one.
		err = errors.New(err.Error())
	}
	return s.verdict(operation, key, err)
}

// refusal returns the way out of an error that trying again will not cure, and "" for any other.
func refusal(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		switch api.ErrorCode() {
		case "NoSuchBucket", "InvalidBucketName":
			return "the bucket does not exist; check its name, or create it"
		case "PermanentRedirect", "AuthorizationHeaderMalformed":
			return "the bucket may be in another region; set AWS_REGION"
		}
	}
	switch status(err) {
	case http.StatusUnauthorized, http.StatusForbidden:
		return "check the credentials and their permissions"
	case http.StatusNotImplemented:
		return "the server lacks a feature, perhaps conditional writes"
	}
	return ""
}

// status is 0 if there was no answer.
func status(err error) int {
	if answer, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return answer.HTTPStatusCode()
	}
	return 0
}
