package plugin

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/test/cluster"
)

// offline has no cluster at all.
func offline(t *testing.T) person {
	return person{t: t, kubeconfig: "/nonexistent", home: t.TempDir()}
}

func TestCreateMakesWhatEachURLMeansAndTheCRDTakesIt(t *testing.T) {
	t.Parallel()
	s, digest := newScene(t), strings.Repeat("aB", 32)
	var manifests []string
	for flags, item := range map[string]string{
		"https://e.com/a.tgz?x=1 --unpack=archive --path=d --secret=s --sha256=sha256:" + digest: `{path: d, unpack: Archive, http: {url: "https://e.com/a.tgz?x=1", secretRef: {name: s}, sha256: ` + digest + `}}`,
		"s3://bucket --include=*.{a,b} --region=r --endpoint=http://m:9000":                      `s3: {url: "s3://bucket/", include: ["*.{a,b}"], region: r, endpoint: "http://m:9000"}`,
		"S3://bucket/100%#?":                           `s3: {url: "s3://bucket/100%#?"}`,
		"gs://bucket/p/ --exclude=tmp/":                `gcs: {url: "gs://bucket/p/", exclude: [tmp/]}`,
		"oci://r.example:5000/a/b:v1 --plain-http":     `oci: {ref: "r.example:5000/a/b:v1", plainHTTP: true}`,
		"hf://org/model --secret=s":                    `huggingFace: {repo: org/model, secretRef: {name: s}}`,
		"hf://gpt2@v1/onnx":                            `huggingFace: {repo: gpt2, revision: v1, include: [onnx, onnx/]}`,
		"hf://datasets/org/set@refs/pr/3/train/a[1].x": `huggingFace: {repo: org/set, type: Dataset, revision: refs/pr/3, include: ["train/a[[]1].x", "train/a[[]1].x/"]}`,
		"https://huggingface.co/org/model":             `huggingFace: {repo: org/model}`,
		"https://huggingface.co/o/m/resolve/main/f":    `http: {url: "https://huggingface.co/o/m/resolve/main/f"}`,
		"https://e.com/site.git#v1.2":                  `git: {url: "https://e.com/site.git", ref: v1.2}`,
		"git+https://e.com/site":                       `git: {url: "https://e.com/site"}`,
		"https://a.blob.core.windows.net/container":    `azureBlob: {url: "https://a.blob.core.windows.net/container/"}`,
	} {
		out := offline(t).run(strings.Fields("create x --size=1Gi --dry-run=client -o yaml --from "+flags)...).expect(0, "!namespace", "!status", "!null").out
		var got v1alpha1.VolumeSource
		var want v1alpha1.Item
		check(t, yaml.UnmarshalStrict([]byte(out), &got))
		check(t, yaml.UnmarshalStrict([]byte(item), &want))
		if diff := cmp.Diff([]v1alpha1.Item{want}, got.Spec.Items); diff != "" {
			t.Errorf("%s (-want +got):\n%s", flags, diff)
		}
		manifests = append(manifests, out)
	}
	must(s.Kubectl(t.Context(), strings.Join(manifests, "---\n"), "create", "--dry-run=server", "-n", s.Namespace, "-f", "-"))(t)
}

func TestCreateShapesTheClaim(t *testing.T) {
	t.Parallel()
	out := offline(t).run(strings.Fields("create x --from=https://e.com/d.img --size=16Mi --storage-class=fast --access-mode=rwx --volume-mode=block " +
		"--fill-immediately -n team --dry-run=client -o yaml")...).expect(0).out
	_, manifest, _ := strings.Cut(out, "---\n")
	got, want := &corev1.PersistentVolumeClaim{}, cluster.Claim("x", "fast")
	check(t, yaml.UnmarshalStrict([]byte(manifest), got))
	want.APIVersion, want.Kind, want.Namespace = "v1", "PersistentVolumeClaim", "team"
	want.Annotations = map[string]string{"volprime.io/fill-immediately": "true"}
	want.Spec.AccessModes, want.Spec.VolumeMode = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}, ptr.To(corev1.PersistentVolumeBlock)
	want.Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: ptr.To("volprime.io"), Kind: "VolumeSource", Name: "x"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestCreateTakesOneFileOfARepositoryForABlockVolume(t *testing.T) {
	t.Parallel()
	offline(t).run(strings.Fields("create x --from=hf://o/n/disk.qcow2 --size=1Gi --volume-mode=Block --dry-run=client -o yaml")...).expect(0, "volumeMode: Block")
}

func TestBadCommandLinesNameTheCause(t *testing.T) {
	t.Parallel()
	const create = "create x --size=1Gi --dry-run=client --from="
	for line, cause := range map[string]string{
		"create x":                                 "needs --from",
		create + "ftp://e.com/a":                   "must be a URL that begins",
		create + "https://me:hunter2@e.com/a":      "pass --secret",
		create + "https://e.com/%zz?hunter2":       "not a URL",
		create + "https://e.com/a --size=10GB":     "--size must be",
		create + "https://e.com/a --size=500m":     "--size must be",
		create + "https://e.com/a --path=../up":    "path",
		create + "https://e.com/a --unpack=tar":    "--unpack must be one of",
		create + "oci://r/a --sha256=0":            "--sha256 does not apply",
		create + "s3://b/p/ --volume-mode=Block":   "takes one file",
		create + "https://e.com/a --prefix=a.test": "takes no --prefix",
		create + "https://e.com/a --size=auto":     "a dry run needs --size",
		create + "cvsrc/shop --cache":              "--cache shapes a new source",
		create + "cvsrc/":                          "a source's name",
		"refresh":                                  "one source",
		"inspect pod/x":                            "not a source",
		"inspect x --timeout=-1s":                  "must not be negative",
		"list -o table":                            "-o must be",
		"list --prefix=a/b":                        "--prefix must be",
		"describe":                                 "one claim",
		"describe pod/x":                           "not a claim",
		"lsit":                                     "unknown command",
	} {
		offline(t).run(strings.Fields(line)...).expect(1, "^error: .*"+cause, "!hunter2")
	}
}

func TestCreateMakesBothObjectsOrNeither(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	create := func(name, url string, flags ...string) result {
		return s.user.run(append([]string{"create", name, "--from", url, "--size=16Mi", "--class=absent"}, flags...)...)
	}
	s.CreateClaim(cluster.Claim("taken", s.class))
	create("taken", "https://e.com/a").expect(1, "creating the claim: .*already exists")
	create("seed", "https://e.com/a").expect(1, "creating the source: .*already exists")
	create("tried", "https://e.com/a", "--dry-run=server").expect(0, `created \(server dry run\)`)
	s.ApplySource("again", `{items: [{http: {url: "https://e.com/a"}}]}`)
	create("again", "https://e.com/a").expect(0, "again unchanged", "persistentvolumeclaim/again created")
	const want = "volumesource.volprime.io/again\nvolumesource.volprime.io/seed\npersistentvolumeclaim/again\npersistentvolumeclaim/taken\n"
	if got := s.MustKubectl(t, "get", "-n", s.Namespace, "volumesources,pvc", "-o", "name"); got != want {
		t.Errorf("the namespace holds:\n%swant:\n%s", got, want)
	}
}
