package crd

import (
	"fmt"
	"strings"
)

// A specCase is a spec in YAML. A wrong one has the field that its refusal must name.
type specCase struct{ name, spec, field string }

var sum = strings.Repeat("ab", 32)

func items(yaml ...string) string { return "items: [" + strings.Join(yaml, ", ") + "]" }

func repeat(n int, format string) []string {
	out := make([]string, n)
	for i := range out {
		out[i] = fmt.Sprintf(format, i)
	}
	return out
}

// with adds to a spec whose items are right.
func with(yaml string) string { return items(`{path: a, inline: ""}`) + "\n" + yaml }

func hook(fields string) string { return with("hooks: [{name: h, image: i, " + fields + "}]") }

func inline(path, text string) string { return fmt.Sprintf("{path: %s, inline: %q}", path, text) }

func globs(n, length int) string {
	return "[" + strings.Join(repeat(n, "g%0"+fmt.Sprint(length-1)+"d"), ", ") + "]"
}

const everyField = `
items:
- path: data
  unpack: Archive
  http: {url: "https://example.com/data.tar.zst", secretRef: {name: login}}
- s3: {url: "s3://bucket/prefix/", endpoint: "http://minio:9000", region: eu-west-1, include: ["*.csv"], exclude: [tmp/]}
- gcs: {url: "gs://bucket/prefix/", endpoint: "https://storage.example.com/storage/v1/"}
- azureBlob: {url: "https://account.blob.core.windows.net/container/prefix/"}
- oci: {ref: "example.com/models/small:v3", platform: linux/arm/v7, plainHTTP: true}
- huggingFace: {repo: org/model, type: Model, revision: refs/pr/1, include: ["*.safetensors"], exclude: [], endpoint: "https://hub.example.com"}
- git: {url: "https://example.com/site.git", ref: v1.2}
- {path: config.json, inline: "{}"}
caBundle: {configMapRef: {name: ca}}
pod:
  serviceAccountName: reader
  securityContext: {runAsUser: 999}
  resources: {limits: {memory: 1Gi, cpu: 1}}
  env: [{name: HTTPS_PROXY, value: "http://proxy:3128"}]
  tolerations: [{operator: Exists}]
  nodeSelector: {kubernetes.io/os: linux}
  priorityClassName: low
  imagePullSecrets: [{name: pull}]
  labels: {azure.workload.identity/use: "true"}
  annotations: {note: any text}
retry: {limit: 10, attemptTimeout: 6h}
cleanup: {stopGracePeriod: 1m30.5s}
hooks:
- name: migrate
  events: [PostPopulate, PreAbort]
  weight: -8
  image: example.com/tools:1
  command: [migrate]
  args: [/data]
  env: [{name: A, value: b}]
  resources: {requests: {cpu: 10m}}
  mountPath: /data
  timeout: 10m
  backoffLimit: 0
  deletePolicy: [HookSucceeded, HookFailed]
  failurePolicy: Ignore
`

