package oci

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/remote"
)

// clouds stands in for the three registries and their token services. It is called in the test's process, so no name
// is looked up and nothing is dialled.
type clouds struct {
	// logins counts the requests that carry or fetch an identity.
	logins atomic.Int32
	// refuses makes the services that give out registry logins refuse.
	refuses bool
}

func (c *clouds) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	user, password, _ := r.BasicAuth()
	authorization, host := r.Header.Get("Authorization"), r.URL.Host
	login := func(ok bool, reply string) {
		c.logins.Add(1)
		w.Header().Set("Content-Type", "application/json")
		if !ok || c.refuses {
			w.WriteHeader(http.StatusForbidden)
			reply = `{"__type": "AccessDeniedException", "message": "not allowed", "error": "not allowed"}`
		}
		fmt.Fprint(w, reply)
	}
	switch {
	case host == "sts.us-east-1.amazonaws.com":
		c.logins.Add(1)
		fmt.Fprint(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>ROLEKEY</AccessKeyId>
			<SecretAccessKey>role-secret</SecretAccessKey><SessionToken>session</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration>
			</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`)
	case host == "api.ecr.eu-west-1.amazonaws.com":
		login(strings.Contains(authorization, "ROLEKEY/") && strings.Contains(authorization, "/eu-west-1/ecr/"),
			fmt.Sprintf(`{"authorizationData": [{"authorizationToken": %q}]}`, base64.StdEncoding.EncodeToString([]byte("AWS:ecr-password"))))
	case strings.HasSuffix(r.URL.Path, "/service-accounts/default/token"):
		login(true, `{"access_token": "google-token", "token_type": "Bearer", "expires_in": 3600}`)
	case strings.HasSuffix(r.URL.Path, "/openid-configuration"):
		fmt.Fprintf(w, `{"issuer": "%[1]s/v2.0", "authorization_endpoint": "%[1]s/authorize", "token_endpoint": "%[1]s/token"}`, "https://"+host+"/tenant")
	case r.URL.Path == "/tenant/token" && r.FormValue("client_assertion") == "projected" && strings.Contains(r.FormValue("scope"), "containerregistry"):
		c.logins.Add(1)
		fmt.Fprint(w, `{"access_token": "entra-token", "token_type": "Bearer", "expires_in": 3600}`)
	case r.URL.Path == "/oauth2/exchange":
		login(r.FormValue("grant_type") == "access_token" && r.FormValue("access_token") == "entra-token" && r.FormValue("service") == host, `{"refresh_token": "acr-token"}`)
	case r.URL.Path == "/token" && (user == "oauth2accesstoken" && password == "google-token" || r.FormValue("refresh_token") == "acr-token"):
		fmt.Fprint(w, `{"access_token": "pull"}`)
	case r.URL.Path == "/token":
		fmt.Fprint(w, `{"access_token": "anonymous"}`)
	case authorization != "Bearer pull" && user+password != "AWSecr-password" && (authorization != "Bearer anonymous" || !strings.Contains(r.URL.Path, "/public/")):
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="https://%s/token",service=%[1]q`, host))
		if strings.Contains(host, ".ecr.") {
			w.Header().Set("WWW-Authenticate", `Basic realm="ecr"`)
		}
		w.WriteHeader(http.StatusUnauthorized)
	case strings.Contains(r.URL.Path, "/blobs/"):
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader("content"))
	default:
		manifest := fmt.Sprintf(`{"schemaVersion": 2, "layers": [{"mediaType": "text/plain", "digest": %q, "size": 7}]}`, digest.FromString("content"))
		w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
		w.Header().Set("Content-Length", fmt.Sprint(len(manifest)))
		fmt.Fprint(w, manifest)
	}
}

// giveIdentities sets what each cloud's webhook would, and points Google's library at c on the loopback interface.
func (c *clouds) giveIdentities(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "AZURE_") {
			t.Setenv(name, "")
		}
	}
	token := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(token, []byte("projected"), 0o600); err != nil {
		t.Fatal(err)
	}
	metadata := httptest.NewServer(c)
	t.Cleanup(metadata.Close)
	for name, value := range map[string]string{
		"AWS_WEB_IDENTITY_TOKEN_FILE": token, "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/reader", "GCE_METADATA_HOST": metadata.Listener.Addr().String(),
		"AZURE_FEDERATED_TOKEN_FILE": token, "AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "client", "AZURE_AUTHORITY_HOST": "https://entra.invalid",
	} {
		t.Setenv(name, value)
	}
}

func (c *clouds) pull(t *testing.T, spec *v1alpha1.OCISource, identity bool) (string, error) {
	env := &source.Env{Client: &http.Client{Transport: remote.Transport(func(req *http.Request) (*http.Response, error) {
		recorder := httptest.NewRecorder()
		c.ServeHTTP(recorder, req.Clone(req.Context()))
		resp := recorder.Result()
		resp.Request = req
		return resp, nil
	})}}
	image, err := New(env, spec, identity)
	if err != nil {
		return "", err
	}
	listing, err := image.Resolve(t.Context())
	if err != nil {
		return "", err
	}
	body, err := listing.Files[0].Open(t.Context(), source.Range{})
	if err != nil {
		return "", err
	}
	defer body.Close()
	content, err := io.ReadAll(body)
	return string(content), err
}

func TestACloudsRegistryTakesThePodsIdentity(t *testing.T) {
	const ecr, gar, acr = "123456789012.dkr.ecr.eu-west-1.amazonaws.com", "europe-west1-docker.pkg.dev", "team.azurecr.io"
	for name, c := range map[string]struct {
		ref                          string
		noAccount, plainHTTP, refuse bool
		logins                       int32
		fails                        string
	}{
		"ECR":                     {ref: ecr + "/private/a", logins: 2},
		"GAR":                     {ref: gar + "/private/a", logins: 1},
		"ACR":                     {ref: acr + "/private/a", logins: 2},
		"ECR without an account":  {ref: ecr + "/private/a", noAccount: true, fails: "serviceAccountName"},
		"GAR without an account":  {ref: gar + "/private/a", noAccount: true, fails: "serviceAccountName"},
		"ACR without an account":  {ref: acr + "/private/a", noAccount: true, fails: "serviceAccountName"},
		"ECR refuses the role":    {ref: ecr + "/private/a", refuse: true, logins: 2, fails: "role/reader: status 403: AccessDeniedException not allowed"},
		"ACR refuses the client":  {ref: acr + "/private/a", refuse: true, logins: 2, fails: "403 Forbidden (not allowed)"},
		"a public repository":     {ref: gar + "/public/a", refuse: true},
		"someone else's registry": {ref: "registry.invalid/private/a", fails: "secretRef"},
		"a registry without TLS":  {ref: acr + "/private/a", plainHTTP: true, fails: "401"},
	} {
		t.Run(name, func(t *testing.T) {
			stand := &clouds{refuses: c.refuse}
			stand.giveIdentities(t)
			got, err := stand.pull(t, &v1alpha1.OCISource{Ref: c.ref, PlainHTTP: c.plainHTTP}, !c.noAccount)
			if c.fails == "" && got != "content" || c.fails != "" && (!failure.IsRefused(err) || !strings.Contains(err.Error(), c.fails)) {
				t.Errorf("got %q and %v, want the error %q", got, err, c.fails)
			}
			if got := stand.logins.Load(); got != c.logins {
				t.Errorf("%d requests with an identity, want %d", got, c.logins)
			}
		})
	}
}
