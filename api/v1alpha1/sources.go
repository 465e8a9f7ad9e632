package v1alpha1

// HTTPSource is one file from a web server, or a folder that has a list of digests.
//
// +kubebuilder:validation:XValidation:rule="has(self.url) || has(self.secretRef)",fieldPath=".url",reason=FieldValueRequired,message="give a url, or a secretRef whose Secret has the key url"
// +kubebuilder:validation:XValidation:rule="!has(self.sha256) || !(has(self.checksums) && has(self.url) && self.url.matches('^[^?#]*/([?#]|$)'))",fieldPath=".sha256",reason=FieldValueForbidden,message="only for one file, and a url that ends in / is a folder if there are checksums"
// +kubebuilder:validation:XValidation:rule="!has(self.sha512) || !(has(self.checksums) && has(self.url) && self.url.matches('^[^?#]*/([?#]|$)'))",fieldPath=".sha512",reason=FieldValueForbidden,message="only for one file, and a url that ends in / is a folder if there are checksums"
// +kubebuilder:validation:XValidation:rule="!has(self.include) || size(self.include) == 0 || has(self.checksums) && (!has(self.url) || self.url.matches('^[^?#]*/([?#]|$)'))",fieldPath=".include",reason=FieldValueForbidden,message="only for a folder: end the url with /, and give checksums"
// +kubebuilder:validation:XValidation:rule="!has(self.exclude) || size(self.exclude) == 0 || has(self.checksums) && (!has(self.url) || self.url.matches('^[^?#]*/([?#]|$)'))",fieldPath=".exclude",reason=FieldValueForbidden,message="only for a folder: end the url with /, and give checksums"
type HTTPSource struct {
	// url is the file's http:// or https:// address. Leave it out if the
	// Secret has the key url.
	// +optional
	// +kubebuilder:validation:MaxLength=8192
	// +kubebuilder:validation:XValidation:rule="self.matches('^(?i)https?://[^/?#:]') && isURL(self)",message="must be an http:// or https:// URL"
	URL string `json:"url,omitempty"`

	// sha256 is the digest of the file as it is served, before any unpacking:
	// 64 hexadecimal digits in either case.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[0-9a-fA-F]{64}$`
	SHA256 string `json:"sha256,omitempty"`

	// sha512 is like sha256, with 128 digits. If both are given, both must match.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^[0-9a-fA-F]{128}$`
	SHA512 string `json:"sha512,omitempty"`

	// checksums is the address of a list of SHA-256 or SHA-512 digests, in GNU
	// or BSD form. It verifies the file at url. If url ends in "/", the files
	// that it names are fetched from that folder.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self.matches('^(?i)https?://[^/?#:]') && isURL(self)",message="must be an http:// or https:// URL"
	Checksums string `json:"checksums,omitempty"`

	// The globs are pointers so that an HTTPSource can be compared with ==.

	// include keeps only the files of a folder that match one of these globs.
	// "*" also matches "/".
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=256
	Include *[]string `json:"include,omitempty"`

	// exclude drops the files that match one of these globs, included or not.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=256
	Exclude *[]string `json:"exclude,omitempty"`

	// secretRef names a Secret with the keys username and password, or token;
	// and, if needed, headers, url, and tls.crt with tls.key.
	// +optional
	SecretRef *LocalReference `json:"secretRef,omitempty"`
}

// Filter returns the source's include and exclude.
func (s *HTTPSource) Filter() Filter {
	var filter Filter
	if s.Include != nil {
		filter.Include = *s.Include
	}
	if s.Exclude != nil {
		filter.Exclude = *s.Exclude
	}
	return filter
}

// Filter chooses among the files of a tree, by their path inside it. In a
// glob, "*" matches any characters, "/" included, "?" matches one, and "[a-z]"
// one of a set. A glob that ends in "/" matches all that is in that folder.
type Filter struct {
	// include keeps only the files that match one of these globs. "*" also
	// matches "/".
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=256
	Include []string `json:"include,omitempty"`

	// exclude drops the files that match one of these globs, included or not.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=256
	Exclude []string `json:"exclude,omitempty"`
}

