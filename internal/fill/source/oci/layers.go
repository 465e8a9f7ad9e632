package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
)

const (
	dockerConfig = "application/vnd.docker.container.image.v1+json"
	// orasFolder marks a layer that holds a folder, as a tar file.
	orasFolder = "io.deis.oras.content.unpack"
)

var (
	// tarType matches a tar file in a compression that we read. Docker puts a dot where OCI has a plus.
	tarType = regexp.MustCompile(`\.tar([.+](gzip|gz|zstd|zst|xz|bzip2|bz2|lz4))?$`)
	// modelType matches the layers of ModelPack (once under cnai), KitOps and Docker's models.
	modelType = regexp.MustCompile(`^application/vnd\.(cncf\.model|cnai\.model|kitops\.modelkit|docker\.ai)\.`)
	// modelFileType matches those of them that hold a file as it is. Any other may be packed in a way that we don't know.
	modelFileType = regexp.MustCompile(`\.(raw|gguf|safetensors)$|\+(json|yaml)$|^application/vnd\.docker\.ai\.model\.file$`)
	// fileType matches the layers that are known to be of use as they are, even without a name.
	fileType = regexp.MustCompile(`^text/|[/+](json|yaml|xml|wasm)$|^application/(octet-stream|pdf|zip|gzip|x-tar|tar|tar\+gzip)$|` +
		`^application/vnd\.(ollama\.image|cncf\.helm\.chart\.provenance)\.`)
)

// dockerModelFiles names the unnamed layers of Docker's models. Where its model runner has a name, it is that.
var dockerModelFiles = map[string]struct{ stem, ending string }{
	"application/vnd.docker.ai.gguf.v3":             {"model", ".gguf"},
	"application/vnd.docker.ai.safetensors":         {"model", ".safetensors"},
	"application/vnd.docker.ai.dduf":                {"model", ".dduf"},
	"application/vnd.docker.ai.mmproj":              {"model", ".mmproj"},
	"application/vnd.docker.ai.gguf.v3.mmproj":      {"model", ".mmproj"},
	"application/vnd.docker.ai.gguf.v3.lora":        {"adapter", ".gguf"},
	"application/vnd.docker.ai.chat.template.jinja": {"template", ".jinja"},
	"application/vnd.docker.ai.license":             {"LICENSE", ""},
}

func title(layer ocispec.Descriptor) string { return layer.Annotations[ocispec.AnnotationTitle] }

func isModel(layer ocispec.Descriptor) bool {
	return modelType.MatchString(layer.MediaType) || modelType.MatchString(layer.ArtifactType)
}

// givenName is the name that a layer's annotations give it, if any. A model's title may lack the file's folder.
func givenName(layer ocispec.Descriptor) string {
	path := cmp.Or(layer.Annotations["org.cncf.model.filepath"], layer.Annotations["org.cnai.model.filepath"])
	if isModel(layer) {
		return cmp.Or(path, title(layer))
	}
	return cmp.Or(title(layer), path)
}

// names returns each layer's name, or "" for one that has none. Several of one type in a Docker model are shards.
func names(layers []ocispec.Descriptor) []string {
	all, unnamed := make([]string, len(layers)), map[struct{ stem, ending string }][]int{}
	for n, layer := range layers {
		all[n] = givenName(layer)
		if file, known := dockerModelFiles[layer.MediaType]; known && all[n] == "" {
			unnamed[file] = append(unnamed[file], n)
		}
	}
	for file, shards := range unnamed {
		for shard, n := range shards {
			if all[n] = file.stem + file.ending; len(shards) > 1 {
				all[n] = fmt.Sprintf("%s-%05d-of-%05d%s", file.stem, shard+1, len(shards), file.ending)
			}
		}
	}
	return all
}

// isArchive reports whether a layer of an artifact is to be unpacked. oras gives any file a tar layer's media type, so
// outside a model only the lack of a title says that a layer is a tar file.
func isArchive(layer ocispec.Descriptor) bool {
	return layer.Annotations[orasFolder] == "true" || tarType.MatchString(layer.MediaType) && (title(layer) == "" || isModel(layer))
}

// isUnknownModelLayer reports whether a model's layer that is no archive has a type that does not show it to be a file.
func isUnknownModelLayer(layer ocispec.Descriptor) bool {
	_, known := dockerModelFiles[layer.MediaType]
	return !known && modelType.MatchString(layer.MediaType) && !modelFileType.MatchString(layer.MediaType)
}

