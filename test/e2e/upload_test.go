package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/populator"
	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/csidriver"
	"github.com/volprime/volprime/test/peers"
)

const mib = 1 << 20

// describeTree prints what an upload keeps of the current folder, in the same way with GNU's tools and with busybox.
const describeTree = `find . -mindepth 1 -path ./lost+found -prune -o -print | LC_ALL=C sort | while read -r f; do
	stat -c '%n %a %Y' "$f"; if [ -L "$f" ]; then readlink "$f"; elif [ -f "$f" ]; then stat -c %h "$f"; md5sum <"$f"; fi; done`

func (s scene) evict(pod string) {
	s.T.Helper()
	s.Check(s.Client.CoreV1().Pods(s.Namespace).EvictV1(s.T.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod}}))
}

// sendsAtMost runs an upload to its end.
func (l *laptop) sendsAtMost(bytes int64, args ...string) {
	l.T.Helper()
	before := l.sent.Load()
	if l.upload(args...).ends(0, "is Bound"); l.sent.Load()-before > bytes {
		l.T.Errorf("sent %d bytes, want at most %d", l.sent.Load()-before, bytes)
	}
}

func TestUploadOfAFolderGoesOnAfterCtrlC(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	l := s.newLaptop("edit")
	l.sh(`mkdir -p data/{a,b,empty,.git} other; cd data; for i in $(seq 24); do head -c 1M /dev/urandom >a/$i; echo $i >b/$i; done; echo no >.git/HEAD
		ln b/1 hard; ln -s b/2 soft; truncate -s 64M holes; chmod 755 b/3; chmod 444 b/4; touch -h -d 2001-02-03 b/5 soft b`)
	class := s.StorageClass(t, cluster.Class{Ext4: true, WaitForFirstConsumer: true, Topology: csidriver.NodeLocal})
	command := []string{"corpus", "data/", "--class", class, "--exclude", ".git/"}
	l.midway(16*mib, func(u *uploading) {
		l.upload("corpus", "other").ends(1, "another upload")
		s.Check(u.Process.Signal(os.Interrupt))
		u.ends(1, "the same command sends the rest")
	}, command...)
	claim := s.AwaitReason(s.Current(s.Named("corpus")), populator.ReasonWaitingForUpload, "kubectl volprime upload")
	if claim.Spec.VolumeName != "" {
		t.Fatal("half an upload was handed over")
	}
	l.sendsAtMost(11*mib, command...)
	s.awaitFilled(claim)
	l.upload(command...).ends(0, "already")
	l.upload("corpus", "other").ends(1, "other data")
	s.expectOutput(l.sh("cd data; rm -r .git; "+describeTree), "cd /corpus; "+describeTree, claim)
}

func TestUploadOfAnISOOutlastsADroppedConnection(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	l := s.newLaptop("edit")
	genisoimage, err := peers.Genisoimage(t.Context())
	check(t, err)
	l.sh(`mkdir cd; head -c 12M /dev/urandom >cd/payload; head -c 32M /dev/zero >cd/zeros; "$@" -quiet -o install.iso cd`, genisoimage...)
	// The claim comes from Git, before its source.
	claim := s.createClaim("installer", s.StorageClass(t, cluster.Class{}), "from-a-laptop")
	l.midway(6*mib, func(*uploading) { l.drop() }, "installer", "install.iso").ends(0, "volumesource.volprime.io/from-a-laptop created", "is Bound")
	if l.sent.Load() > 24*mib {
		t.Errorf("sent %d bytes", l.sent.Load())
	}
	s.awaitFilled(claim)
	s.expectOutput(l.sh("sha256sum <install.iso"), "sha256sum </installer/install.iso", claim)
}