// S3Source is an object or a prefix in Amazon S3 or a store that speaks its API.
//
// +kubebuilder:validation:XValidation:rule="!has(self.sha256) || !self.url.endsWith('/')",fieldPath=".sha256",reason=FieldValueForbidden,message="only for one object, and a url that ends in / is a prefix"
// +kubebuilder:validation:XValidation:rule="!has(self.sha512) || !self.url.endsWith('/')",fieldPath=".sha512",reason=FieldValueForbidden,message="only for one object, and a url that ends in / is a prefix"
// +kubebuilder:validation:XValidation:rule="!has(self.versionId) || !self.url.endsWith('/')",fieldPath=".versionId",reason=FieldValueForbidden,message="only for one object, and a url that ends in / is a prefix"
// +kubebuilder:validation:XValidation:rule="!has(self.include) || size(self.include) == 0 || self.url.endsWith('/')",fieldPath=".include",reason=FieldValueForbidden,message="only for a prefix: end the url with /"
// +kubebuilder:validation:XValidation:rule="!has(self.exclude) || size(self.exclude) == 0 || self.url.endsWith('/')",fieldPath=".exclude",reason=FieldValueForbidden,message="only for a prefix: end the url with /"
type S3Source struct {
	// url is s3://bucket/key for one object, or ends in "/" for a prefix. The
	// key is taken as it is written, without percent-decoding.
	// +required
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self.matches('^s3://[A-Za-z0-9._-]+/')",message="must be s3://bucket/key, s3://bucket/prefix/ or s3://bucket/"
	URL string `json:"url"`

	// endpoint is the address of a store other than Amazon's.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="self == '' || self.matches('^(?i)https?://[^/?#:@][^?#@]*$') && isURL(self)",message="must be an http:// or https:// URL without a user or a query"
	Endpoint string `json:"endpoint,omitempty"`

	// virtualHosted puts the bucket in front of the endpoint's host name, for a
	// store that does not take it in the path.
	// +optional
	VirtualHosted bool `json:"virtualHosted,omitempty"`

	// region is the bucket's region. By default the store is asked.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_-]*$`
	Region string `json:"region,omitempty"`

	// sha256 is the digest of one object: 64 hexadecimal digits in either case.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[0-9a-fA-F]{64}$`
	SHA256 string `json:"sha256,omitempty"`

	// sha512 is like sha256, with 128 digits. If both are given, both must match.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^[0-9a-fA-F]{128}$`
	SHA512 string `json:"sha512,omitempty"`

	// versionId picks a version of one object.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	VersionID string `json:"versionId,omitempty"`

	Filter `json:",inline"`

	// secretRef names a Secret with the keys AWS_ACCESS_KEY_ID,
	// AWS_SECRET_ACCESS_KEY and, if needed, AWS_SESSION_TOKEN.
	// +optional
	SecretRef *LocalReference `json:"secretRef,omitempty"`
}

