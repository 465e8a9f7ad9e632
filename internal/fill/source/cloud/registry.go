package cloud

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/remote"
)

// login gets a registry's credential afresh. oras-go asks for one only when the last has stopped working.
type login func(context.Context) (auth.Credential, error)

// registry is a cloud's own registry service. Only its hosts get anything that comes of that cloud's identity.
type registry struct {
	hosts *regexp.Regexp
	// find returns nil if the pod has no identity in the cloud.
	find func(ctx context.Context, env *source.Env, host string) (_ login, whose string)
}

var (
	ecrHosts = regexp.MustCompile(`^\d{12}\.(?:dkr\.ecr(-fips)?\.([a-z0-9-]+)\.amazonaws\.(?:com|com\.cn|eu)|dkr-ecr(-fips)?\.([a-z0-9-]+)\.on\.(?:aws|amazonwebservices\.com\.cn))$`)

	registries = []registry{
		{ecrHosts, ecrLogin},
		{regexp.MustCompile(`^(([a-z0-9-]+\.)?gcr\.io|[a-z0-9-]+-docker\.pkg\.dev|docker\.[a-z0-9-]+\.rep\.pkg\.dev)$`), googleLogin},
		{regexp.MustCompile(`^[a-z0-9-]+(\.[a-z0-9]+\.geo)?\.azurecr\.(io|cn|us)$`), acrLogin},
	}
)

// HasRegistry reports whether host is that of ECR, of Google's Artifact Registry or of ACR.
func HasRegistry(host string) bool {
	return slices.ContainsFunc(registries, func(r registry) bool { return r.hosts.MatchString(host) })
}

// RegistryLogin returns the credentials that the pod's identity gets at host, or nil if it has none for that cloud.
// whose names the identity in messages.
func RegistryLogin(ctx context.Context, env *source.Env, host string) (credential auth.CredentialFunc, whose string) {
	var get login
	for _, r := range registries {
		if r.hosts.MatchString(host) {
			get, whose = r.find(ctx, env, host)
		}
	}
	if get == nil {
		return nil, ""
	}
	return func(ctx context.Context, asking string) (auth.Credential, error) {
		if asking != host {
			return auth.EmptyCredential, nil
		}
		got, err := get(ctx)
		if err != nil {
			return auth.EmptyCredential, fmt.Errorf("logging in with %s: %w", whose, err)
		}
		env.Redactor.Add(got.Password, got.RefreshToken)
		return got, nil
	}, whose
}

func ecrLogin(_ context.Context, env *source.Env, host string) (login, string) {
	provider, whose := AWSIdentity(env)
	if provider == nil {
		return nil, ""
	}
	parts := ecrHosts.FindStringSubmatch(host)
	options := ecr.Options{Region: parts[2] + parts[4], Credentials: provider, HTTPClient: env.Client, Retryer: aws.NopRetryer{}, BaseEndpoint: awsEndpoint("ECR")}
	// The SDK takes neither setting beside an endpoint of the user's.
	if options.BaseEndpoint == nil && parts[1]+parts[3] != "" {
		options.EndpointOptions.UseFIPSEndpoint = aws.FIPSEndpointStateEnabled
	}
	if options.BaseEndpoint == nil && parts[4] != "" {
		options.EndpointOptions.UseDualStackEndpoint = aws.DualStackEndpointStateEnabled
	}
	client := ecr.New(options)
	return func(ctx context.Context) (auth.Credential, error) {
		reply, err := client.GetAuthorizationToken(ctx, &ecr.GetAuthorizationTokenInput{})
		if err != nil {
			return auth.EmptyCredential, awsError(env, err)
		}
		for _, data := range reply.AuthorizationData {
			token := aws.ToString(data.AuthorizationToken)
			env.Redactor.Add(token)
			pair, _ := base64.StdEncoding.DecodeString(token)
			if user, password, found := strings.Cut(string(pair), ":"); found {
				return auth.Credential{Username: user, Password: password}, nil
			}
		}
		return auth.EmptyCredential, failure.Refusedf("ECR's reply holds no token")
	}, whose
}

func googleLogin(ctx context.Context, _ *source.Env, _ string) (login, string) {
	tokens, whose := GoogleIdentity(ctx, "https://www.googleapis.com/auth/cloud-platform")
	if tokens == nil {
		return nil, ""
	}
	return func(context.Context) (auth.Credential, error) {
		token, err := tokens.Token()
		if err != nil {
			return auth.EmptyCredential, err
		}
		return auth.Credential{Username: "oauth2accesstoken", Password: token.AccessToken}, nil
	}, whose
}

// acrLogin trades a token of Entra ID for one of the registry's refresh tokens. The first is good for registries
// alone, not for managing resources, and so also works where a registry has turned the latter kind off.
func acrLogin(ctx context.Context, env *source.Env, host string) (login, string) {
	tokens, whose := AzureIdentity(ctx, env, "https://containerregistry.azure.net/.default")
	if tokens == nil {
		return nil, ""
	}
	return func(ctx context.Context) (auth.Credential, error) {
		token, err := tokens.Token()
		if err != nil {
			return auth.EmptyCredential, err
		}
		env.Redactor.Add(token.AccessToken)
		form := url.Values{"grant_type": {"access_token"}, "service": {host}, "access_token": {token.AccessToken}}
		var reply struct {
			RefreshToken string `json:"refresh_token"`
		}
		_, err = remote.Decode(ctx, remote.Request{
			Client: (&exchange{env: env}).client(), Method: http.MethodPost, URL: "https://" + host + "/oauth2/exchange",
			Header: http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}, Body: strings.NewReader(form.Encode()),
		}, json.Unmarshal, &reply)
		return auth.Credential{RefreshToken: reply.RefreshToken}, err
	}, whose
}
