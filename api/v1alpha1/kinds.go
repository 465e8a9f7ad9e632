package v1alpha1

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// remote is a kind of source other than inline.
type remote interface {
	// secretRef returns the field that names the source's Secret. A kind that has none returns a new one.
	secretRef() **LocalReference
	// address returns the text that says where the data is, and the globs that choose among it.
	address() (string, Filter)
	shape() shape
	validate(v *validator, at *field.Path)
}

// shape is what the spec alone says of a source's files.
type shape uint8

const (
	// shapeOpen is one file, or an artifact that may be one.
	shapeOpen shape = iota
	shapePrefix
	shapeRepository
)

type kind struct {
	// name is that of the Item's field, in JSON.
	name   string
	set    bool
	source remote
}

// kinds declares the kinds of source. A test holds the Item's fields and the CRD's rules to this list.
func (i *Item) kinds() []kind {
	return []kind{
		{"http", i.HTTP != nil, i.HTTP},
		{"s3", i.S3 != nil, i.S3},
		{"gcs", i.GCS != nil, i.GCS},
		{"azureBlob", i.AzureBlob != nil, i.AzureBlob},
		{"oci", i.OCI != nil, i.OCI},
		{"huggingFace", i.HuggingFace != nil, i.HuggingFace},
		{"git", i.Git != nil, i.Git},
		{"persistentVolumeClaim", i.PersistentVolumeClaim != nil, i.PersistentVolumeClaim},
		{"upload", i.Upload != nil, i.Upload},
	}
}

// remote returns the source of a valid item, or nil for inline text.
func (i *Item) remote() remote {
	for _, k := range i.kinds() {
		if k.set {
			return k.source
		}
	}
	return nil
}

// SecretRef returns the Secret that the item's source names, or nil.
func (i *Item) SecretRef() *LocalReference {
	if s := i.remote(); s != nil {
		return *s.secretRef()
	}
	return nil
}

// RemoveSecretRef makes the item's source name no Secret.
func (i *Item) RemoveSecretRef() {
	if s := i.remote(); s != nil {
		*s.secretRef() = nil
	}
}

func shapeOf(url string) shape {
	if strings.HasSuffix(url, "/") {
		return shapePrefix
	}
	return shapeOpen
}

func (s *HTTPSource) secretRef() **LocalReference { return &s.SecretRef }
func (s *HTTPSource) address() (string, Filter)   { return s.URL + s.Checksums, s.Filter() }

func (s *HTTPSource) shape() shape {
	if s.Checksums == "" {
		return shapeOpen
	}
	url, _, _ := strings.Cut(s.URL, "#")
	return shapeOf(withoutQuery(url))
}

func (s *HTTPSource) validate(v *validator, at *field.Path) {
	v.must(s.URL != "" || s.SecretRef != nil, at.Child("url"), "give a url, or a secretRef whose Secret has the key url")
	if s.URL != "" {
		v.url(at.Child("url"), s.URL, httpURL)
	}
	if s.Checksums != "" {
		v.url(at.Child("checksums"), s.Checksums, shortURL)
	}
	folder := s.shape() == shapePrefix
	v.digests(at, s.SHA256, s.SHA512, !folder, "only for one file, and a url that ends in / is a folder if there are checksums")
	// A url in the Secret may be a folder's.
	v.filter(at, s.Filter(), folder || s.Checksums != "" && s.URL == "", "only for a folder: end the url with /, and give checksums")
}

func (s *S3Source) secretRef() **LocalReference { return &s.SecretRef }
func (s *S3Source) address() (string, Filter)   { return s.URL, s.Filter }
func (s *S3Source) shape() shape                { return shapeOf(s.URL) }

func (s *S3Source) validate(v *validator, at *field.Path) {
	v.required(at.Child("url"), s.URL, s3URL)
	v.endpoint(at, s.Endpoint)
	v.optional(at.Child("region"), s.Region, region)
	v.length(at.Child("versionId"), s.VersionID, 1024)
	v.must(s.VersionID == "" || s.shape() != shapePrefix, at.Child("versionId"), onlyForObject)
	v.objectOrPrefix(at, s.shape() == shapePrefix, s.SHA256, s.SHA512, s.Filter)
}

func (s *GCSSource) secretRef() **LocalReference { return &s.SecretRef }
func (s *GCSSource) address() (string, Filter)   { return s.URL, s.Filter }
func (s *GCSSource) shape() shape                { return shapeOf(s.URL) }

func (s *GCSSource) validate(v *validator, at *field.Path) {
	v.required(at.Child("url"), s.URL, gcsURL)
	v.endpoint(at, s.Endpoint)
	v.objectOrPrefix(at, s.shape() == shapePrefix, s.SHA256, s.SHA512, s.Filter)
}

func (s *AzureBlobSource) secretRef() **LocalReference { return &s.SecretRef }
func (s *AzureBlobSource) address() (string, Filter)   { return s.URL, s.Filter }
func (s *AzureBlobSource) shape() shape                { return shapeOf(withoutQuery(s.URL)) }

func (s *AzureBlobSource) validate(v *validator, at *field.Path) {
	v.url(at.Child("url"), s.URL, azureURL)
	v.objectOrPrefix(at, s.shape() == shapePrefix, s.SHA256, s.SHA512, s.Filter)
}

func (s *OCISource) secretRef() **LocalReference { return &s.SecretRef }
func (s *OCISource) address() (string, Filter)   { return s.Ref, Filter{} }
func (s *OCISource) shape() shape                { return shapeOpen }

func (s *OCISource) validate(v *validator, at *field.Path) {
	v.required(at.Child("ref"), s.Ref, ociRef)
	v.optional(at.Child("platform"), s.Platform, platform)
}

func (s *HuggingFaceSource) secretRef() **LocalReference { return &s.SecretRef }
func (s *HuggingFaceSource) address() (string, Filter)   { return s.Repo, s.Filter }
func (s *HuggingFaceSource) shape() shape                { return shapeRepository }

func (s *HuggingFaceSource) validate(v *validator, at *field.Path) {
	v.required(at.Child("repo"), s.Repo, hubRepo)
	if s.Type != "" {
		oneOf(v, at.Child("type"), s.Type, HuggingFaceModel, HuggingFaceDataset)
	}
	v.gitRef(at.Child("revision"), s.Revision)
	v.endpoint(at, s.Endpoint)
	v.objectOrPrefix(at, true, "", "", s.Filter)
}

func (s *GitSource) secretRef() **LocalReference { return &s.SecretRef }
func (s *GitSource) address() (string, Filter)   { return s.URL, Filter{} }
func (s *GitSource) shape() shape                { return shapeRepository }

func (s *GitSource) validate(v *validator, at *field.Path) {
	v.url(at.Child("url"), s.URL, shortURL)
	v.gitRef(at.Child("ref"), s.Ref)
}

func (s *ClaimSource) secretRef() **LocalReference { return new(*LocalReference) }
func (s *ClaimSource) address() (string, Filter)   { return s.Name + s.Path, Filter{} }
func (s *ClaimSource) shape() shape                { return shapeOpen }

func (s *ClaimSource) validate(v *validator, at *field.Path) {
	v.required(at.Child("name"), s.Name, objectName)
	v.relative(at.Child("path"), s.Path)
}

func (s *UploadSource) secretRef() **LocalReference      { return new(*LocalReference) }
func (s *UploadSource) address() (string, Filter)        { return "", Filter{} }
func (s *UploadSource) shape() shape                     { return shapeOpen }
func (s *UploadSource) validate(*validator, *field.Path) {}