// GCSSource is an object or a prefix in Google Cloud Storage.
//
// +kubebuilder:validation:XValidation:rule="!has(self.sha256) || !self.url.endsWith('/')",fieldPath=".sha256",reason=FieldValueForbidden,message="only for one object, and a url that ends in / is a prefix"
// +kubebuilder:validation:XValidation:rule="!has(self.sha512) || !self.url.endsWith('/')",fieldPath=".sha512",reason=FieldValueForbidden,message="only for one object, and a url that ends in / is a prefix"
// +kubebuilder:validation:XValidation:rule="!has(self.include) || size(self.include) == 0 || self.url.endsWith('/')",fieldPath=".include",reason=FieldValueForbidden,message="only for a prefix: end the url with /"
// +kubebuilder:validation:XValidation:rule="!has(self.exclude) || size(self.exclude) == 0 || self.url.endsWith('/')",fieldPath=".exclude",reason=FieldValueForbidden,message="only for a prefix: end the url with /"
type GCSSource struct {
	// url is gs://bucket/name for one object, or ends in "/" for a prefix. The
	// name is taken as it is written, without percent-decoding.
	// +required
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self.matches('^gs://[A-Za-z0-9._-]+/')",message="must be gs://bucket/name, gs://bucket/prefix/ or gs://bucket/"
	URL string `json:"url"`

	// endpoint replaces https://storage.googleapis.com.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="self == '' || self.matches('^(?i)https?://[^/?#:@][^?#@]*$') && isURL(self)",message="must be an http:// or https:// URL without a user or a query"
	Endpoint string `json:"endpoint,omitempty"`

	// sha256 is the digest of one object: 64 hexadecimal digits in either case.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[0-9a-fA-F]{64}$`
	SHA256 string `json:"sha256,omitempty"`

	// sha512 is like sha256, with 128 digits. If both are given, both must match.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^[0-9a-fA-F]{128}$`
	SHA512 string `json:"sha512,omitempty"`

	Filter `json:",inline"`

	// secretRef names a Secret with the key credentials.json.
	// +optional
	SecretRef *LocalReference `json:"secretRef,omitempty"`
}

// AzureBlobSource is a blob or a prefix in Azure Blob Storage.
//
// +kubebuilder:validation:XValidation:rule="!has(self.sha256) || !self.url.matches('^[^?]*/([?]|$)')",fieldPath=".sha256",reason=FieldValueForbidden,message="only for one object, and a url that ends in / is a prefix"
// +kubebuilder:validation:XValidation:rule="!has(self.sha512) || !self.url.matches('^[^?]*/([?]|$)')",fieldPath=".sha512",reason=FieldValueForbidden,message="only for one object, and a url that ends in / is a prefix"
// +kubebuilder:validation:XValidation:rule="!has(self.include) || size(self.include) == 0 || self.url.matches('^[^?]*/([?]|$)')",fieldPath=".include",reason=FieldValueForbidden,message="only for a prefix: end the url with /"
// +kubebuilder:validation:XValidation:rule="!has(self.exclude) || size(self.exclude) == 0 || self.url.matches('^[^?]*/([?]|$)')",fieldPath=".exclude",reason=FieldValueForbidden,message="only for a prefix: end the url with /"
type AzureBlobSource struct {
	// url is https://account.blob.core.windows.net/container/name for one blob,
	// or ends in "/" for a prefix.
	// +required
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:XValidation:rule="self.matches('^(?i)https?://[^/?#:@][^/?#@]*/[^/?#]+/[^#]*$') && isURL(self)",message="must be https://host/container/name, https://host/container/prefix/ or https://host/container/"
	URL string `json:"url"`

	// sha256 is the digest of one blob: 64 hexadecimal digits in either case.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[0-9a-fA-F]{64}$`
	SHA256 string `json:"sha256,omitempty"`

	// sha512 is like sha256, with 128 digits. If both are given, both must match.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^[0-9a-fA-F]{128}$`
	SHA512 string `json:"sha512,omitempty"`

	Filter `json:",inline"`

	// secretRef names a Secret with the key AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN, or with a service
	// principal's AZURE_TENANT_ID, AZURE_CLIENT_ID, and AZURE_CLIENT_SECRET or AZURE_CLIENT_CERTIFICATE.
	// +optional
	SecretRef *LocalReference `json:"secretRef,omitempty"`
}

// OCISource is an artifact's files, or an image's filesystem, from a registry.
type OCISource struct {
	// ref is registry/repository, then :tag or @sha256:digest. As for a pod's
	// image, the registry defaults to docker.io and the tag to latest.
	// +required
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule="self.matches(r'^(([\\w.-]+|\\[[0-9a-fA-F:]+\\])(:\\d+)?/)?[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*(:\\w[\\w.-]{0,127})?(@sha256:[0-9a-fA-F]{64})?$')",message="must be registry/repository:tag or registry/repository@sha256:digest, with no scheme and a lower-case repository"
	Ref string `json:"ref"`

	// platform picks from a multi-platform index, as os/architecture or
	// os/architecture/variant. The default is the worker's own.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^([a-z0-9]+/[a-z0-9]+(/[a-z0-9.]+)?)?$`
	Platform string `json:"platform,omitempty"`

	// plainHTTP talks to the registry without TLS. One on the loopback
	// interface does not need it.
	// +optional
	PlainHTTP bool `json:"plainHTTP,omitempty"`

	// secretRef names a pull Secret, with the key .dockerconfigjson.
	// +optional
	SecretRef *LocalReference `json:"secretRef,omitempty"`
}

