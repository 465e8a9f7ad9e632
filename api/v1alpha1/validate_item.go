package v1alpha1

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

var (
	httpURL     = newRule(`^(?i)https?://[^/?#:]`, 8192, "must be an http:// or https:// URL")
	shortURL    = newRule(`^(?i)https?://[^/?#:]`, 2048, "must be an http:// or https:// URL")
	endpointURL = newRule(`^(?i)https?://[^/?#:@][^?#@]*$`, 1024, "must be an http:// or https:// URL without a user or a query")
	s3URL       = newRule(`^s3://[A-Za-z0-9._-]+/`, 2048, "must be s3://bucket/key, s3://bucket/prefix/ or s3://bucket/")
	gcsURL      = newRule(`^gs://[A-Za-z0-9._-]+/`, 2048, "must be gs://bucket/name, gs://bucket/prefix/ or gs://bucket/")
	azureURL    = newRule(`^(?i)https?://[^/?#:@][^/?#@]*/[^/?#]+/[^#]*$`, 4096, "must be https://host/container/name, https://host/container/prefix/ or https://host/container/")
	sha512Sum   = newRule(`^[0-9a-fA-F]{128}$`, 128, "must be 128 hexadecimal digits")
	sha256Sum   = newRule(`^[0-9a-fA-F]{64}$`, 64, "must be 64 hexadecimal digits")
	region      = newRule(`^[A-Za-z0-9_-]*$`, 64, "must be a region, such as eu-west-1")
	ociRef      = newRule(`^(([\w.-]+|\[[0-9a-fA-F:]+\])(:\d+)?/)?[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*(:\w[\w.-]{0,127})?(@sha256:[0-9a-fA-F]{64})?$`, 512, "must be registry/repository:tag or registry/repository@sha256:digest, with no scheme and a lower-case repository")
	platform    = newRule(`^[a-z0-9]+/[a-z0-9]+(/[a-z0-9.]+)?$`, 64, "must be os/architecture or os/architecture/variant")
	hubRepo     = newRule(`^(\w[\w.-]*/)?\w[\w.-]*$`, 200, "must be owner/name, not a URL")
	// notARef matches what must be refused.
	notARef = newRule(`^[-/]|[.][.]|[\x00-\x20~^:?*\[\\]`, 255, "must be a branch, a tag or a commit")
)

const onlyForObject = "only for one object, and a url that ends in / is a prefix"

func (v *validator) item(at *field.Path, it *Item) {
	segments := strings.Split(it.Path, "/")
	v.relative(at.Child("path"), it.Path)
	unpacks := it.Unpack != "" && it.Unpack != UnpackNone
	if unpacks {
		oneOf(v, at.Child("unpack"), it.Unpack, UnpackNone, UnpackArchive, UnpackDecompress, UnpackDiskImage)
	}

	v.length(at.Child("member"), it.Member, 1024)
	v.must(it.Member == "" || it.Unpack == "" || it.Unpack == UnpackDiskImage, at.Child("member"), "only with unpack: DiskImage")

	sources, tree := 0, false
	var names []string
	for _, k := range it.kinds() {
		if names = append(names, k.name); k.set {
			sources, tree = sources+1, k.source.shape() != shapeOpen
			v.reference(at.Child(k.name, "secretRef"), *k.source.secretRef())
			k.source.validate(v, at.Child(k.name))
		}
	}
	if it.Inline != nil {
		sources++
		v.length(at.Child("inline"), *it.Inline, MaxItemsBytes)
		name := segments[len(segments)-1]
		v.must(name != "" && name != ".", at.Child("path"), "must name a file, because inline content has no name of its own")
		v.must(!unpacks || it.Unpack == UnpackDiskImage, at.Child("unpack"), "inline content is text, which is neither an archive nor compressed")
	}
	v.must(sources == 1, at, "must have exactly one of "+strings.Join(names, ", ")+" and inline")
	v.must(!unpacks || !tree, at.Child("unpack"), "only a single file can be unpacked, not a prefix or a repository")
}

func (v *validator) relative(at *field.Path, path string) {
	v.length(at, path, 1024)
	v.must(!strings.HasPrefix(path, "/") && !slices.Contains(strings.Split(path, "/"), "..") && !strings.Contains(path, "\x00"),
		at, "must be relative to the volume's root, without '..'")
}

func (v *validator) endpoint(at *field.Path, endpoint string) {
	if endpoint != "" {
		v.url(at.Child("endpoint"), endpoint, endpointURL)
	}
}

func (v *validator) gitRef(at *field.Path, ref string) {
	v.length(at, ref, notARef.maxLen)
	v.must(!notARef.pattern().MatchString(ref), at, notARef.message)
}

func (v *validator) objectOrPrefix(at *field.Path, prefix bool, sha256, sha512 string, filter Filter) {
	v.digests(at, sha256, sha512, !prefix, onlyForObject)
	v.filter(at, filter, prefix, "only for a prefix: end the url with /")
}

func (v *validator) digests(at *field.Path, sha256, sha512 string, allowed bool, otherwise string) {
	v.optional(at.Child("sha256"), sha256, sha256Sum)
	v.must(sha256 == "" || allowed, at.Child("sha256"), otherwise)
	v.optional(at.Child("sha512"), sha512, sha512Sum)
	v.must(sha512 == "" || allowed, at.Child("sha512"), otherwise)
}

func (v *validator) filter(at *field.Path, filter Filter, allowed bool, otherwise string) {
	v.globs(at.Child("include"), filter.Include, allowed, otherwise)
	v.globs(at.Child("exclude"), filter.Exclude, allowed, otherwise)
}

func (v *validator) globs(at *field.Path, globs []string, allowed bool, otherwise string) {
	v.must(len(globs) == 0 || allowed, at, otherwise)
	v.must(len(globs) <= 64, at, "must have at most 64 globs")
	for i, glob := range globs {
		v.must(glob != "", at.Index(i), "must not be empty")
		v.length(at.Index(i), glob, 256)
	}
}

// textBytes is the item's share of MaxItemsBytes.
func textBytes(it *Item) int {
	var text string
	var filter Filter
	if it.Inline != nil {
		text = *it.Inline
	} else if s := it.remote(); s != nil {
		text, filter = s.address()
	}
	n := len(it.Path) + len(it.Member) + len(text)
	for _, glob := range slices.Concat(filter.Include, filter.Exclude) {
		n += len(glob)
	}
	return n
}
