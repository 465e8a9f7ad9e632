package plugin

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/volprime/volprime/test/peers"
	"github.com/volprime/volprime/test/tools"
)

func TestUploadPlansFromTheLocalData(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	script := `mkdir -p data/sub; head -c 3M /dev/urandom >data/sub/f; truncate -s 1T data/holes; head -c 40M /dev/zero >zeros; echo -n text >text
		"$@" create -q -f qcow2 a.qcow2 3G; "$@" create -q -f vmdk b.vmdk 2G; gzip -k zeros a.qcow2; tar -czf zeros.tgz zeros; tar -cf two.ova a.qcow2 b.vmdk; mkfifo pipe`
	cmd := exec.CommandContext(t.Context(), "bash", append([]string{"-ec", script, "bash"}, must(peers.QemuImg(t.Context()))(t)...)...)
	cmd.Dir = dir
	must(tools.Run(cmd))(t)
	upload := func(line string) result {
		return offline(t).run(strings.Fields("upload x --dry-run=client -o yaml " + dir + "/" + line)...)
	}
	for line, patterns := range map[string][]string{
		"data":                           {"upload: {}", "takes 3.0 MiB", `storage: 1\dMi`},
		"data --exclude=sub/":            {"takes 0 B"},
		"data --size=1Gi":                {"storage: 1Gi", "!takes"},
		"a.qcow2":                        {"written as it is", `storage: \dMi`},
		"a.qcow2 --volume-mode=Block":    {"storage: 3Gi"},
		"a.qcow2.gz --volume-mode=Block": {"storage: 3Gi"},
		"a.qcow2 --unpack=DiskImage":     {"path: disk.img", "takes 3.0 GiB", `storage: 3\d\d\dMi`},
		"two.ova --volume-mode=Block --member=b.vmdk":         {"member: b.vmdk", "storage: 2Gi"},
		"zeros --volume-mode=Block":                           {"storage: 40Mi"},
		"zeros.gz --unpack=Decompress":                        {"takes 40.0 MiB"},
		"zeros.tgz --unpack=Archive":                          {"takes 40.0 MiB"},
		"text --sha256=sha256:" + strings.ToUpper(textDigest): {"takes 4 B"},
	} {
		upload(line).expect(0, patterns...)
	}
	for line, pattern := range map[string]string{
		"absent":                       "no such file",
		"pipe":                         "not a folder, a regular file or a block device",
		"data --volume-mode=Block":     "is a folder",
		"data --unpack=Archive":        "is a folder",
		"data --sha256=" + textDigest:  "is a folder",
		"data --include=none":          "leave no file",
		"data --path=../up":            "path",
		"text --include=a":             "choose from a folder",
		"text --unpack=Archive":        "tar, zip or 7z",
		"zeros --sha256=" + textDigest: "checksum mismatch",
		"two.ova --volume-mode=Block":  "a.qcow2.*b.vmdk",
		"text more":                    "one file or folder",
	} {
		upload(line).expect(1, pattern)
	}
}

// textDigest is the SHA-256 of the word "text".
const textDigest = "982d9e3eb996f559e633f4d194def3761d909f5a3b647d1a851fead67c32c9d1"

func TestThePluginLinksNoCloudsLibrary(t *testing.T) {
	t.Parallel()
	for _, system := range []string{"darwin", "windows"} {
		cmd := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../cmd/kubectl-volprime")
		cmd.Env = append(cmd.Environ(), "GOOS="+system)
		linked := must(tools.Run(cmd))(t)
		for _, library := range []string{"github.com/aws/", "github.com/Azure/azure-sdk", "cloud.google.com/", "oras.land/", "github.com/go-git/"} {
			if strings.Contains(linked, library) {
				t.Errorf("on %s it links %s", system, library)
			}
		}
	}
}
