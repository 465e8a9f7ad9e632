package fill

import (
	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/azureblob"
	"github.com/volprime/volprime/internal/fill/source/gcs"
	"github.com/volprime/volprime/internal/fill/source/git"
	"github.com/volprime/volprime/internal/fill/source/huggingface"
	"github.com/volprime/volprime/internal/fill/source/inline"
	"github.com/volprime/volprime/internal/fill/source/oci"
	"github.com/volprime/volprime/internal/fill/source/s3"
	"github.com/volprime/volprime/internal/fill/source/web"
)

// newSource returns the source of a valid item of spec. It makes no request.
func newSource(env *source.Env, spec *v1alpha1.VolumeSourceSpec, item *v1alpha1.Item) (source.Source, error) {
	// Only a service account of the user's choosing lends its cloud identity.
	identity := spec.Pod != nil && spec.Pod.ServiceAccountName != ""
	switch {
	case item.Inline != nil:
		return inline.Text(*item.Inline), nil
	case item.HTTP != nil:
		return web.New(env, item)
	case item.S3 != nil:
		return s3.New(env, item.S3, identity)
	case item.GCS != nil:
		return gcs.New(env, item.GCS, identity)
	case item.AzureBlob != nil:
		return azureblob.New(env, item.AzureBlob, identity)
	case item.OCI != nil:
		return oci.New(env, item.OCI, identity)
	case item.HuggingFace != nil:
		return huggingface.New(env, item.HuggingFace)
	case item.Git != nil:
		return git.New(env, item.Git)
	}
	return nil, failure.Permanentf("this worker does not know the item's kind of source")
}
