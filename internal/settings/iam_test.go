package settings

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

const mskFile = `security.protocol = SASL_SSL
sasl.mechanism = AWS_MSK_IAM
sasl.client.callback.handler.class = software.amazon.msk.auth.iam.IAMClientCallbackHandler
sasl.jaas.config = software.amazon.msk.auth.iam.IAMLoginModule required `

// confineAWS gives the SDK static credentials, the profiles and a loopback endpoint, and nothing of this machine's.
func confineAWS(t *testing.T, profiles, endpoint string) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "ENVIRON", "AWS_SECRET_ACCESS_KEY": secret, "AWS_SESSION_TOKEN": "a+b/c =",
		"AWS_REGION": "eu-north-1", "AWS_ENDPOINT_URL": endpoint, "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": writeFile(t, "config", profiles), "AWS_SHARED_CREDENTIALS_FILE": writeFile(t, "credentials", ""),
	} {
		t.Setenv(name, value)
	}
}

// The hosts here are only signed for. None is dialled.
func TestTheIAMPayloadIsWhatTheSDKsSignerSigns(t *testing.T) {
	var asked url.Values
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm()
		asked = r.PostForm
		_, _ = io.WriteString(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>r</SecretAccessKey>
			<SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`)
	}))
	defer sts.Close()
	confineAWS(t, "[profile msk]\naws_access_key_id=PROFILE\naws_secret_access_key=p\n", sts.URL)
	environ := aws.Credentials{AccessKeyID: "ENVIRON", SecretAccessKey: secret, SessionToken: "a+b/c ="}
	for _, c := range []struct {
		options, host, region string
		signer                aws.Credentials
	}{
		{"", "b-1.demo.abc123.c2.kafka.us-west-2.amazonaws.com", "us-west-2", environ},
		{"awsDebugCreds=true", "boot-x.c1.kafka-serverless.cn-north-1.amazonaws.com.cn", "cn-north-1", environ},
		{`awsProfileName="msk"`, "kafka.example", "eu-north-1", aws.Credentials{AccessKeyID: "PROFILE", SecretAccessKey: "p"}},
		{`awsRoleArn="arn:aws:iam::123456789012:role/msk" awsRoleExternalId="ex" awsStsRegion="us-west-2"`, "kafka.example", "eu-north-1",
			aws.Credentials{AccessKeyID: "ROLE", SecretAccessKey: "r", SessionToken: "t"}},
	} {
		message, err := firstMessage(t, mustLoad(t, file(t, mskFile+c.options+";")), "AWS_MSK_IAM", c.host+":9098")
		check(t, err)
		var payload map[string]string
		check(t, json.Unmarshal([]byte(message), &payload))
		at, err := time.Parse("20060102T150405Z", payload["x-amz-date"])
		check(t, err)

		const noBody = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
		request := &http.Request{Method: http.MethodGet, Header: http.Header{},
			URL: &url.URL{Scheme: "kafka", Host: c.host, Path: "/", RawQuery: "Action=kafka-cluster%3AConnect&X-Amz-Expires=900"}}
		signed, _, err := v4.NewSigner().PresignHTTP(t.Context(), c.signer, request, noBody, "kafka-cluster", c.region, at)
		check(t, err)
		want, err := url.Parse(signed)
		check(t, err)
		for name, values := range want.Query() {
			kt.Equal(t, name, payload[strings.ToLower(name)], values[0])
		}
		kt.Equal(t, "host and version", payload["host"]+" "+payload["version"], c.host+" 2020_10_22")
	}
	kt.Equal(t, "what STS was asked", asked.Get("RoleArn")+" "+asked.Get("ExternalId"), "arn:aws:iam::123456789012:role/msk ex")
}

func TestAWSCredentialsThatCannotBeHadAreNamedButNotQuoted(t *testing.T) {
	confineAWS(t, "[profile chatty]\ncredential_process=echo SecretAccessKey "+secret+"\n", "http://127.0.0.1:1")
	wantRefusal(t, file(t, mskFile+"awsProfileName=absent;"), "absent")
	wantRefusal(t, file(t, mskFile+secret+"=x;"), "option 1 is not supported")
	_, err := firstMessage(t, mustLoad(t, file(t, mskFile+"awsProfileName=chatty;")), "AWS_MSK_IAM", "kafka.example:9098")
	kt.Says(t, err, "no AWS credentials", "credential_process")
	kt.Equal(t, "the secret is in "+err.Error(), strings.Contains(err.Error(), secret), false)
}