// mode keeps a model's script executable. It is zero, the default, for any other layer.
func mode(layer ocispec.Descriptor) fs.FileMode {
	var metadata struct{ Mode fs.FileMode }
	text := cmp.Or(layer.Annotations["org.cncf.model.file.metadata+json"], layer.Annotations["org.cnai.model.file.metadata+json"])
	if json.Unmarshal([]byte(text), &metadata) == nil && metadata.Mode&0o100 != 0 {
		return 0o755
	}
	return 0
}

// list says what each layer becomes on the volume.
func (i *image) list(ctx context.Context, manifest *document) (*source.Listing, error) {
	layers := slices.DeleteFunc(manifest.Layers, func(l ocispec.Descriptor) bool {
		return l.MediaType == ocispec.MediaTypeEmptyJSON && givenName(l) == ""
	})
	if len(layers) == 0 {
		return nil, failure.Permanentf("it is empty: its manifest has no layers")
	}
	filesystem, err := i.isFilesystem(ctx, manifest.Config, layers)
	if err != nil {
		return nil, err
	}
	listing, listed := &source.Listing{}, map[[2]string]bool{}
	for n, name := range names(layers) {
		layer := layers[n]
		digits, isSHA256 := strings.CutPrefix(layer.Digest.String(), "sha256:")
		digest, err := source.SHA256(digits)
		if !isSHA256 || digest == nil || err != nil || layer.Size < 0 {
			return nil, failure.Permanentf("the layer %q needs a sha256 digest and a size", layer.Digest)
		}
		file := source.File{Path: cmp.Or(name, "sha256-"+digits), Size: layer.Size, Digest: digest, Open: i.opener(layer)}
		switch {
		case strings.HasSuffix(layer.MediaType, "+encrypted"):
			return nil, failure.Permanentf("the layer %s is encrypted, which is not supported", layer.Digest)
		case filesystem && !tarType.MatchString(layer.MediaType):
			return nil, failure.Permanentf("the image's layer %s has the unknown type %.200q", layer.Digest, layer.MediaType)
		case filesystem:
			file.Kind = source.Layer
		case isArchive(layer):
			file.Kind = source.Archive
		case isUnknownModelLayer(layer):
			return nil, failure.Permanentf("the model's layer %s has the unknown type %.200q", layer.Digest, layer.MediaType)
		case name == "" && !fileType.MatchString(layer.MediaType):
			unknown := failure.Permanentf("the layer %s has the unknown type %.200q, and no name: to get it as a file, push it with the annotation %s",
				layer.Digest, layer.MediaType, ocispec.AnnotationTitle)
			if len(layers) > 1 {
				return nil, unknown
			}
			listing.Opaque = unknown
		case listed[[2]string{file.Path, digits}]:
			continue
		default:
			file.Mode, listed[[2]string{file.Path, digits}] = mode(layer), true
		}
		listing.Files = append(listing.Files, file)
	}
	return listing, nil
}

// isFilesystem tells an image from an artifact. Some artifacts borrow an image's config type, and some images give
// their layers titles or have layers of other types: then the config itself decides.
func (i *image) isFilesystem(ctx context.Context, config ocispec.Descriptor, layers []ocispec.Descriptor) (bool, error) {
	isTar := func(l ocispec.Descriptor) bool { return tarType.MatchString(l.MediaType) }
	isPlain := func(l ocispec.Descriptor) bool { return isTar(l) && title(l) == "" }
	all := func(holds func(ocispec.Descriptor) bool) bool {
		return !slices.ContainsFunc(layers, func(l ocispec.Descriptor) bool { return !holds(l) })
	}
	switch {
	case config.MediaType != ocispec.MediaTypeImageConfig && config.MediaType != dockerConfig, slices.ContainsFunc(layers, isModel):
		return false, nil
	case all(isPlain):
		return true, nil
	case !all(isTar) && !slices.ContainsFunc(layers, isPlain):
		return false, nil
	case config.Size > maxManifestBytes:
		return false, failure.Permanentf("its config has %d bytes, and the limit is %d", config.Size, maxManifestBytes)
	}
	var raw []byte
	err := i.step(ctx, func() (err error) {
		raw, err = content.FetchAll(ctx, i.repo.Blobs(), config)
		return err
	})
	var parsed struct{ RootFS ocispec.RootFS }
	return err == nil && json.Unmarshal(raw, &parsed) == nil && len(parsed.RootFS.DiffIDs) == len(layers), err
}
