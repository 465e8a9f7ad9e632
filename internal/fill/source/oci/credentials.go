package oci

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/cloud"
)

// findCredential picks a pull Secret's entry for ref. oras-go's own store ignores the paths and wildcards that the
// kubelet honours. hint is the remedy, should the registry refuse.
func findCredential(env *source.Env, secretRef *v1alpha1.LocalReference, ref registry.Reference) (credential auth.Credential, hint string, err error) {
	if secretRef == nil {
		hint = "if the repository exists and is private, give the item a secretRef to a pull Secret"
		if cloud.HasRegistry(ref.Host()) {
			hint += ", or spec.pod a serviceAccountName that has a cloud identity"
		}
		return auth.EmptyCredential, hint, nil
	}
	secret, err := env.Secret(secretRef.Name)
	if err != nil {
		return auth.EmptyCredential, "", err
	}
	var config struct {
		Auths map[string]struct{ Username, Password, Auth, IdentityToken, RegistryToken string }
	}
	// The decoder's error would quote the file.
	if json.Unmarshal([]byte(secret[".dockerconfigjson"]), &config) != nil {
		return auth.EmptyCredential, "", failure.Refusedf("the Secret %q needs the key .dockerconfigjson, with JSON as `kubectl create secret docker-registry` writes it", secretRef.Name)
	}
	best, bestScore := "", 0
	for _, key := range slices.Sorted(maps.Keys(config.Auths)) {
		if score := specificity(key, ref); score > bestScore {
			best, bestScore = key, score
		}
	}
	if bestScore == 0 {
		return auth.EmptyCredential, fmt.Sprintf("the Secret %q has no entry for %s", secretRef.Name, ref.Registry), nil
	}
	entry := config.Auths[best]
	if pair, err := base64.StdEncoding.DecodeString(entry.Auth); err == nil && len(pair) > 0 {
		entry.Username, entry.Password, _ = strings.Cut(string(pair), ":")
	}
	env.Redactor.Add(entry.Password, entry.Auth, entry.IdentityToken, entry.RegistryToken)
	return auth.Credential{Username: entry.Username, Password: entry.Password, RefreshToken: entry.IdentityToken, AccessToken: entry.RegistryToken},
		fmt.Sprintf("check the repository's name, and the Secret %q", secretRef.Name), nil
}

// specificity is 0 if the entry named key is not for ref, and otherwise the greater the closer it fits.
func specificity(key string, ref registry.Reference) int {
	host, scope, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://"), "/")
	host, scope = canonicalHost(host), strings.Trim(scope, "/")
	if scope == "v1" || scope == "v2" {
		scope = ""
	}
	if scope != "" && !strings.HasPrefix(ref.Repository+"/", scope+"/") {
		return 0
	}
	if host == ref.Registry {
		return 2*len(scope) + 2
	}
	// A "*" stays within one label of the host's name, and never covers a port.
	asPath := strings.NewReplacer(".", "/", ":", "/:").Replace
	if matches, _ := path.Match(asPath(host), asPath(ref.Registry)); matches {
		return 2*len(scope) + 1
	}
	return 0
}
