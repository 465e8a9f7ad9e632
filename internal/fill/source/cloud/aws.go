package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/remote"
)

// AWSKeys returns the access key in a Secret, or nil if it has none.
func AWSKeys(secret source.Secret) aws.CredentialsProvider {
	value := func(key string) string { return strings.TrimSpace(secret[key]) }
	id, key := value("AWS_ACCESS_KEY_ID"), value("AWS_SECRET_ACCESS_KEY")
	if id == "" || key == "" {
		return nil
	}
	return credentials.NewStaticCredentialsProvider(id, key, value("AWS_SESSION_TOKEN"))
}

// AWSIdentity returns what EKS gave the pod's service account, or nil. whose names it in messages.
func AWSIdentity(env *source.Env) (provider aws.CredentialsProvider, whose string) {
	switch {
	case os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		return cached(env, webIdentity(env)), "the role " + os.Getenv("AWS_ROLE_ARN")
	case os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") != "":
		return cached(env, podIdentity(env)), "the service account's EKS Pod Identity"
	}
	return nil, ""
}

// AWSRegion is the region that EKS tells a pod with an identity, or else Amazon's first.
func AWSRegion() string {
	return cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), "us-east-1")
}

// awsEndpoint is nil unless the pod's environment names another endpoint for the service.
func awsEndpoint(service string) *string {
	if endpoint := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_"+service), os.Getenv("AWS_ENDPOINT_URL")); endpoint != "" {
		return &endpoint
	}
	return nil
}

// tokenFile is a token that the kubelet renews, and so is read for each use.
type tokenFile struct {
	path     string
	redactor *source.Redactor
}

func (f tokenFile) GetIdentityToken() ([]byte, error) {
	token, err := f.GetToken()
	return []byte(token), err
}

func (f tokenFile) GetToken() (string, error) {
	token, err := os.ReadFile(f.path)
	if err != nil {
		return "", failure.Refused(err)
	}
	f.redactor.Add(string(token))
	return strings.TrimSpace(string(token)), nil
}

func webIdentity(env *source.Env) aws.CredentialsProvider {
	opts := sts.Options{Region: AWSRegion(), HTTPClient: env.Client, Retryer: aws.NopRetryer{}, BaseEndpoint: awsEndpoint("STS")}
	token := tokenFile{os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"), env.Redactor}
	return stscreds.NewWebIdentityRoleProvider(sts.New(opts), os.Getenv("AWS_ROLE_ARN"), token, func(o *stscreds.WebIdentityRoleOptions) {
		o.RoleSessionName = cmp.Or(os.Getenv("AWS_ROLE_SESSION_NAME"), "volprime")
	})
}

func podIdentity(env *source.Env) aws.CredentialsProvider {
	return endpointcreds.New(os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI"), func(o *endpointcreds.Options) {
		// The agent is on the node, so no proxy can reach it, or may see the token.
		o.HTTPClient = &http.Client{Transport: &http.Transport{}, Timeout: 30 * time.Second}
		o.Retryer = aws.NopRetryer{}
		if path := os.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"); path != "" {
			o.AuthorizationTokenProvider = tokenFile{path, env.Redactor}
		}
	})
}

// cached renews temporary credentials shortly before they end, and classifies the failures to get them.
func cached(env *source.Env, provider aws.CredentialsProvider) aws.CredentialsProvider {
	return aws.NewCredentialsCache(aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		got, err := provider.Retrieve(ctx)
		env.Redactor.Add(got.AccessKeyID, got.SecretAccessKey, got.SessionToken)
		return got, awsError(env, err)
	}), func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = 5 * time.Minute })
}

// awsError gives an error of the SDK the class of its status.
func awsError(env *source.Env, err error) error {
	var reply interface{ HTTPStatusCode() int }
	if !errors.As(err, &reply) || reply.HTTPStatusCode() == 0 {
		return err
	}
	// The SDK's request ID would make each attempt's message a new one.
	var api interface {
		ErrorCode() string
		ErrorMessage() string
	}
	if errors.As(err, &api) {
		err = fmt.Errorf("status %d: %s", reply.HTTPStatusCode(), remote.Excerpt(env.Redactor, strings.TrimSpace(api.ErrorCode()+" "+api.ErrorMessage())))
		// AWS asks for a pause with the status 400.
		if strings.HasPrefix(api.ErrorCode(), "Throttling") {
			return failure.Throttled(err, 0)
		}
	}
	return source.ForStatus(err, reply.HTTPStatusCode(), nil)
}
