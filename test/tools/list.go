package tools

import (
	"cmp"
	"fmt"
	"os"
)

// kubernetes is one environment, because kubernetes-server depends on the other two packages.
var kubernetes = fmt.Sprintf("kubernetes-server=%[1]s kubernetes-node=%[1]s kubernetes-client=%[1]s", cmp.Or(os.Getenv("VOLPRIME_KUBERNETES"), "1.34.3"))

// oldestKubernetes is the oldest release that docs/install.md promises.
const oldestKubernetes = "kubernetes-server=1.30.3"

// pinned lists every tool, one to a line. The last argument is the path inside the installation.
var pinned = map[string]tool{
	"7zz":                     conda("7zip=26.01", "bin/7zz"),
	"actionlint":              conda("actionlint=1.7.12", "bin/actionlint"),
	"apicheck":                goTool("apicheck", "github.com/volprime/volprime/release-tools/go/apicheck"),
	"aria2c":                  conda("aria2=1.37.0", "bin/aria2c"),
	"azurite-blob":            npm("azurite", "node_modules/azurite/dist/src/blob/main.js"),
	"bsdtar":                  conda("libarchive=3.8.9", "bin/bsdtar"),
	"busybox":                 debian("busybox-static", "bin/busybox"),
	"ca-certificates":         conda("ca-certificates=2026.10.18", "ssl/cacert.pem"),
	"cni-plugins":             conda("cni-plugins=1.3.0", "lib/cni"),
	"containerd":              debian("containerd", "usr/bin/containerd"),
	"controller-gen":          goTool("controller-gen", "sigs.k8s.io/controller-tools/cmd/controller-gen"),
	"csi-provisioner":         goTool("cluster", "github.com/kubernetes-csi/external-provisioner/v6/cmd/csi-provisioner"),
	"csi-resizer":             goTool("cluster", "github.com/kubernetes-csi/external-resizer/v2/cmd/csi-resizer"),
	"csi-snapshotter":         goTool("cluster", "github.com/kubernetes-csi/external-snapshotter/v8/cmd/csi-snapshotter"),
	"ctr":                     debian("containerd", "usr/bin/ctr"),
	"cyclonedx-gomod":         goTool("sbom", "github.com/CycloneDX/cyclonedx-gomod/cmd/cyclonedx-gomod"),
	"docker-registry":         debian("docker-registry", "usr/bin/docker-registry"),
	"etcd":                    goTool("cluster", "go.etcd.io/etcd/server/v3"),
	"fake-gcs-server":         goTool("fake-gcs-server", "github.com/fsouza/fake-gcs-server"),
	"genisoimage":             debian("genisoimage ^libmagic1(t64)?$", "usr/bin/genisoimage"),
	"golangci-lint":           conda("golangci-lint=2.12.2", "bin/golangci-lint"),
	"health":                  goTool("health", "github.com/volprime/volprime/release-tools/go/health"),
	"helm":                    conda("kubernetes-helm=4.2.0", "bin/helm"),
	"image":                   goTool("image", "github.com/volprime/volprime/release-tools/go/image"),
	"kube-apiserver":          conda(kubernetes, "bin/kube-apiserver"),
	"kube-controller-manager": conda(kubernetes, "bin/kube-controller-manager"),
	"kube-scheduler":          conda(kubernetes, "bin/kube-scheduler"),
	"kubectl":                 conda(kubernetes, "bin/kubectl"),
	"kubelet":                 conda(kubernetes, "bin/kubelet"),
	"local-path-provisioner":  goTool("local-path", "github.com/rancher/local-path-provisioner"),
	"lbzip2":                  conda("lbzip2=2.5", "bin/lbzip2"),
	"lz4":                     conda("lz4-c=1.10.0", "bin/lz4"),
	"mkfs.xfs":                debian("xfsprogs libinih1 ^liburcu8(t64)?$", "usr/sbin/mkfs.xfs"),
	"nginx":                   debian("nginx", "usr/sbin/nginx"),
	"node":                    conda(nodejs, "bin/node"),
	"oldest-kubernetes":       conda(oldestKubernetes, "bin"),
	"oras":                    conda("oras=1.2.3", "bin/oras"),
	"pigz":                    conda("pigz=2.8", "bin/pigz"),
	"postgresql":              conda("postgresql=18.6", "."),
	"prometheus":              conda("prometheus=2.34.0", "bin/prometheus"),
	"promtool":                debian("^prom(etheus|tool)$", "usr/bin/promtool"), // Its package is prometheus in Debian 12, and promtool later.
	"qemu-img":                debian("qemu-utils libaio1 libfuse3-3 libglib2.0-0 libnuma1 liburing2", "usr/bin/qemu-img"),
	"runc":                    conda("runc=1.4.1", "bin/runc"),
	"s5cmd":                   conda("s5cmd=2.3.0", "bin/s5cmd"),
	"shellcheck":              conda("shellcheck=0.11.0", "bin/shellcheck"),
	"snapshot-controller":     goTool("cluster", "github.com/kubernetes-csi/external-snapshotter/v8/cmd/snapshot-controller"),
	"snapshot-crds":           goFolder("cluster", "github.com/kubernetes-csi/external-snapshotter/client/v8", "config/crd"),
	"tmux":                    conda("tmux=3.6a", "bin/tmux"),
	"unzip":                   debian("unzip", "usr/bin/unzip"),
	"weed":                    conda("seaweedfs=4.18", "bin/weed"),
	"xz":                      conda("xz=5.8.3", "bin/xz"),
	"zip":                     conda("zip=3.0", "bin/zip"),
	"zstd":                    conda("zstd=1.5.7", "bin/zstd"),
}
