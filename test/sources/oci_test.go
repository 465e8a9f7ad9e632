package sources

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/volprime/volprime/test/tools"
)

// registry is the host and port of a docker-registry.
var registry = shared(func(ctx context.Context, dir string) (string, func(), error) {
	config := filepath.Join(dir, "config.yml")
	return launch(ctx, dir, "docker-registry", func(port string) []string {
		_ = os.WriteFile(config, fmt.Appendf(nil, "version: 0.1\nlog: {level: error}\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: '127.0.0.1:%s'}\n", dir, port), 0o600)
		return []string{"serve", config}
	})
})

// orasPush pushes files as an artifact. args are its flags and its files, as oras takes them.
func orasPush(t *testing.T, ref string, files tree, args ...string) {
	t.Helper()
	cmd := exec.Command(tools.Must(t, "oras"), append([]string{"push", "--plain-http", registry(t) + "/" + ref}, args...)...)
	cmd.Dir, cmd.Env = t.TempDir(), []string{"HOME=" + t.TempDir()}
	files.write(t, cmd.Dir)
	output(t, cmd)
}

// repository pushes to the registry what oras does not make.
type repository struct {
	t    *testing.T
	name string
}

func describe(mediaType, content string) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromString(content), Size: int64(len(content))}
}

func (r repository) blob(mediaType, content string) ocispec.Descriptor {
	cmd := exec.Command(tools.Must(r.t, "oras"), "blob", "push", "--plain-http", registry(r.t)+"/"+r.name, tempFile(r.t, content))
	cmd.Env = []string{"HOME=" + r.t.TempDir()}
	output(r.t, cmd)
	return describe(mediaType, content)
}

func push[T ocispec.Manifest | ocispec.Index](r repository, tag, mediaType string, manifest T) ocispec.Descriptor {
	text, err := json.Marshal(manifest)
	check(r.t, err)
	check(r.t, send(r.t.Context(), http.MethodPut, "http://"+registry(r.t)+"/v2/"+r.name+"/manifests/"+tag, http.Header{"Content-Type": {mediaType}}, string(text)))
	return describe(mediaType, string(text))
}

func (r repository) manifest(tag, mediaType string, config ocispec.Descriptor, layers ...ocispec.Descriptor) ocispec.Descriptor {
	return push(r, tag, mediaType, ocispec.Manifest{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: mediaType, Config: config, Layers: layers})
}

func (r repository) layer(files tree) ocispec.Descriptor {
	return r.blob(ocispec.MediaTypeImageLayerGzip, gzipOf(r.t, tarOf(r.t, files)))
}

func (r repository) image(tag string, layers ...ocispec.Descriptor) ocispec.Descriptor {
	config, err := json.Marshal(ocispec.Image{RootFS: ocispec.RootFS{Type: "layers", DiffIDs: make([]digest.Digest, len(layers))}})
	check(r.t, err)
	return r.manifest(tag, ocispec.MediaTypeImageManifest, r.blob(ocispec.MediaTypeImageConfig, string(config)), layers...)
}

func ociJob(host, ref, fields string) job {
	return job{item: fmt.Sprintf(`oci: {ref: %q, %s}`, strings.TrimPrefix(strings.TrimPrefix(host, "http://"), "https://")+"/"+ref, fields)}
}

func TestOCIArtifact(t *testing.T) {
	t.Parallel()
	files := tree{"model.bin": large(), "kept.tar": tarOf(t, tree{"x": "1"}), "empty": "", "docs/a": "a", "docs/sub/.wh.b": "no whiteout"}
	orasPush(t, "artifact:v1", files, "model.bin", "kept.tar", "empty", "docs")
	fill(t, ociJob(registry(t), "artifact:v1", "")).wrote(files).foreseen()
	fill(t, ociJob(registry(t), "artifact:v2", "")).mayRetry("artifact:v2", "no such repository, tag or digest")

	orasPush(t, "artifact:latest", files, "kept.tar")
	fill(t, ociJob(registry(t), "artifact", "plainHTTP: true").with("unpack: Archive")).wrote(tree{"x": "1"})

	orasPush(t, "artifact:borrowed", tree{"a": "plain", "config": "{}"}, "--config", "config:"+ocispec.MediaTypeImageConfig, "a")
	fill(t, ociJob(registry(t), "artifact:borrowed", "")).wrote(tree{"a": "plain"})

	orasPush(t, "artifact:nothing", nil, "--artifact-type", "application/x.nothing")
	fill(t, ociJob(registry(t), "artifact:nothing", "")).failedForGood("it is empty")
}

