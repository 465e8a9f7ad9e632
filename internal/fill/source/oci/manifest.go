package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"runtime"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"github.com/volprime/volprime/internal/fill/failure"
)

const (
	maxManifestBytes = 4 << 20
	maxIndexDepth    = 4
)

// document is a manifest or an index, OCI's or Docker's.
type document struct {
	SchemaVersion int
	Config        ocispec.Descriptor
	Layers        []ocispec.Descriptor
	Manifests     []ocispec.Descriptor
}

// manifest follows the reference through any indexes. digest is that of what the reference itself names.
func (i *image) manifest(ctx context.Context) (doc *document, digest string, err error) {
	reference := i.repo.Reference.Reference
	for range maxIndexDepth {
		var fetched string
		err = i.step(ctx, func() (err error) {
			doc, fetched, err = i.fetch(ctx, reference)
			return err
		})
		if err != nil {
			return nil, "", err
		}
		digest = cmp.Or(digest, fetched)
		if len(doc.Manifests) == 0 {
			return doc, digest, nil
		}
		if reference, err = pickPlatform(doc.Manifests, cmp.Or(i.spec.Platform, "linux/"+runtime.GOARCH)); err != nil {
			return nil, "", err
		}
	}
	return nil, "", failure.Permanentf("its indexes are nested more than %d deep", maxIndexDepth)
}

func (i *image) fetch(ctx context.Context, reference string) (*document, string, error) {
	desc, body, err := i.repo.FetchReference(ctx, reference)
	if err != nil {
		return nil, "", err
	}
	defer body.Close()
	if desc.Size > maxManifestBytes {
		return nil, "", failure.Permanentf("its manifest has %d bytes, and the limit is %d", desc.Size, maxManifestBytes)
	}
	raw, err := content.ReadAll(body, desc)
	if err != nil {
		return nil, "", err
	}
	doc := &document{}
	if err := json.Unmarshal(raw, doc); err != nil {
		return nil, "", failure.Refusedf("the registry sent %q, not a manifest; is it a login page?", desc.MediaType)
	}
	if doc.SchemaVersion != 2 {
		return nil, "", failure.Permanentf("its manifest has the schema version %d, and only 2 is supported: push it again with a current tool", doc.SchemaVersion)
	}
	return doc, desc.Digest.String(), nil
}

// pickPlatform prefers the exact platform, then any variant of one that names none, then a manifest for all platforms.
func pickPlatform(manifests []ocispec.Descriptor, want string) (digest string, err error) {
	names := make([]string, len(manifests))
	for n, m := range manifests {
		if p := m.Platform; p != nil {
			names[n] = strings.TrimSuffix(p.OS+"/"+p.Architecture+"/"+p.Variant, "/")
		}
	}
	for _, fits := range []func(string) bool{
		func(name string) bool { return name == want },
		func(name string) bool { return strings.HasPrefix(name, want+"/") || name+"/v8" == want },
		func(name string) bool { return name == "" },
	} {
		if n := slices.IndexFunc(names, fits); n >= 0 {
			return manifests[n].Digest.String(), nil
		}
	}
	// Attestations go by this name.
	names = slices.DeleteFunc(names, func(name string) bool { return name == "unknown/unknown" })
	return "", failure.Permanentf("it has no manifest for the platform %s: set platform to one of %s", want, strings.Join(names, ", "))
}
