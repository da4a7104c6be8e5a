package s3

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/klease-io/klease/internal/awserr"
)

// verdict is the store's own finding about a key: fs.ErrExist, fs.ErrNotExist or fs.ErrInvalid.
func (s *store) verdict(operation, key string, err error) error {
	return fmt.Errorf("s3: %s s3://%s/%s: %w", operation, s.bucket, key, err)
}

// fail describes an error from the SDK.
func (s *store) fail(operation, key string, err error) error {
	cause, lasts := diagnose(err)
	err = awserr.Redact(err)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) || errors.Is(err, io.EOF) {
		// A missing file of credentials is not a missing segment, and a closed connection is not the end of one.
		err = errors.New(err.Error())
	}
	if cause != "" {
		err = fmt.Errorf("%s: %w", cause, err)
	}
	if lasts {
		err = permanent{err}
	}
	return s.verdict(operation, key, err)
}

// A permanent error is one that trying again will not cure. It matches fs.ErrPermission, which is
// how a Store says so, but does not say "permission denied", since most have other causes.
type permanent struct{ error }

func (e permanent) Is(target error) bool { return target == fs.ErrPermission }
func (e permanent) Unwrap() error        { return e.error }

// diagnose returns the cause of an error from the SDK with the way out, or "", and whether it lasts.
func diagnose(err error) (cause string, lasts bool) {
	// The SDK has no type for this. It comes first, since STS's answer may be inside.
	if strings.Contains(err.Error(), "get credentials: ") {
		return "no AWS credentials could be had", status(err) == http.StatusForbidden
	}
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		if cause, lasts = diagnoseCode(api.ErrorCode(), strings.ToLower(api.ErrorMessage())); cause != "" {
			return cause, lasts
		}
	}
	_, unsent := errors.AsType[*smithyhttp.RequestSendError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch status := status(err); {
	case untrusted:
		return "the server's certificate is not trusted; give its CA in AWS_CA_BUNDLE", false
	case unsent:
		return "the server cannot be reached", false
	case errors.Is(err, context.DeadlineExceeded):
		return "the server did not answer in time", false
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return "check the credentials and their permissions", true
	case status == http.StatusNotImplemented:
		return "the server lacks a feature, perhaps conditional writes", true
	case status == http.StatusInsufficientStorage:
		return "the server is full", false
	case status >= http.StatusInternalServerError:
		return "the server is in trouble", false
	}
	return "", false
}

// diagnoseCode knows the codes that S3 documents for the calls that the store makes, and MinIO's own.
func diagnoseCode(code, message string) (cause string, lasts bool) {
	switch code {
	case "NoSuchBucket":
		return "the bucket does not exist; check its name, or create it", true
	case "InvalidBucketName":
		return "that is not a legal name for a bucket", true
	case "PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException":
		return "the bucket may be in another region; set AWS_REGION", true
	case "InvalidAccessKeyId":
		return "the server does not know the access key; check the credentials and the endpoint", true
	case "SignatureDoesNotMatch":
		return "the secret key is wrong, or a proxy changed the request; check the credentials", true
	case "AllAccessDisabled", "AccountProblem", "NotSignedUp":
		return "AWS has disabled the account, or its access to this bucket", true
	case "InvalidObjectState":
		return "the file is in an archive storage class; restore it, and keep each partition's newest segment out of such a class", true
	case "KeyTooLongError":
		return "the name is over S3's 1,024 bytes; use a shorter prefix", true
	case "ExpiredToken", "TokenRefreshRequired", "InvalidToken": // The SDK may yet get new credentials.
		return "the session token has expired or is damaged; renew the credentials", false
	case "RequestTimeTooSkewed": // a 403 that the SDK makes up for
		return "this machine's clock is far from the server's", false
	case "SlowDown", "KMS.ThrottlingException", "ThrottlingException":
		return "the server asks for fewer requests", false
	case "XMinioAdminBucketQuotaExceeded", "QuotaExceeded":
		return "the bucket is full", false
	case "ConditionalRequestConflict", "OperationAborted", "NoSuchUpload", "InvalidPart":
		return "another write of the name got in the way, or a lifecycle rule aborted the upload, so it must begin again", false
	case "NotFound": // the SDK's word for a 404 with no code
		return "the answer is not an S3 server's; check the endpoint", false
	case "AccessDenied":
		if strings.Contains(message, "kms") {
			return "the credentials need kms:GenerateDataKey and kms:Decrypt on the KMS key", true
		}
	case "NotImplemented":
		if strings.Contains(message, "kms") {
			return "the server has no KMS", true
		}
	case "KMS.NotFoundException", "KMS.DisabledException", "KMS.KMSInvalidStateException", "KMS.InvalidKeyUsageException",
		"KMS.AccessDeniedException", "kms:KeyNotFound":
		return "the KMS key cannot be used; it must exist in the bucket's region, be symmetric and be enabled", true
	}
	return "", false
}

// status is 0 if there was no answer.
func status(err error) int {
	if answer, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return answer.HTTPStatusCode()
	}
	return 0
}

// unlimitedRetries lets every request have its retries. The SDK has a quota of them, and in an outage
// then reports that the quota is used up, beside the cause. A builder spaces out its own attempts.
type unlimitedRetries struct{ aws.RetryerV2 }

func (unlimitedRetries) GetRetryToken(context.Context, error) (func(error) error, error) {
	return func(error) error { return nil }, nil
}
