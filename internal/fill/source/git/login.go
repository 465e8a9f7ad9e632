package git

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/remote"
)

// login makes requests with the item's credentials, which go to the item's own host and to no other.
type login struct {
	client *http.Client
	// token is tried as a password, as GitHub, GitLab and Gitea want it, and once that is refused as a bearer token.
	token    string
	asBearer atomic.Bool
	// hint is the remedy for a refusal of access.
	hint string
}

func findLogin(env *source.Env, ref *v1alpha1.LocalReference, address *url.URL) (*login, error) {
	l := &login{client: env.Client, hint: "if the repository exists and is private, give the item a secretRef"}
	username := address.User.Username()
	password, _ := address.User.Password()
	switch {
	case ref != nil:
		secret, err := env.Secret(ref.Name)
		if err != nil {
			return nil, err
		}
		if l.client, err = source.WithCertificate(l.client, secret, address); err != nil {
			return nil, failure.Refusedf("the Secret %q: %w", ref.Name, err)
		}
		l.hint = fmt.Sprintf("check the url, and the Secret %q", ref.Name)
		l.token = strings.TrimSpace(secret["token"])
		username, password = cmp.Or(secret["username"], username, "x-access-token"), cmp.Or(l.token, secret["password"])
		if password == "" && secret.HasCertificate() {
			return l, nil
		} else if password == "" {
			return nil, failure.Refusedf("the Secret %q needs the keys username and password, or token", ref.Name)
		}
	case address.User != nil:
		env.Redactor.Add(password)
		l.hint = "check the url and the credentials in it"
	default:
		return l, nil
	}
	pair := base64.StdEncoding.EncodeToString([]byte(username + ":" + password))
	env.Redactor.Add(pair)
	l.client = remote.Authorized(l.client, address, func(req *http.Request) error {
		switch {
		case req.Header.Get("Authorization") != "":
			// An LFS server gave this request credentials of its own.
		case l.asBearer.Load():
			req.Header.Set("Authorization", "Bearer "+l.token)
		default:
			req.Header.Set("Authorization", "Basic "+pair)
		}
		return nil
	})
	return l, nil
}

type unauthorizedError struct{ error }

func (e unauthorizedError) Unwrap() error { return e.error }

func (l *login) explain(resp *http.Response) error {
	hint := ""
	// Forges say that a private repository does not exist.
	if remote.Denied(resp.StatusCode) || resp.StatusCode == http.StatusNotFound {
		hint = l.hint
	}
	err := remote.Failure(resp, "", hint)
	if resp.StatusCode == http.StatusUnauthorized {
		return unauthorizedError{err}
	}
	return err
}

// get also finds out in which form the server takes a token.
func (l *login) get(ctx context.Context, address string) (*http.Response, error) {
	request := remote.Request{Client: l.client, URL: address, Header: http.Header{"User-Agent": {userAgent}}, Explain: l.explain}
	resp, err := request.Do(ctx)
	if l.token != "" && errors.As(err, new(unauthorizedError)) {
		l.asBearer.Store(!l.asBearer.Load())
		return request.Do(ctx)
	}
	return resp, err
}

// Some forges serve git's protocol only to agents whose name starts like this.
const userAgent = "git/2.0 (volprime)"
