package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/csidriver"
	"github.com/volprime/volprime/test/peers"
)

// applyDiskRecipe serves a compressed qcow2 image, and returns the raw disk that it stands for.
func (s scene) applyDiskRecipe() (disk []byte) {
	s.T.Helper()
	disk = slices.Concat(randomBytes(1<<20), make([]byte, 4<<20), bytes.Repeat([]byte("text"), 1<<19))
	dir := s.T.TempDir()
	raw, qcow2 := filepath.Join(dir, "raw"), filepath.Join(dir, "qcow2")
	s.Check(os.WriteFile(raw, disk, 0o600))
	qemuImg, err := peers.QemuImg(s.T.Context())
	s.Check(err)
	convert := exec.CommandContext(s.T.Context(), qemuImg[0], append(qemuImg[1:], "convert", "-c", "-f", "raw", "-O", "qcow2", raw, qcow2)...)
	if output, err := convert.CombinedOutput(); err != nil {
		s.T.Fatalf("%s: %v\n%s", convert, err, output)
	}
	image, err := os.ReadFile(qcow2)
	s.Check(err)
	s.Apply(s.T, s.Namespace, s.recipe("vm-disks/disk.yaml", "https://images.example.com/server.qcow2", s.serve("server.qcow2", image),
		"storageClassName: disks", "storageClassName: "+s.StorageClass(s.T, cluster.Class{WaitForFirstConsumer: true, Topology: csidriver.NodeLocal})))
	return disk
}

func TestRecipeQcow2BecomesARawDisk(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	disk := s.applyDiskRecipe()
	s.expectOutput(sha256Of(disk)+"  -\n", fmt.Sprintf("head -c %d /root-disk | sha256sum", len(disk)), s.awaitPopulated("root-disk"))
}

func TestRecipeWorksOnStockContainerd(t *testing.T) {
	s := newScene(t)
	t.Cleanup(func() { check(t, s.SetDeviceOwnership(context.Background(), true)) })
	check(t, s.SetDeviceOwnership(t.Context(), false))
	disk := s.applyDiskRecipe()
	volume, _ := s.Driver.Volume(s.awaitPopulated("root-disk").Spec.VolumeName)
	file, err := os.Open(volume.Path)
	check(t, err)
	defer file.Close()
	got, err := io.ReadAll(io.LimitReader(file, int64(len(disk))))
	if err != nil || !bytes.Equal(got, disk) {
		t.Errorf("the volume does not hold the disk: %v", err)
	}
}
