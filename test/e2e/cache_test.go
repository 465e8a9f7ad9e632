package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/volprime/volprime/populator"
	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/csidriver"
)

func TestEachWayOfCopyingGivesTheDataForOneDownload(t *testing.T) {
	t.Parallel()
	const localPath = "volprime-local-path"
	for name, test := range map[string]struct {
		class cluster.Class
		// method is the class's annotation, and way is how the claims' volumes must be made.
		method, way      string
		block, delegated bool
	}{
		"Clone Filesystem":    {class: cluster.Class{Ext4: true}, way: "Clone"},
		"Clone Block":         {class: cluster.Class{WaitForFirstConsumer: true}, block: true, way: "Clone"},
		"Snapshot Filesystem": {class: cluster.Class{WaitForFirstConsumer: true}, method: "Snapshot", way: "Snapshot"},
		"Snapshot Block":      {method: "Snapshot", block: true, way: "Snapshot"},
		"Copy Filesystem":     {class: cluster.Class{Ext4: true}, method: "Copy", way: "Copy"},
		"Copy Block":          {method: "Copy", block: true, way: "Copy"},
		"bound empty":         {class: cluster.Class{Clones: csidriver.ClonesIgnored}, way: "Copy"},
		"local-path":          {delegated: true, way: "Copy"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, class := newLocalPathScene(t), localPath
			if !test.delegated {
				class = s.StorageClass(t, test.class)
			}
			if test.method != "" {
				s.kubectl("annotate", "storageclass", class, "volprime.io/cache-method="+test.method)
			}
			if test.method == "Snapshot" {
				s.VolumeSnapshotClass(t, cluster.SnapshotClass{})
			}
			var sent atomic.Int64
			content := randomBytes(3 << 20)
			url := s.serveHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serveCounted(w, r, content, &sent) }))
			s.applySource("seed", "items: [{http: {url: %q}}]\ncache: {}\nowner: {user: 1000}", url+"/seed.bin")

			// The first claim spoils its own copy, and the second, a larger one, comes after that.
			for _, size := range []string{"32Mi", "48Mi"} {
				name := "data-" + strings.ToLower(size)
				file := "/" + name + "/seed.bin"
				claim := s.createClaim(name, class, "seed", func(claim *corev1.PersistentVolumeClaim) {
					claim.Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse(size)
					if test.block {
						asBlock(claim)
						file = "/" + name
					}
				})
				s.expectOutput(sha256Of(content)+"  -\n", fmt.Sprintf("head -c %d %[2]s | sha256sum; echo spoilt | dd of=%[2]s conv=notrunc,fsync status=none", len(content), file), claim)
				s.awaitFilled(claim)
				claim = s.AwaitReason(claim, populator.ReasonPopulated, "by "+test.way+",")
				if volume, held := s.Driver.Volume(claim.Spec.VolumeName); held == test.delegated || held && wayOf(volume) != test.way {
					t.Errorf("the driver has %+v (%t), want one made by %s", volume, held, test.way)
				}
			}
			s.expectSent(&sent, len(content))
			s.kubectl("delete", "vsrc/seed", "--timeout=3m")
			s.Until("only the claims' volumes", func() bool {
				return len(s.Driver.Volumes(class))+len(s.localFolders()) == 2 && len(s.Driver.Snapshots(class)) == 0
			})
		})
	}
}

// wayOf says how the driver saw a volume being made.
func wayOf(volume csidriver.Volume) string {
	switch {
	case volume.ClonedFrom != "":
		return "Clone"
	case volume.RestoredFrom != "":
		return "Snapshot"
	}
	return "Copy"
}
