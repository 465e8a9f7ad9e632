package sizes

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/capacity"
	"github.com/volprime/volprime/internal/report"
	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/peers"
	"github.com/volprime/volprime/test/tools"
)

var all = flag.Bool("all", false, "run the cases that take minutes too")

const mib = 1 << 20

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ones is content that leaves no holes.
type ones struct{}

func (ones) ReadAt(p []byte, _ int64) (int, error) {
	for n := copy(p, "\x01"); n < len(p); n *= 2 {
		copy(p[n:], p[:n])
	}
	return len(p), nil
}

func served(t *testing.T, how v1alpha1.Unpack, handler http.HandlerFunc) v1alpha1.Item {
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return v1alpha1.Item{Unpack: how, HTTP: &v1alpha1.HTTPSource{URL: s.URL + "/disk.img"}}
}

// data serves a source.
type data func(t *testing.T) v1alpha1.Item

func oneFile(size int64) data {
	return func(t *testing.T) v1alpha1.Item {
		return served(t, "", func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "", time.Unix(1e9, 0), io.NewSectionReader(ones{}, 0, size))
		})
	}
}

// files is a tar archive with no length and no index. Each file is named by the pattern, with its number.
func files(count int, size int64, pattern string) data {
	return func(t *testing.T) v1alpha1.Item {
		return served(t, v1alpha1.UnpackArchive, func(w http.ResponseWriter, _ *http.Request) {
			archive := tar.NewWriter(w)
			content := bytes.Repeat([]byte{1}, int(size))
			for i := range count {
				if archive.WriteHeader(&tar.Header{Name: fmt.Sprintf(pattern, i), Size: size, Mode: 0o644}) != nil {
					return
				}
				_, _ = archive.Write(content)
			}
			_ = archive.Close()
		})
	}
}

// emptyDisk is a qcow2 image of a few kilobytes.
func emptyDisk(size int64) data {
	return func(t *testing.T) v1alpha1.Item {
		qemuImg, err := peers.QemuImg(t.Context())
		must(t, err)
		image := filepath.Join(t.TempDir(), "image")
		must(t, exec.Command(qemuImg[0], append(qemuImg[1:], "create", "-f", "qcow2", image, fmt.Sprint(size))...).Run())
		return served(t, v1alpha1.UnpackDiskImage, func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, image) })
	}
}

// rig is a folder with a manifest and the program, both of which a pod's user can reach.
type rig struct {
	t   *testing.T
	dir string
}

var build = sync.OnceValues(func() (string, error) { return tools.Binary(context.Background(), "./cmd/volprime") })

func newRig(t *testing.T, item v1alpha1.Item) rig {
	if os.Geteuid() != 0 || exec.Command("unshare", "--mount", "true").Run() != nil {
		cluster.LeaveOut(t, "it needs root, with the right to mount")
	}
	program, err := build()
	must(t, err)
	source := v1alpha1.VolumeSource{Spec: v1alpha1.VolumeSourceSpec{Items: []v1alpha1.Item{item}}}
	source.APIVersion, source.Kind = v1alpha1.SchemeGroupVersion.String(), v1alpha1.Kind
	manifest, err := json.Marshal(source)
	must(t, err)
	r := rig{t, t.TempDir()}
	must(t, errors.Join(os.Chmod(r.dir, 0o777), os.WriteFile(filepath.Join(r.dir, "source"), manifest, 0o644), os.Symlink(program, filepath.Join(r.dir, "volprime"))))
	return r
}

// run runs a script in a mount namespace of its own, and returns the exit status and the termination message.
func (r rig) run(script string, args ...string) (int, report.Result) {
	r.t.Helper()
	cmd := exec.CommandContext(r.t.Context(), "unshare", append([]string{"--mount", "bash", "-euc", "rm -f result; " + script, "bash"}, args...)...)
	cmd.Dir = r.dir
	output, _ := cmd.CombinedOutput()
	message, err := os.ReadFile(filepath.Join(r.dir, "result"))
	if err != nil {
		r.t.Fatalf("%v:\n%s", cmd.ProcessState, output)
	}
	if status := cmd.ProcessState.ExitCode(); status != 0 {
		r.t.Logf("%s", output)
	}
	return cmd.ProcessState.ExitCode(), report.ParseResult(string(message))
}

// fill fills a new volume as a pod's user, who then takes the room for all of a disk, as a VM may.
func (r rig) fill(mkfs []string, size int64) (int, report.Result) {
	r.t.Helper()
	return r.run(fmt.Sprintf(`
		mkdir -p volume; rm -f device; truncate -s %d device; "$@" -q device; mount -o loop device volume; chown 65532 volume
		user() { setpriv --reuid 65532 --regid 65532 --clear-groups "$@"; }
		user /proc/self/fd/3 fill --source source --target volume --termination-log result 3<volprime
		if grep -q DiskImage source; then
			user fallocate --length "$(stat -c %%s volume/disk.img)" volume/disk.img
		fi`, size), mkfs...)
}

type fileSystem struct {
	name, fsType string
	mkfs         []string
}