// The command is the one of the recipe for VM disks.
func TestUploadOfAnOVAOutlastsItsPluginAndItsWorker(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	l := s.newLaptop("edit")
	qemuImg, err := peers.QemuImg(t.Context())
	check(t, err)
	l.sh(`head -c 24M /dev/urandom >raw; truncate -s 95M raw; head -c 1M /dev/urandom >>raw
		"$@" convert -f raw -O vmdk -o subformat=streamOptimized raw server-disk1.vmdk; echo '<Envelope/>' >server.ovf
		sha256sum --tag server.ovf server-disk1.vmdk | sed 's/ (/(/; s/ =/=/' >server.mf; tar -cf server.ova server.ovf server.mf server-disk1.vmdk`, qemuImg...)
	page, err := os.ReadFile(filepath.Join("..", "..", "docs", "recipes", "vm-disks.md"))
	check(t, err)
	_, line, _ := strings.Cut(string(page), "\nkubectl volprime upload ")
	line, _, _ = strings.Cut(line, "\n")
	command := strings.Fields(strings.Replace(line, "--class disks", "--class "+s.StorageClass(t, cluster.Class{}), 1))
	l.midway(18*mib, func(u *uploading) {
		s.Check(u.Process.Kill())
		u.ends(-1, "asks for 96Mi")
		s.evict(s.worker("root-disk"))
	}, command...)
	claim := s.AwaitReason(s.Current(s.Named("root-disk")), populator.ReasonWaitingForUpload)
	l.sendsAtMost(14*mib, command...)
	s.awaitFilled(claim)
	s.expectOutput(l.sh("md5sum <raw"), "md5sum </root-disk", claim)
}

func TestUploadsThatEndWithoutAVolume(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	l, class := s.newLaptop("edit"), s.StorageClass(t, cluster.Class{Retain: true})
	l.sh(`head -c 32M /dev/urandom >file`)
	s.newLaptop("view").upload("data", l.dir+"/file").ends(1, "create pods/portforward, get pods/portforward")
	if made := s.kubectl("get", "pvc,volumesources", "--output=name"); made != "" {
		t.Errorf("a user without the rights made %s", made)
	}

	command := []string{"data", "file", "--class", class}
	l.midway(2*mib, func(*uploading) { l.sh(`echo more >>file`) }, command...).ends(1, `"file" changed while`)
	claim := s.Current(s.Named("data"))
	l.midway(2*mib, func(u *uploading) {
		s.DeleteClaim(claim)
		u.ends(1, "deleted")
	}, command...)
	s.awaitGone(claim)
}

func TestUploadAgainAfterAFileThatWasRefused(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	// Without the right to get pods/portforward there are no WebSockets, as behind some proxies.
	s.Apply(t, "", fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: [
  {apiGroups: ["", volprime.io], resources: [persistentvolumeclaims, volumesources], verbs: ["*"]},
  {apiGroups: [""], resources: [pods], verbs: [list]}, {apiGroups: [""], resources: [pods/portforward], verbs: [create]}]}`, s.Namespace))
	l := s.newLaptop(s.Namespace)
	l.sh(`echo -n text >f; tar -czf good.tgz f; head -c 60 good.tgz >bad.tgz`)
	flags := []string{"--unpack", "archive", "--class", s.StorageClass(t, cluster.Class{})}
	l.upload(append(flags, "site", "bad.tgz")...).ends(1, "truncated")
	l.upload(append(flags, "site", "bad.tgz", "--size", "16Mi")...).ends(1, "did not take the upload", "truncated")
	claim := s.AwaitReason(s.Current(s.Named("site")), populator.ReasonFailed, "truncated")
	l.upload("site", "good.tgz", "--unpack", "None").ends(1, "another --unpack")
	l.upload("site", "good.tgz", "--volume-mode", "Block").ends(1, "another --volume-mode")
	l.upload("site", "good.tgz").ends(0, "is Bound")
	s.expectOutput("text", "cat /site/f", claim)
}

func TestUploadShowsTheWorkersWarnings(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	l := s.newLaptop("edit")
	qemuImg, err := peers.QemuImg(t.Context())
	check(t, err)
	digest := l.sh(`"$@" create -q -f qcow2 server.qcow2 1G; sha256sum server.qcow2`, qemuImg...)[:64]
	class := s.StorageClass(t, cluster.Class{Ext4: true})
	l.upload("disk", "server.qcow2", "--unpack", "DiskImage", "--size", "32Mi", "--sha256", digest, "--class", class).
		ends(0, "is Bound", `Warning: the disk "disk.img" has a virtual size of 1.0 GiB`)
}
