// Package cloud logs in to AWS, Google Cloud and Azure, through their own libraries. It names each way to do so,
// because those libraries' default chains end at the node's metadata service. A caller asks for the pod's identity
// only if the source names a service account.
package cloud

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"golang.org/x/oauth2"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/remote"
)

// exchange is the transport of a library that gets tokens. Such libraries flatten a failure into text, with whole
// replies in it, so the exchange keeps the failure with its class.
type exchange struct {
	env *source.Env
	// mu is held for all the requests that one token takes.
	mu      sync.Mutex
	failure error
}

// client gives an error for each reply that is not a success, a redirect too, which would take a credential elsewhere.
func (x *exchange) client() *http.Client {
	return &http.Client{Transport: x}
}

func (x *exchange) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := x.env.Client.Transport.RoundTrip(req)
	if err == nil && resp.StatusCode/100 != 2 {
		defer resp.Body.Close()
		x.hideCredentials(req)
		resp, err = nil, explain(x.env, resp)
	}
	x.failure = err
	return resp, err
}

// hideCredentials tells the redactor what the library sent, since a refusal may repeat it. It must not be called
// before the request is made, because Azure's GetBody gives out the body itself.
func (x *exchange) hideCredentials(req *http.Request) {
	x.env.Redactor.Add(strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer "))
	if req.GetBody == nil {
		return
	}
	if body, err := req.GetBody(); err == nil {
		text, _ := io.ReadAll(body)
		form, _ := url.ParseQuery(string(text))
		x.env.Redactor.Add(form.Get("subject_token"))
	}
}

// tokens returns the tokens that get makes through the exchange, each for as long as it lasts.
func (x *exchange) tokens(get func() (*oauth2.Token, error)) oauth2.TokenSource {
	return oauth2.ReuseTokenSource(nil, tokenFunc(func() (*oauth2.Token, error) {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.failure = nil
		token, err := get()
		if err != nil {
			return nil, cmp.Or(x.failure, failure.Refusedf("%s", remote.Excerpt(x.env.Redactor, err.Error())))
		}
		return token, nil
	}))
}

type tokenFunc func() (*oauth2.Token, error)

func (f tokenFunc) Token() (*oauth2.Token, error) { return f() }

// explain keeps of a refusal only the reason, in the form of OAuth, of Google's APIs or of a registry.
func explain(env *source.Env, resp *http.Response) error {
	type message struct{ Message string }
	var oauth struct {
		Error       string
		Description string `json:"error_description"`
	}
	var api struct {
		Error  message
		Errors []message
	}
	body := remote.ErrorBody(resp)
	// Each form fills what it can, and leaves the rest empty.
	_, _ = json.Unmarshal(body, &oauth), json.Unmarshal(body, &api)
	// Entra ID's trace would make each attempt's message a new one.
	description, _, _ := strings.Cut(oauth.Description, "Trace ID:")
	reason := cmp.Or(strings.TrimSpace(oauth.Error+" "+description), cmp.Or(append(api.Errors, api.Error)...).Message)
	return remote.Failure(resp, remote.Excerpt(env.Redactor, reason), "")
}