func fileSystems(t *testing.T) []fileSystem {
	xfs, err := peers.MkfsXFS(t.Context())
	must(t, err)
	list := []fileSystem{{"ext4", "ext4", []string{"mkfs.ext4"}}, {"xfs", "xfs", xfs}}
	if *all {
		// Some distributions give small volumes large blocks too, and xfsprogs 6.5 turned on the reverse map.
		list = append(list, fileSystem{"ext4-4k", "ext4", []string{"mkfs.ext4", "-b", "4096"}}, fileSystem{"xfs-rmap", "xfs", append(xfs, "-m", "rmapbt=1")})
	}
	return list
}

func TestTheSuggestedSizeHoldsTheData(t *testing.T) {
	cases := map[string]data{
		"40 MiB":           oneFile(40 * mib),
		"3,000 files":      files(3000, 100, "d/%d"),
		"a disk of 64 MiB": emptyDisk(64 * mib),
	}
	if *all {
		// The sizes lie just below those that get the next larger journal, or XFS's overhead.
		for _, size := range []int64{0, 21, 102, 183, 300, 415, 885, 1790} {
			cases[fmt.Sprint(size, " MiB")] = oneFile(size*mib + 1)
		}
		for _, size := range []int64{2, 14, 15, 117} {
			cases[fmt.Sprint("a disk of ", size, " GiB")] = emptyDisk(size << 30)
		}
		cases["1,000 files of 200 KiB"] = files(1000, 200<<10+1, "%d")
		cases["15,000 files, each in its own folder"] = files(15_000, 1, "%d/f")
		cases["31,000 empty files with long names"] = files(31_000, 0, strings.Repeat("n", 240)+"%d")
		cases["100,000 files of 100 bytes"] = files(100_000, 100, "%d")
		cases["100,000 files of 17 KiB"] = files(100_000, 17<<10, "d/%d")
	}
	for name, data := range cases {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, data(t))
			status, measured := r.run(`./volprime resolve --source source --measure --termination-log result`)
			if status != 0 || measured.Size.Guessed {
				t.Fatalf("resolve ended with %d: %+v", status, measured)
			}
			t.Log(measured.Message)
			for _, fs := range fileSystems(t) {
				sizes := []int64{capacity.ForClass(measured.Size.Suggested, &storagev1.StorageClass{Parameters: map[string]string{"fstype": fs.fsType}})}
				// Drivers round up, and this size has the fewest inodes for its bytes.
				if fs.name == "ext4" && measured.Size.Files > 10_000 && sizes[0] < 512*mib {
					sizes = append(sizes, 512*mib)
				}
				for _, size := range sizes {
					if status, result := r.fill(fs.mkfs, size); status != 0 || len(result.Warnings) > 0 {
						t.Errorf("%s of %d MiB: status %d, %+v", fs.name, size/mib, status, result)
					}
				}
			}
		})
	}
}

func TestAVolumeThatIsTooSmallIsToldASizeThatWillDo(t *testing.T) {
	for name, c := range map[string]struct {
		data data
		size int64
	}{
		"a listed size":       {oneFile(40 * mib), 42 * mib},
		"an archive's bytes":  {files(10, 4*mib, "%d"), 8 * mib},
		"an archive's inodes": {files(3000, 0, "%d"), 8 * mib},
	} {
		t.Run(name, func(t *testing.T) {
			r, ext4 := newRig(t, c.data(t)), []string{"mkfs.ext4"}
			status, full := r.fill(ext4, c.size)
			if status != report.ExitPermanent || full.Size.Guessed || !strings.HasSuffix(full.Message, capacity.Advice(full.Size.Suggested, false)) {
				t.Fatalf("got status %d and %+v", status, full)
			}
			if status, result := r.fill(ext4, full.Size.Suggested); status != 0 {
				t.Errorf("with %d MiB: status %d, %+v", full.Size.Suggested/mib, status, result)
			}
		})
	}
}

func TestAFingerprintSurvivesACloneOntoALargerVolume(t *testing.T) {
	r := newRig(t, files(100, 5000, "d/%d")(t))
	// The clone is taken from a volume that is mounted, and holds a file that only the survey has synced.
	status, golden := r.run(`mkdir volume view; truncate -s 16M device; mkfs.ext4 -q device; mount -o loop device volume
		./volprime fill --source source --target volume; echo late >volume/late; mount --bind -o ro volume view
		./volprime survey --target view --termination-log result; cp device clone`)
	if status != 0 || golden.Size.Files != 101 {
		t.Fatalf("got status %d and %+v", status, golden)
	}
	for prepare, want := range map[string]int{
		`cp clone device; e2fsck -fp device || [ $? = 1 ]; truncate -s 64M device; resize2fs device; mount -o loop device volume; chmod -R g+rw volume`: 0,
		`cp clone device; mount -o loop device volume; rm volume/d/7`:                                                                                   report.ExitDiffers,
		`mkfs.ext4 -Fq device; mount -o loop device volume`:                                                                                             report.ExitEmpty,
	} {
		if got, result := r.run(`rm device; truncate -s 16M device; `+prepare+`; ./volprime survey --target volume --expect "$1" --termination-log result`, golden.Fingerprint); got != want {
			t.Errorf("after %s: status %d, want %d: %+v", prepare, got, want, result)
		}
	}
}