var cases = []specCase{
	{"every field", everyField, ""},
	{"an empty inline file", items(`{path: empty, inline: ""}`), ""},
	{"64 items", items(repeat(64, `{path: f%d, inline: x}`)...), ""},
	{"64 prefixes with all their globs", items(repeat(64, `{s3: {url: "s3://b/%d/", include: `+globs(64, 8)+`, exclude: `+globs(64, 8)+`}}`)...), ""},
	{"exactly 120 KiB", items(inline("a", strings.Repeat("x", 120<<10-1))), ""},
	{"names with dots", items(`{path: "./..a/b../c d", inline: x}`), ""},
	{"a digest in upper case", items(`{http: {url: "HTTP://h/f", sha256: ` + strings.ToUpper(sum) + `}}`), ""},
	{"a secret URL", items(`{http: {secretRef: {name: s}}}`), ""},
	{"an IPv6 host and a query", items(`{http: {url: "http://[::1]:8080/a%20b?sig=x"}}`), ""},
	{"one object", items(`{unpack: DiskImage, s3: {url: "s3://b/a b+%?#", versionId: v1, sha256: ` + sum + `}}`), ""},
	{"a whole bucket", items(`{unpack: None, gcs: {url: "gs://b/"}}`), ""},
	{"an Azure prefix with a SAS", items(`{azureBlob: {url: "https://a.blob.core.windows.net/c/?sig=x", include: [a]}}`), ""},
	{"an Azure blob whose SAS ends in a slash", items(`{unpack: Archive, azureBlob: {url: "https://a/c/b?sig=x/"}}`), ""},
	{"references", items(`{oci: {ref: alpine}}`, `{unpack: DiskImage, oci: {ref: "127.0.0.1:5000/a/b:v1@sha256:`+strings.ToUpper(sum)+`"}}`), ""},
	{"a repository without an owner", items(`{huggingFace: {repo: gpt2}}`), ""},
	{"both digests", items(`{http: {url: "http://h/", sha256: `+sum+`, sha512: `+sum+sum+`}}`, `{s3: {url: "s3://b/k", sha512: `+sum+sum+`}}`), ""},
	{"a file with checksums", items(`{unpack: Archive, http: {url: "http://h/f?a=/", checksums: "http://h/SUMS"}}`), ""},
	{"a folder with checksums", items(`{http: {url: "http://h/d/?sig=x", checksums: "http://h/SUMS", include: [a], exclude: [b]}}`), ""},
	{"a secret folder", items(`{http: {secretRef: {name: s}, checksums: "http://h/SUMS", include: [a]}}`), ""},
	{"a member", items(`{member: a.vmdk, http: {url: "http://h/f"}}`, `{member: a.vmdk, unpack: DiskImage, http: {url: "http://h/f"}}`), ""},
	{"git without submodules and LFS", items(`{git: {url: "https://h/r", submodules: false, lfs: false}}`), ""},
	{"an owner", with("owner: {user: 999}"), ""},
	{"an owner beside fsGroup", with("owner: {user: 1, group: 2147483647}\npod: {securityContext: {fsGroup: 5}}"), ""},
	{"an upload", items(`{upload: {}}`), ""},
	{"a PostAbort hook", hook("events: [PostAbort]"), ""},

	{"no items", "retry: {limit: 1}", "spec.items"},
	{"an empty list of items", items(), "spec.items"},
	{"65 items", items(repeat(65, `{path: f%d, inline: x}`)...), "spec.items"},
	{"no source", items(`{path: a}`), "spec.items[0]"},
	{"two sources", items(`{path: a, inline: x}`, `{path: b, inline: "", http: {url: "http://h/"}}`), "spec.items[1]"},
	{"one byte too many", items(inline("a", strings.Repeat("x", 120<<10))), "spec.items"},
	{"too much text together", items(inline("a", strings.Repeat("x", 61<<10)), inline("b", strings.Repeat("x", 61<<10))), "spec.items"},
	{"too many bytes in few characters", items(inline("a", strings.Repeat("é", 61<<10))), "spec.items"},
	{"too much text in globs", items(repeat(8, `{gcs: {url: "gs://b/%d/", exclude: `+globs(64, 256)+`}}`)...), "spec.items"},

	{"an absolute path", items(`{path: /etc/a, inline: x}`), "spec.items[0].path"},
	{"a path that climbs", items(`{path: ../a, inline: x}`), "spec.items[0].path"},
	{"a path that climbs later", items(`{path: a/../../b, inline: x}`), "spec.items[0].path"},
	{"a path that is ..", items(`{path: .., git: {url: "https://h/r"}}`), "spec.items[0].path"},
	{"a path with a NUL", items(`{path: "a\0b", inline: x}`), "spec.items[0].path"},
	{"inline without a path", items(`{inline: x}`), "spec.items[0].path"},
	{"inline into a folder", items(`{path: a/, inline: x}`), "spec.items[0].path"},
	{"inline into .", items(`{path: ., inline: x}`), "spec.items[0].path"},

	{"an unknown unpack", items(`{unpack: archive, http: {url: "http://h/f"}}`), "spec.items[0].unpack"},
	{"unpacking inline text", items(`{path: a, unpack: Archive, inline: x}`), "spec.items[0].unpack"},
	{"unpacking an S3 prefix", items(`{unpack: Archive, s3: {url: "s3://b/p/"}}`), "spec.items[0].unpack"},
	{"unpacking a GCS prefix", items(`{unpack: Decompress, gcs: {url: "gs://b/p/"}}`), "spec.items[0].unpack"},
	{"unpacking an Azure prefix", items(`{unpack: DiskImage, azureBlob: {url: "https://a/c/p/?sig=x"}}`), "spec.items[0].unpack"},
	{"unpacking a git repository", items(`{unpack: Archive, git: {url: "https://h/r"}}`), "spec.items[0].unpack"},
	{"unpacking a model", items(`{unpack: Archive, huggingFace: {repo: a/b}}`), "spec.items[0].unpack"},

	{"http without a URL", items(`{http: {}}`), "spec.items[0].http.url"},
	{"ftp", items(`{http: {url: "ftp://h/f"}}`), "spec.items[0].http.url"},
	{"a file URL", items(`{http: {url: "file:///etc/passwd"}}`), "spec.items[0].http.url"},
	{"no host", items(`{http: {url: "http:///f"}}`), "spec.items[0].http.url"},
	{"a bad port", items(`{http: {url: "http://h:x/f"}}`), "spec.items[0].http.url"},
	{"a newline in a URL", items(`{http: {url: "http://h/f\n"}}`), "spec.items[0].http.url"},
	{"a short digest", items(`{http: {url: "http://h/f", sha256: abc}}`), "spec.items[0].http.sha256"},
	{"a digest with its algorithm", items(`{http: {url: "http://h/f", sha256: "sha256:` + sum + `"}}`), "spec.items[0].http.sha256"},
	{"a short sha512", items(`{http: {url: "http://h/f", sha512: ` + sum + `}}`), "spec.items[0].http.sha512"},
	{"a sha512 of a prefix", items(`{gcs: {url: "gs://b/", sha512: ` + sum + sum + `}}`), "spec.items[0].gcs.sha512"},
	{"checksums that are no URL", items(`{http: {url: "http://h/f", checksums: SHA256SUMS}}`), "spec.items[0].http.checksums"},
	{"a digest of a folder", items(`{http: {url: "http://h/", checksums: "http://h/S", sha256: ` + sum + `}}`), "spec.items[0].http.sha256"},
	{"include without checksums", items(`{http: {url: "http://h/", include: [a]}}`), "spec.items[0].http.include"},
	{"exclude on a file", items(`{http: {url: "http://h/f", checksums: "http://h/S", exclude: [a]}}`), "spec.items[0].http.exclude"},
	{"unpacking a folder", items(`{unpack: Archive, http: {url: "http://h/", checksums: "http://h/S"}}`), "spec.items[0].unpack"},
	{"a member of a tree", items(`{member: a, unpack: Archive, http: {url: "http://h/f"}}`), "spec.items[0].member"},
	{"too much text in a folder's globs", items(repeat(8, `{http: {url: "http://h/%d/", checksums: "http://h/S", exclude: `+globs(64, 256)+`}}`)...), "spec.items"},
	{"a Secret without a name", items(`{http: {url: "http://h/f", secretRef: {}}}`), "spec.items[0].http.secretRef.name"},
	{"a Secret in another namespace", items(`{git: {url: "http://h/f", secretRef: {name: a/b}}}`), "spec.items[0].git.secretRef.name"},

	{"s3 without a URL", items(`{s3: {region: r}}`), "spec.items[0].s3.url"},
	{"s3 over https", items(`{s3: {url: "https://b.s3.amazonaws.com/k"}}`), "spec.items[0].s3.url"},
	{"a bucket without a slash", items(`{s3: {url: "s3://bucket"}}`), "spec.items[0].s3.url"},
	{"an endpoint without a scheme", items(`{s3: {url: "s3://b/k", endpoint: "minio:9000"}}`), "spec.items[0].s3.endpoint"},
	{"an endpoint with a password", items(`{gcs: {url: "gs://b/k", endpoint: "https://u:p@h"}}`), "spec.items[0].gcs.endpoint"},
	{"a region that is a host", items(`{s3: {url: "s3://b/k", region: "example.com/"}}`), "spec.items[0].s3.region"},
	{"a digest of an S3 prefix", items(`{s3: {url: "s3://b/p/", sha256: ` + sum + `}}`), "spec.items[0].s3.sha256"},
	{"a version of a prefix", items(`{s3: {url: "s3://b/p/", versionId: v}}`), "spec.items[0].s3.versionId"},
	{"include on an S3 object", items(`{s3: {url: "s3://b/k", include: [a]}}`), "spec.items[0].s3.include"},
	{"exclude on an S3 object", items(`{s3: {url: "s3://b/k", exclude: [a]}}`), "spec.items[0].s3.exclude"},
	{"an empty glob", items(`{s3: {url: "s3://b/", include: [""]}}`), "spec.items[0].s3.include[0]"},
	{"gcs with s3's scheme", items(`{gcs: {url: "s3://b/k"}}`), "spec.items[0].gcs.url"},
	{"a digest of a GCS prefix", items(`{gcs: {url: "gs://b/", sha256: ` + sum + `}}`), "spec.items[0].gcs.sha256"},
	{"include on a GCS object", items(`{gcs: {url: "gs://b/k", include: [a]}}`), "spec.items[0].gcs.include"},
	{"exclude on a GCS object", items(`{gcs: {url: "gs://b/k", exclude: [a]}}`), "spec.items[0].gcs.exclude"},
	{"Azure without a container", items(`{azureBlob: {url: "https://a.blob.core.windows.net/"}}`), "spec.items[0].azureBlob.url"},
	{"a digest of an Azure prefix", items(`{azureBlob: {url: "https://a/c/", sha256: ` + sum + `}}`), "spec.items[0].azureBlob.sha256"},
	{"include on a blob", items(`{azureBlob: {url: "https://a/c/b", include: [a]}}`), "spec.items[0].azureBlob.include"},
	{"exclude on a blob", items(`{azureBlob: {url: "https://a/c/b", exclude: [a]}}`), "spec.items[0].azureBlob.exclude"},

	{"a reference with a scheme", items(`{oci: {ref: "https://example.com/a:1"}}`), "spec.items[0].oci.ref"},
	{"a repository in upper case", items(`{oci: {ref: "example.com/Model"}}`), "spec.items[0].oci.ref"},
	{"a reference with a short digest", items(`{oci: {ref: "example.com/a@sha256:abc"}}`), "spec.items[0].oci.ref"},
	{"half a platform", items(`{oci: {ref: a, platform: arm64}}`), "spec.items[0].oci.platform"},
	{"a model's URL", items(`{huggingFace: {repo: "https://huggingface.co/a/b"}}`), "spec.items[0].huggingFace.repo"},
	{"an unknown kind of repository", items(`{huggingFace: {repo: a/b, type: model}}`), "spec.items[0].huggingFace.type"},
	{"a revision that climbs", items(`{huggingFace: {repo: a/b, revision: ../x}}`), "spec.items[0].huggingFace.revision"},
	{"git over ssh", items(`{git: {url: "git@example.com:a/b.git"}}`), "spec.items[0].git.url"},
	{"a refspec", items(`{git: {url: "https://h/r", ref: "a:b"}}`), "spec.items[0].git.ref"},

	{"root as the owner", with("owner: {user: 0}"), "spec.owner.user"},
	{"root as the owner's group", with("owner: {user: 999, group: 0}"), "spec.owner.group"},
	{"an owner without a user", with("owner: {group: 999}"), "spec.owner.user"},
	{"an owner beside runAsUser", with("owner: {user: 999}\npod: {securityContext: {runAsUser: 999}}"), "spec.owner"},
	{"an owner beside runAsGroup", with("owner: {user: 999}\npod: {securityContext: {runAsGroup: 999}}"), "spec.owner"},

	{"a CA bundle without a ConfigMap", with("caBundle: {}"), "spec.caBundle.configMapRef"},
	{"a bad account name", with("pod: {serviceAccountName: Reader}"), "spec.pod.serviceAccountName"},
	{"a bad label", with(`pod: {labels: {"a b": c}}`), "spec.pod.labels"},
	{"a bad annotation", with(`pod: {annotations: {a/b/c: d}}`), "spec.pod.annotations"},
	{"a bad node selector", with(`pod: {nodeSelector: {"": c}}`), "spec.pod.nodeSelector"},
	{"a negative limit", with("retry: {limit: -1}"), "spec.retry.limit"},
	{"a timeout of zero", with("retry: {attemptTimeout: 0s}"), "spec.retry.attemptTimeout"},
	{"a negative grace period", with("cleanup: {stopGracePeriod: -5s}"), "spec.cleanup.stopGracePeriod"},

	{"a hook without events", hook("events: []"), "spec.hooks[0].events"},
	{"an unknown event", hook("events: [post-install]"), "spec.hooks[0].events[0]"},
	{"a repeated event", hook("events: [PreAbort, PreAbort]"), "spec.hooks[0].events[1]"},
	{"a mount after the volume is gone", hook("events: [PreAbort, PostAbort], mountPath: /data"), "spec.hooks[0].mountPath"},
	{"a relative mount", hook("events: [PreAbort], mountPath: data"), "spec.hooks[0].mountPath"},
	{"a mount over the root", hook("events: [PreAbort], mountPath: /"), "spec.hooks[0].mountPath"},
	{"a hook's timeout of zero", hook("events: [PreAbort], timeout: 0m"), "spec.hooks[0].timeout"},
	{"a negative backoff", hook("events: [PreAbort], backoffLimit: -1"), "spec.hooks[0].backoffLimit"},
	{"an unknown delete policy", hook("events: [PreAbort], deletePolicy: [Never]"), "spec.hooks[0].deletePolicy[0]"},
	{"an unknown failure policy", hook("events: [PreAbort], failurePolicy: Retry"), "spec.hooks[0].failurePolicy"},
	{"a hook without an image", with("hooks: [{name: h, events: [PreAbort]}]"), "spec.hooks[0].image"},
	{"a hook's name that is no label", with("hooks: [{name: My_Hook, image: i, events: [PreAbort]}]"), "spec.hooks[0].name"},
	{"two hooks of one name", with("hooks: [{name: h, image: i, events: [PreAbort]}, {name: h, image: j, events: [PostAbort]}]"), "spec.hooks[1]"},
}

// undecodable specs do not fit the Go types. The API server must never store one.
var undecodable = []specCase{
	{"days", with("retry: {attemptTimeout: 1d}"), "spec.retry.attemptTimeout"},
	{"no unit", with(`cleanup: {stopGracePeriod: "30"}`), "spec.cleanup.stopGracePeriod"},
	{"a number", with("cleanup: {stopGracePeriod: 30}"), "spec.cleanup.stopGracePeriod"},
	{"an empty duration", with(`retry: {attemptTimeout: ""}`), "spec.retry.attemptTimeout"},
	{"a duration that overflows", with("retry: {attemptTimeout: 9999999999h}"), "spec.retry.attemptTimeout"},
	{"words", hook("events: [PreAbort], timeout: ten minutes"), "spec.hooks[0].timeout"},
	{"a weight that overflows", hook("events: [PreAbort], weight: 3000000000"), "spec.hooks[0].weight"},
	{"a limit that overflows", with("retry: {limit: 3000000000}"), "spec.retry.limit"},
	{"a quantity in words", with("pod: {resources: {limits: {memory: lots}}}"), "spec.pod.resources.limits.memory"},
}