func TestOCILayersWithoutTitles(t *testing.T) {
	t.Parallel()
	r := repository{t, "untitled"}
	weights := r.blob("application/vnd.cncf.model.weight.v1.raw", "weights")
	weights.Annotations = map[string]string{"org.cncf.model.filepath": "onnx/model.onnx"}
	r.manifest("v1", ocispec.MediaTypeImageManifest, r.blob("application/x.config", "{}"),
		r.blob("application/vnd.cncf.flux.content.v1.tar+gzip", gzipOf(t, tarOf(t, tree{"app.yaml": "app"}))), weights, r.blob("application/octet-stream", "opaque"))
	fill(t, ociJob(registry(t), "untitled:v1", "")).wrote(tree{"app.yaml": "app", "onnx/model.onnx": "weights", "sha256-" + sha256Of("opaque"): "opaque"})

	weights.Annotations = map[string]string{ocispec.AnnotationTitle: "../outside"}
	r.manifest("climbing", ocispec.MediaTypeImageManifest, r.blob("application/x.config", "{}"), weights)
	fill(t, ociJob(registry(t), "untitled:climbing", "")).failedForGood("../outside")
}

func TestOCIImage(t *testing.T) {
	t.Parallel()
	r := repository{t, "image"}
	lower := r.layer(tree{"kept": "1", "replaced": "old", "gone": "x", "gone-dir/a": "x", "opaque/old": "x", "link": symlink + "/bin/sh"})
	upper := r.blob(ocispec.MediaTypeImageLayer, tarOf(t, tree{"replaced": "new", ".wh.gone": "", ".wh.gone-dir": "", "opaque/+new": "2", "opaque/.wh..wh..opq": ""}))
	want := tree{"kept": "1", "replaced": "new", "opaque/+new": "2", "link": symlink + "/bin/sh"}
	image := r.image("v1", lower, upper)
	if got := fill(t, ociJob(registry(t), "image:v1", "")).wrote(want).revision(); len(got) < 32 || !strings.HasPrefix(image.Digest.String(), got) {
		t.Errorf("revision %q, want the start of %s", got, image.Digest)
	}

	upper.Annotations = map[string]string{ocispec.AnnotationTitle: "layer.tar"}
	r.image("titled", lower, upper)
	fill(t, ociJob(registry(t), "image:titled", "")).wrote(want).foreseen()

	lower.MediaType = "application/vnd.docker.image.rootfs.diff.tar.gzip"
	upper = r.blob(lower.MediaType, gzipOf(t, tarOf(t, tree{".wh.gone": "", ".wh.gone-dir": "", ".wh.opaque": "", ".wh.link": "", ".wh.replaced": ""})))
	r.manifest("v1", "application/vnd.docker.distribution.manifest.v2+json", r.blob("application/vnd.docker.container.image.v1+json", "{}"), lower, upper)
	fill(t, ociJob(registry(t), "image:v1", "")).wrote(tree{"kept": "1"})
	fill(t, ociJob(registry(t), "image:v1@sha256:"+strings.ToUpper(image.Digest.Encoded()), "")).wrote(want)
}

func TestOCIIndex(t *testing.T) {
	t.Parallel()
	r := repository{t, "index"}
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex}
	for i, name := range []string{"unknown/unknown/", "windows/" + runtime.GOARCH + "/", "linux/arm/v6", "linux/arm/v7", "linux/" + runtime.GOARCH + "/"} {
		image := r.image(fmt.Sprint("part", i), r.layer(tree{"platform": name}))
		parts := strings.Split(name, "/")
		image.Platform = &ocispec.Platform{OS: parts[0], Architecture: parts[1], Variant: parts[2]}
		index.Manifests = append(index.Manifests, image)
	}
	push(r, "v1", index.MediaType, index)
	fill(t, ociJob(registry(t), "index:v1", "")).wrote(tree{"platform": "linux/" + runtime.GOARCH + "/"})
	fill(t, ociJob(registry(t), "index:v1", "platform: linux/arm/v7")).wrote(tree{"platform": "linux/arm/v7"})
	fill(t, ociJob(registry(t), "index:v1", "platform: linux/mips")).failedForGood("linux/mips", "linux/arm/v6, linux/arm/v7")
}

