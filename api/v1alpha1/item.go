package v1alpha1

// Item is one thing to write to the volume. It has exactly one source.
//
// +kubebuilder:validation:XValidation:rule="[has(self.http), has(self.s3), has(self.gcs), has(self.azureBlob), has(self.oci), has(self.huggingFace), has(self.git), has(self.persistentVolumeClaim), has(self.upload), has(self.inline)].exists_one(x, x)",message="must have exactly one of http, s3, gcs, azureBlob, oci, huggingFace, git, persistentVolumeClaim, upload and inline"
// +kubebuilder:validation:XValidation:rule="!has(self.inline) || has(self.path) && !self.path.matches('(^|/)[.]?$')",fieldPath=".path",message="must name a file, because inline content has no name of its own"
// +kubebuilder:validation:XValidation:rule="!has(self.inline) || !has(self.unpack) || self.unpack in ['None', 'DiskImage']",fieldPath=".unpack",message="inline content is text, which is neither an archive nor compressed"
// +kubebuilder:validation:XValidation:rule="!has(self.unpack) || self.unpack == 'None' || !(has(self.http) && has(self.http.checksums) && has(self.http.url) && self.http.url.matches('^[^?#]*/([?#]|$)') || has(self.git) || has(self.huggingFace) || has(self.s3) && self.s3.url.endsWith('/') || has(self.gcs) && self.gcs.url.endsWith('/') || has(self.azureBlob) && self.azureBlob.url.matches('^[^?]*/([?]|$)'))",fieldPath=".unpack",message="only a single file can be unpacked, not a prefix or a repository"
// +kubebuilder:validation:XValidation:rule="!has(self.member) || !has(self.unpack) || self.unpack == 'DiskImage'",fieldPath=".member",reason=FieldValueForbidden,message="only with unpack: DiskImage"
type Item struct {
	// path is where the item lands, relative to the volume's root. A tree (an
	// archive, a prefix, an artifact, a repository) lands in this directory. A
	// single file is written at this path; if it is empty or ends in "/", the
	// file keeps its name from the source.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="!self.matches(r'^/|(^|/)[.][.](/|$)|\\x00')",message="must be relative to the volume's root, without '..'"
	Path string `json:"path,omitempty"`

	// unpack says what to do with a single file, whose format is then known by
	// its bytes. The default is None, and DiskImage for a Block claim.
	// +optional
	Unpack Unpack `json:"unpack,omitempty"`

	// member is the path, inside an archive that holds several disks, of the
	// one to write. It goes with unpack: DiskImage.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	Member string `json:"member,omitempty"`

	// http is one file from a web server, or a folder that has a list of digests.
	// +optional
	HTTP *HTTPSource `json:"http,omitempty"`

	// s3 is an object or a prefix in Amazon S3 or a store that speaks its API.
	// +optional
	S3 *S3Source `json:"s3,omitempty"`

	// gcs is an object or a prefix in Google Cloud Storage.
	// +optional
	GCS *GCSSource `json:"gcs,omitempty"`

	// azureBlob is a blob or a prefix in Azure Blob Storage.
	// +optional
	AzureBlob *AzureBlobSource `json:"azureBlob,omitempty"`

	// oci is an artifact's files, or an image's filesystem, from a registry.
	// +optional
	OCI *OCISource `json:"oci,omitempty"`

	// huggingFace is a model or a data set from the Hugging Face Hub.
	// +optional
	HuggingFace *HuggingFaceSource `json:"huggingFace,omitempty"`

	// git is the files of one commit of a repository.
	// +optional
	Git *GitSource `json:"git,omitempty"`

	// persistentVolumeClaim is another claim of the namespace, or a part of it.
	// +optional
	PersistentVolumeClaim *ClaimSource `json:"persistentVolumeClaim,omitempty"`

	// upload is a file or a folder that `kubectl volprime upload` sends.
	// +optional
	Upload *UploadSource `json:"upload,omitempty"`

	// inline is the text of the file at path. An empty string is an empty file.
	// +optional
	// +kubebuilder:validation:MaxLength=122880
	Inline *string `json:"inline,omitempty"`
}

// Unpack says what to do with a single file.
//
// +kubebuilder:validation:Enum=None;Archive;Decompress;DiskImage
type Unpack string

const (
	// UnpackNone writes the file as it is.
	UnpackNone Unpack = "None"
	// UnpackArchive extracts a tar, zip or 7z archive, compressed or not.
	UnpackArchive Unpack = "Archive"
	// UnpackDecompress writes what a gzip, zstd, xz, bzip2, lz4 or lzma file holds.
	UnpackDecompress Unpack = "Decompress"
	// UnpackDiskImage writes a disk image, compressed or not, as a raw disk.
	UnpackDiskImage Unpack = "DiskImage"
)
