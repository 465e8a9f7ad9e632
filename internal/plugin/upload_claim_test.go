package plugin

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/transfer"
	"github.com/volprime/volprime/internal/transfer/sender"
)

func TestASourceThatGivesNoDiskImgIsNamed(t *testing.T) {
	for name, c := range map[string]struct {
		unpack, storedPath string
		mode               corev1.PersistentVolumeMode
		refused, noted     bool
	}{
		"the flag promises disk.img": {unpack: "DiskImage", refused: true},
		"without the flag":           {noted: true},
		"the source has a path":      {unpack: "DiskImage", storedPath: "vm/root.img"},
		"a Block claim has no files": {unpack: "DiskImage", mode: corev1.PersistentVolumeBlock},
	} {
		t.Run(name, func(t *testing.T) {
			var notes strings.Builder
			u := &uploader{
				creator: &creator{session: &session{config: genericclioptions.NewConfigFlags(false)}},
				local:   "server.vmdk", data: &sender.Data{Offer: transfer.Offer{Kind: transfer.File}},
			}
			u.ErrOut, u.unpack = &notes, c.unpack
			claim := &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{
				VolumeMode: ptr.To(c.mode), DataSourceRef: &corev1.TypedObjectReference{Name: "disk"},
			}}
			_, err := u.uploadItem(claim, &v1alpha1.Item{Unpack: v1alpha1.UnpackDiskImage, Path: c.storedPath, Upload: &v1alpha1.UploadSource{}})
			if strings.Contains(fmt.Sprint(err), "disk.img") != c.refused || (err != nil) != c.refused || strings.Contains(notes.String(), "disk.img") != c.noted {
				t.Errorf("got %v, and the notes %q", err, &notes)
			}
		})
	}
}
