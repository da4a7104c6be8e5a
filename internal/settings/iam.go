package settings

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/twmb/franz-go/pkg/sasl"
	mskiam "github.com/twmb/franz-go/pkg/sasl/aws"

	"github.com/klease-io/klease/internal/awserr"
)

const credentialsTimeout = 15 * time.Second

// iamOptions are those of IAMLoginModule.
type iamOptions struct {
	profile                                 string
	role, session, externalID, stsRegion    string
	roleKeyID, roleSecret, roleSessionToken string // with which the role is assumed, in place of the chain's
}

// iamMechanism signs with the SDK's credentials. franz-go takes the region from the
// broker's name, or else from AWS_REGION or AWS_DEFAULT_REGION.
func iamMechanism(t *table, j jaas) (mechanism sasl.Mechanism, prepare func(context.Context) error) {
	var o iamOptions
	fields := map[string]*string{
		"awsprofilename": &o.profile, "awsrolearn": &o.role, "awsrolesessionname": &o.session,
		"awsroleexternalid": &o.externalID, "awsstsregion": &o.stsRegion,
		"awsroleaccesskeyid": &o.roleKeyID, "awsrolesecretaccesskey": &o.roleSecret, "awsrolesessiontoken": &o.roleSessionToken,
	}
	for i, option := range j.options {
		name := strings.ToLower(option.name)
		if field := fields[name]; field != nil {
			*field = option.value
		} else if !inList(name, "awsdebugcreds awsmaxretries awsmaxbackofftimems awsadddefaultproviders") {
			t.refuseOption(i, "awsProfileName, awsStsRegion and awsRole*")
		}
	}
	provider, err := o.provider()
	if err != nil {
		t.failf(t.get(keyJAAS, keyMechanism), "%w", err)
	}
	retrieve := func(ctx context.Context) (mskiam.Auth, error) {
		ctx, cancel := context.WithTimeout(ctx, credentialsTimeout)
		defer cancel()
		c, err := provider.Retrieve(ctx)
		if err != nil {
			return mskiam.Auth{}, &loginError{text: fmt.Sprintf("no AWS credentials for AWS_MSK_IAM: %v", awserr.Redact(err))}
		}
		return mskiam.Auth{AccessKey: c.AccessKeyID, SecretKey: c.SecretAccessKey, SessionToken: c.SessionToken}, nil
	}
	return mskiam.ManagedStreamingIAM(retrieve), func(ctx context.Context) error {
		_, err := retrieve(ctx)
		return err
	}
}

// provider reads the SDK's files and variables. It dials nothing.
func (o iamOptions) provider() (aws.CredentialsProvider, error) {
	// MSK ends a session when its credentials expire, so none that is about to is used.
	early := func(c *aws.CredentialsCacheOptions) { c.ExpiryWindow = 2 * time.Minute }
	cfg, err := config.LoadDefaultConfig(context.Background(),
		config.WithSharedConfigProfile(o.profile), config.WithRegion(o.stsRegion), config.WithDefaultRegion("us-east-1"),
		config.WithCredentialsCacheOptions(early))
	if err != nil || o.role == "" {
		return cfg.Credentials, err
	}
	if o.roleKeyID != "" {
		cfg.Credentials = credentials.NewStaticCredentialsProvider(o.roleKeyID, o.roleSecret, o.roleSessionToken)
	}
	return aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), o.role, func(r *stscreds.AssumeRoleOptions) {
		r.RoleSessionName = cmp.Or(o.session, "klease")
		if o.externalID != "" {
			r.ExternalID = &o.externalID
		}
	}), early), nil
}
