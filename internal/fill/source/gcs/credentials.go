package gcs

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/cloud"
	"github.com/volprime/volprime/internal/fill/source/remote"
)

const readOnlyScope = "https://www.googleapis.com/auth/devstorage.read_only"

// findTokens returns no source of tokens for anonymous access. whose names the credentials in messages.
func findTokens(ctx context.Context, env *source.Env, ref *v1alpha1.LocalReference, identity bool) (tokens oauth2.TokenSource, whose string, err error) {
	if ref == nil {
		if identity {
			tokens, whose = cloud.GoogleIdentity(ctx, readOnlyScope)
		}
		return tokens, whose, nil
	}
	secret, err := env.Secret(ref.Name)
	if err != nil {
		return nil, "", err
	}
	whose = fmt.Sprintf("the Secret %q", ref.Name)
	content := []byte(secret["credentials.json"])
	var file struct {
		Type         google.CredentialsType
		RefreshToken string `json:"refresh_token"`
		ClientSecret string `json:"client_secret"`
	}
	// The decoder's error would quote the file.
	if json.Unmarshal(content, &file) != nil || !slices.Contains([]google.CredentialsType{google.ServiceAccount, google.AuthorizedUser, google.ExternalAccount}, file.Type) {
		return nil, "", failure.Refusedf("%s needs the key credentials.json, with JSON of the type service_account, external_account or authorized_user", whose)
	}
	env.Redactor.Add(file.RefreshToken, file.ClientSecret)
	if file.Type == google.ExternalAccount {
		account := cloud.ExternalAccount{JSON: content, SecretName: ref.Name, Secret: secret, Identity: identity}
		if tokens, err = account.Tokens(ctx, env, readOnlyScope); err != nil {
			return nil, "", failure.Refusedf("credentials.json in %s: %w", whose, err)
		}
		return tokens, whose, nil
	}
	credentials, err := google.CredentialsFromJSONWithType(remote.OAuthContext(ctx, env.Client), content, file.Type, readOnlyScope)
	if err != nil {
		return nil, "", failure.Refusedf("credentials.json in %s: %w", whose, err)
	}
	return credentials.TokenSource, whose, nil
}