// HuggingFaceSource is a model or a data set from the Hugging Face Hub.
type HuggingFaceSource struct {
	// repo is the repository, as owner/name.
	// +required
	// +kubebuilder:validation:MaxLength=200
	// +kubebuilder:validation:XValidation:rule="self.matches(r'^(\\w[\\w.-]*/)?\\w[\\w.-]*$')",message="must be owner/name, not a URL"
	Repo string `json:"repo"`

	// type is the kind of repository. The default is Model.
	// +optional
	Type HuggingFaceRepoType `json:"type,omitempty"`

	// revision is a branch, a tag or a commit. The default is main. It is
	// pinned to one commit for the whole fill.
	// +optional
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:XValidation:rule="!self.matches(r'^[-/]|[.][.]|[\\x00-\\x20~^:?*\\[\\\\]')",message="must be a branch, a tag or a commit"
	Revision string `json:"revision,omitempty"`

	Filter `json:",inline"`

	// endpoint replaces https://huggingface.co, for a mirror.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="self == '' || self.matches('^(?i)https?://[^/?#:@][^?#@]*$') && isURL(self)",message="must be an http:// or https:// URL without a user or a query"
	Endpoint string `json:"endpoint,omitempty"`

	// secretRef names a Secret with the key HF_TOKEN.
	// +optional
	SecretRef *LocalReference `json:"secretRef,omitempty"`
}

// HuggingFaceRepoType is a kind of repository on the Hub.
//
// +kubebuilder:validation:Enum=Model;Dataset
type HuggingFaceRepoType string

const (
	// HuggingFaceModel is a model's repository.
	HuggingFaceModel HuggingFaceRepoType = "Model"
	// HuggingFaceDataset is a data set's repository.
	HuggingFaceDataset HuggingFaceRepoType = "Dataset"
)

// GitSource is the files of one commit, without the .git folder.
type GitSource struct {
	// url is the repository's http:// or https:// address.
	// +required
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self.matches('^(?i)https?://[^/?#:]') && isURL(self)",message="must be an http:// or https:// URL"
	URL string `json:"url"`

	// ref is a branch, a tag or a commit. The default is the default branch.
	// +optional
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:XValidation:rule="!self.matches(r'^[-/]|[.][.]|[\\x00-\\x20~^:?*\\[\\\\]')",message="must be a branch, a tag or a commit"
	Ref string `json:"ref,omitempty"`

	// submodules, if false, leaves each submodule an empty folder. The default
	// is true.
	// +optional
	Submodules *bool `json:"submodules,omitempty"`

	// lfs, if false, writes Git LFS pointers in place of the files that they
	// stand for. The default is true.
	// +optional
	LFS *bool `json:"lfs,omitempty"`

	// secretRef names a Secret with the keys username and password, or token.
	// +optional
	SecretRef *LocalReference `json:"secretRef,omitempty"`
}

// ClaimSource is another claim of the source's namespace, or a part of it.
type ClaimSource struct {
	// name is the claim's.
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Name string `json:"name"`

	// path is a folder or a file in it. The default is all of it.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="!self.matches(r'^/|(^|/)[.][.](/|$)|\\x00')",message="must be relative to the volume's root, without '..'"
	Path string `json:"path,omitempty"`

	// allowInUse copies it even while a pod may write to it. The copy may then be of no one moment.
	// +optional
	AllowInUse bool `json:"allowInUse,omitempty"`
}

// UploadSource is a file or a folder that `kubectl volprime upload` sends to each claim.
type UploadSource struct{}
