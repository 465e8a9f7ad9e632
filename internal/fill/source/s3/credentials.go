package s3

import (
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/cloud"
)

// credentials is the zero value for anonymous access.
type credentials struct {
	provider aws.CredentialsProvider
	// whose names them in messages.
	whose string
}

func findCredentials(env *source.Env, ref *v1alpha1.LocalReference, identity bool) (credentials, error) {
	switch {
	case ref != nil:
		secret, err := env.Secret(ref.Name)
		if err != nil {
			return credentials{}, err
		}
		provider := cloud.AWSKeys(secret)
		if provider == nil {
			return credentials{}, failure.Refusedf("the Secret %q needs the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", ref.Name)
		}
		return credentials{provider, fmt.Sprintf("the Secret %q", ref.Name)}, nil
	case identity:
		provider, whose := cloud.AWSIdentity(env)
		return credentials{provider, whose}, nil
	}
	return credentials{}, nil
}

const emptyBodySHA256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

func (c credentials) signer(region string) func(*http.Request) error {
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	return func(req *http.Request) error {
		keys, err := c.provider.Retrieve(req.Context())
		if err != nil {
			return fmt.Errorf("getting credentials for %s: %w", c.whose, err)
		}
		// Only what must be signed is: proxies, and Google's S3 endpoint, rewrite headers such as Accept-Encoding.
		unsigned := req.Header
		req.Header = http.Header{"X-Amz-Content-Sha256": {emptyBodySHA256}}
		if mode := unsigned.Get(checksumMode); mode != "" {
			req.Header.Set(checksumMode, mode)
		}
		err = signer.SignHTTP(req.Context(), keys, req, emptyBodySHA256, "s3", region, time.Now())
		maps.Copy(req.Header, unsigned)
		return err
	}
}
