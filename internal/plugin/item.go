package plugin

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/volprime/volprime/api/v1alpha1"
)

// itemFlags describe the one item of a new source.
type itemFlags struct {
	from, path, unpack, sha256, secret, endpoint, region string
	include, exclude                                     []string
	plainHTTP                                            bool
}

// unpacking returns "" without --unpack.
func (f itemFlags) unpacking() (v1alpha1.Unpack, error) {
	if f.unpack == "" {
		return "", nil
	}
	return oneOf("unpack", f.unpack, v1alpha1.UnpackNone, v1alpha1.UnpackArchive, v1alpha1.UnpackDecompress, v1alpha1.UnpackDiskImage)
}

// item turns the flags into an item. Its errors never repeat the URL, whose query may be secret.
func (f itemFlags) item() (v1alpha1.Item, error) {
	how, err := f.unpacking()
	item := v1alpha1.Item{Path: f.path, Unpack: how}
	if err != nil {
		return item, err
	}
	var secret *v1alpha1.LocalReference
	if f.secret != "" {
		secret = &v1alpha1.LocalReference{Name: f.secret}
	}
	filter, digest := v1alpha1.Filter{Include: f.include, Exclude: f.exclude}, strings.TrimPrefix(f.sha256, "sha256:")
	kind, address, err := classify(strings.TrimSpace(f.from))
	if err != nil {
		return item, err
	}
	var takes []string
	switch kind {
	case "http":
		item.HTTP, takes = &v1alpha1.HTTPSource{URL: address, SHA256: digest, SecretRef: secret}, []string{"sha256"}
	case "s3":
		item.S3 = &v1alpha1.S3Source{URL: address, Endpoint: f.endpoint, Region: f.region, SHA256: digest, Filter: filter, SecretRef: secret}
		takes = []string{"sha256", "endpoint", "region", "include", "exclude"}
	case "gs":
		item.GCS = &v1alpha1.GCSSource{URL: address, Endpoint: f.endpoint, SHA256: digest, Filter: filter, SecretRef: secret}
		takes = []string{"sha256", "endpoint", "include", "exclude"}
	case "azure":
		item.AzureBlob = &v1alpha1.AzureBlobSource{URL: address, SHA256: digest, Filter: filter, SecretRef: secret}
		takes = []string{"sha256", "include", "exclude"}
	case "oci":
		item.OCI, takes = &v1alpha1.OCISource{Ref: address, PlainHTTP: f.plainHTTP, SecretRef: secret}, []string{"plain-http"}
	case "git":
		repository, ref, _ := strings.Cut(address, "#")
		item.Git = &v1alpha1.GitSource{URL: repository, Ref: ref, SecretRef: secret}
	case "hf":
		if item.HuggingFace, err = hubSource(address, filter); err != nil {
			return item, err
		}
		item.HuggingFace.Endpoint, item.HuggingFace.SecretRef = f.endpoint, secret
		takes = []string{"endpoint", "include", "exclude"}
	}
	given := map[string]bool{
		"sha256": f.sha256 != "", "endpoint": f.endpoint != "", "region": f.region != "",
		"include": len(f.include) > 0, "exclude": len(f.exclude) > 0, "plain-http": f.plainHTTP,
	}
	for _, flag := range slices.Sorted(maps.Keys(given)) {
		if given[flag] && !slices.Contains(takes, flag) {
			return item, fmt.Errorf("--%s does not apply to %s sources", flag, kind)
		}
	}
	return item, nil
}

// classify returns the kind of source that a URL stands for, and its address as that kind writes it.
func classify(from string) (kind, address string, err error) {
	scheme, rest, found := strings.Cut(from, "://")
	if !found || rest == "" {
		scheme = ""
	}
	switch scheme = strings.ToLower(scheme); scheme {
	case "s3", "gs":
		if !strings.Contains(rest, "/") {
			rest += "/"
		}
		return scheme, scheme + "://" + rest, nil
	case "oci", "hf":
		return scheme, rest, nil
	case "http", "https", "git+http", "git+https":
		web, git := strings.CutPrefix(scheme, "git+")
		address = web + "://" + rest
		parsed, err := url.Parse(address)
		if err != nil {
			return "", "", fmt.Errorf("--from is not a URL: %w", errors.Unwrap(err))
		}
		host, path := strings.ToLower(parsed.Hostname()), strings.Trim(parsed.EscapedPath(), "/")
		switch {
		case parsed.User != nil:
			return "", "", errors.New("--from holds a login, which all who can read the source would see; put it in a Secret, and pass --secret")
		case git || strings.HasSuffix(path, ".git"):
			return "git", address, nil
		case strings.HasSuffix(host, ".blob.core.windows.net"):
			if !strings.Contains(path, "/") {
				parsed.Path, parsed.RawPath = "/"+path+"/", ""
				address = parsed.String()
			}
			return "azure", address, nil
		case host == "huggingface.co" && strings.Count(strings.TrimPrefix(path, "datasets/"), "/") == 1:
			// This is a repository's web page, which nobody wants on a volume.
			return "hf", path, nil
		}
		return "http", address, nil
	}
	return "", "", errors.New("--from must be a URL that begins with https://, http://, s3://, gs://, oci://, hf:// or git+https://, or else vsrc/NAME or cvsrc/NAME")
}

// globLiteral makes a path match only itself.
var globLiteral = strings.NewReplacer("[", "[[]")

// hubSource reads [datasets/]OWNER/NAME[@REVISION][/PATH], as the Hub's own hf:// URLs are written.
func hubSource(address string, filter v1alpha1.Filter) (*v1alpha1.HuggingFaceSource, error) {
	hub := &v1alpha1.HuggingFaceSource{Filter: filter}
	parts := strings.Split(strings.TrimSuffix(address, "/"), "/")
	switch {
	case len(parts) == 1:
	case parts[0] == "datasets":
		hub.Type, parts = v1alpha1.HuggingFaceDataset, parts[1:]
	case parts[0] == "models":
		parts = parts[1:]
	case parts[0] == "spaces":
		return nil, errors.New("--from names a Space, but only models and data sets can be fetched")
	}
	length := min(len(parts), 2)
	if strings.Contains(parts[0], "@") {
		length = 1
	}
	repo, revision, _ := strings.Cut(strings.Join(parts[:length], "/"), "@")
	if parts = parts[length:]; revision == "refs" && len(parts) >= 2 {
		revision, parts = "refs/"+parts[0]+"/"+parts[1], parts[2:]
	}
	// A slash in any other revision is written %2F.
	unescaped, _ := url.PathUnescape(revision)
	hub.Repo, hub.Revision = repo, cmp.Or(unescaped, revision)
	if path := globLiteral.Replace(strings.Join(parts, "/")); path != "" {
		if len(filter.Include) > 0 {
			return nil, errors.New("give either a path in the hf:// URL or --include, not both")
		}
		// Nothing says whether it is a file or a folder.
		hub.Include = []string{path, path + "/"}
	}
	return hub, nil
}

// oneOf finds a flag's value among its choices, in any letter case.
func oneOf[T ~string](flag, value string, choices ...T) (T, error) {
	for _, choice := range choices {
		if strings.EqualFold(value, string(choice)) {
			return choice, nil
		}
	}
	return "", fmt.Errorf("--%s must be one of %v, but is %q", flag, choices, value)
}