func TestOCIOntoABlockTarget(t *testing.T) {
	t.Parallel()
	disk := large()[:1<<20]
	r := repository{t, "disk"}
	r.image("container", r.layer(tree{"etc/os-release": "base"}), r.layer(tree{"disk/system.img": disk}))
	orasPush(t, "disk:artifact", tree{"system.img.gz": gzipOf(t, disk)}, "system.img.gz")
	for _, ref := range []string{"disk:container", "disk:artifact"} {
		j := ociJob(registry(t), ref, "")
		j.device = tempFile(t, strings.Repeat("old data", len(disk)/8))
		fill(t, j).succeeded()
		if got, err := os.ReadFile(j.device); err != nil || string(got) != disk {
			t.Errorf("%s: the device does not hold the disk (%v)", ref, err)
		}
	}
}

func TestOCIRegistriesDiffer(t *testing.T) {
	t.Parallel()
	files := tree{"model.bin": large()}
	orasPush(t, "differ:v1", files, "model.bin")
	upstream := "http://" + registry(t)

	t.Run("one ignores ranges", func(t *testing.T) {
		fill(t, ociJob(front(t, upstream, func(_ http.ResponseWriter, r *http.Request) bool { r.Header.Del("Range"); return false }), "differ:v1", "")).wrote(files)
	})
	t.Run("one serves other bytes", func(t *testing.T) {
		orasPush(t, "differ:small", tree{"a": "right"}, "a")
		fill(t, ociJob(front(t, upstream, func(w http.ResponseWriter, r *http.Request) bool {
			blob := strings.Contains(r.URL.Path, "/blobs/")
			if blob {
				fmt.Fprint(w, "wrong")
			}
			return blob
		}), "differ:small", "")).failedForGood("sha256")
	})
	t.Run("one gives out tokens, and redirects to a store", func(t *testing.T) {
		var tokens, redirects atomic.Int32
		realm := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != basic("robot", "robot-password") || r.FormValue("scope") != "repository:differ:pull" {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			tokens.Add(1)
			fmt.Fprint(w, `{"token": "pull-token"}`)
		})
		blobs := front(t, upstream, func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Header.Get("Authorization") != "" {
				t.Error("the token reached the store")
			}
			return false
		})
		host := front(t, upstream, func(w http.ResponseWriter, r *http.Request) bool {
			switch {
			case r.Header.Get("Authorization") != "Bearer pull-token":
				w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm=%q,service="registry",scope="repository:differ:pull"`, realm))
				w.WriteHeader(http.StatusUnauthorized)
			case strings.Contains(r.URL.Path, "/blobs/"):
				redirects.Add(1)
				http.Redirect(w, r, blobs+r.URL.Path, http.StatusTemporaryRedirect)
			default:
				return false
			}
			return true
		})
		fill(t, ociJob(host, "differ:v1", "")).mayRetry("401", "secretRef")
		j := ociJob(host, "differ:v1", withSecret)
		j.secret = pullSecret(host, "robot", "robot-password")
		fill(t, j).wrote(files)
		wantCount(t, "tokens", &tokens, 1)
		wantCount(t, "redirects", &redirects, 1)
	})
}

func pullSecret(server, user, password string) secret {
	return secret{".dockerconfigjson": fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, server, strings.TrimPrefix(basic(user, password), "Basic "))}
}

func TestOCIPullSecretOverTLS(t *testing.T) {
	t.Parallel()
	orasPush(t, "guarded:v1", tree{"a": "1"}, "a")
	host := serveTLS(t, proxy(t, "http://"+registry(t), func(w http.ResponseWriter, r *http.Request) bool {
		refuse := r.Header.Get("Authorization") != basic("user", "the-password")
		if refuse {
			w.Header().Set("WWW-Authenticate", `Basic realm="registry"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
		return refuse
	}))
	with := func(login secret) job {
		j := ociJob(host, "guarded:v1", withSecret)
		j.secret, j.spec = login, withCA
		return j
	}
	fill(t, with(pullSecret(host, "user", "the-password"))).wrote(tree{"a": "1"})
	fill(t, with(pullSecret(host, "user", "wrong-password"))).mayRetry("401", `the Secret "login"`).hides("wrong-password")
	fill(t, with(pullSecret("other.example.com", "user", "the-password"))).mayRetry("401", "has no entry for 127.0.0.1")
	fill(t, with(secret{"config.json": "{ }  "})).mayRetry("needs the key .dockerconfigjson")
	fill(t, ociJob(host, "guarded:v1", "")).mayRetry("caBundle")
}
