package azureblob

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/cloud"
	"github.com/volprime/volprime/internal/fill/source/remote"
)

// scope is the same in all of Azure's clouds.
const scope = "https://storage.azure.com/.default"

type credentials struct {
	authorize func(*http.Request) error
	// whose names them in messages, and is empty for anonymous access.
	whose string
}

func findCredentials(ctx context.Context, env *source.Env, at location, ref *v1alpha1.LocalReference, identity bool) (credentials, error) {
	nothing := func(*http.Request) error { return nil }
	switch {
	case at.query.Has("sig") && ref != nil:
		return credentials{}, failure.Permanentf("the item has a SAS token in its url and a secretRef too: keep one")
	case at.query.Has("sig"):
		env.Redactor.Add(at.query.Get("sig"))
		return credentials{nothing, "the SAS token in the url"}, nil
	case ref != nil:
		return fromSecret(ctx, env, at.account, ref.Name)
	case identity:
		if tokens, whose := cloud.AzureIdentity(ctx, env, scope); tokens != nil {
			return credentials{remote.Bearer(tokens, whose, env.Redactor), whose}, nil
		}
	}
	return credentials{authorize: nothing}, nil
}

func fromSecret(ctx context.Context, env *source.Env, account, name string) (credentials, error) {
	secret, err := env.Secret(name)
	if err != nil {
		return credentials{}, err
	}
	whose := fmt.Sprintf("the Secret %q", name)
	if token := strings.TrimSpace(secret["AZURE_STORAGE_SAS_TOKEN"]); token != "" {
		query := parseQuery(strings.TrimPrefix(token, "?"))
		if !query.Has("sig") {
			return credentials{}, failure.Refusedf("AZURE_STORAGE_SAS_TOKEN in %s is not a SAS token: it has no sig", whose)
		}
		env.Redactor.Add(query.Get("sig"))
		return credentials{func(req *http.Request) error { addQuery(req, query); return nil }, whose}, nil
	}
	if secret["AZURE_STORAGE_KEY"] == "" && secret["AZURE_CLIENT_ID"]+secret["AZURE_CLIENT_SECRET"] != "" {
		tokens, err := cloud.AzurePrincipal(ctx, env, secret, scope)
		if err != nil {
			return credentials{}, failure.Refusedf("the service principal in %s: %w", whose, err)
		}
		return credentials{remote.Bearer(tokens, whose, env.Redactor), whose}, nil
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimSpace(secret["AZURE_STORAGE_KEY"]))
	if err != nil || len(key) == 0 {
		return credentials{}, failure.Refusedf("%s needs the key AZURE_STORAGE_KEY, in base64 as Azure shows it, or AZURE_STORAGE_SAS_TOKEN, or a service principal's AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET", whose)
	}
	return credentials{func(req *http.Request) error { sign(req, account, key); return nil }, whose}, nil
}

// sign follows https://learn.microsoft.com/rest/api/storageservices/authorize-with-shared-key, for the headers that
// this package sends.
func sign(req *http.Request, account string, key []byte) {
	req.Header.Set("X-Ms-Date", time.Now().UTC().Format(http.TimeFormat))
	lines := []string{
		req.Method,
		"", "", "", "", "", "", "", // The Content headers, Date and If-Modified-Since.
		req.Header.Get("If-Match"),
		"", "", // If-None-Match and If-Unmodified-Since.
		req.Header.Get("Range"),
		"x-ms-date:" + req.Header.Get("X-Ms-Date"),
		"x-ms-version:" + req.Header.Get("X-Ms-Version"),
		"/" + account + req.URL.EscapedPath(),
	}
	query := map[string]string{}
	for name, values := range req.URL.Query() {
		query[strings.ToLower(name)] = strings.Join(values, ",")
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		lines = append(lines, name+":"+query[name])
	}
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(strings.Join(lines, "\n")))
	req.Header.Set("Authorization", "SharedKey "+account+":"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
}
