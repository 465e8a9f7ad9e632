package survey

import (
	"errors"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/report"
)

func sh(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.Command("bash", "-euc", script)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func look(t *testing.T, path string, length int64) Volume {
	t.Helper()
	v, err := Look(t.Context(), path, length)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

const tree = `mkdir -p v/a/b v/empty v/lost+found; cd v
	echo one >a/f; ln a/f a/g; ln -s a/f link; mkfifo pipe; touch lost+found/x
	head -c 1M /dev/zero | tr '\0' z >a/b/large
	head -c 8192 a/b/large >disk.img; truncate -s 100M disk.img
	find . -type f -exec touch -d @1000000000.25 {} +`

func TestAFoldersSize(t *testing.T) {
	dir := t.TempDir()
	sh(t, dir, tree)
	want := report.Size{Bytes: 4 + 1<<20 + 8192, Files: 3, Disk: 100 << 20, Suggested: 144 << 20}
	if diff := cmp.Diff(want, look(t, filepath.Join(dir, "v"), 0).Size); diff != "" {
		t.Error(diff)
	}
	sh(t, dir, `mkdir -p new/lost+found`)
	if !look(t, filepath.Join(dir, "new"), 0).Empty || look(t, dir, 0).Empty {
		t.Error("only a folder with nothing but lost+found is empty")
	}
}

func TestWhatAFoldersFingerprintCovers(t *testing.T) {
	const keepTime = "; find . -type f -exec touch -d @1000000000 {} +"
	for change, same := range map[string]bool{
		"chmod -R g+rwx .; touch a empty; touch -h link":               true,
		"rm -r lost+found" + keepTime:                                  true,
		"cp -p a/f g; mv g a/g":                                        true,
		"touch a/f":                                                    false,
		"echo two >a/f" + keepTime:                                     false,
		"echo >>a/b/large" + keepTime:                                  false,
		"truncate -s 0 a/b/large; truncate -s 1M a/b/large" + keepTime: false,
		"ln -sf a/g link":                                              false,
		"rmdir empty":                                                  false,
		"mv a/b/large a/c":                                             false,
		"mkdir a/lost+found":                                           false,
		"rm pipe; mkdir pipe":                                          false,
	} {
		dir := t.TempDir()
		sh(t, dir, tree+"; cd ..; cp -a v copy; cd copy; "+change)
		if got := look(t, filepath.Join(dir, "v"), 0).Fingerprint == look(t, filepath.Join(dir, "copy"), 0).Fingerprint; got != same {
			t.Errorf("after %q the fingerprints are equal: %v", change, got)
		}
	}
}

func TestWhatADevicesFingerprintCovers(t *testing.T) {
	const length = 64<<20 + 512
	dir := t.TempDir()
	sh(t, dir, `echo boot >disk; truncate -s 67109376 disk
		put() { cp disk $1; head -c $3 /dev/zero | tr '\0' x | dd of=$1 bs=1M seek=$2 oflag=seek_bytes conv=notrunc status=none; }
		put larger 67109376 4096; put head 0 1; put tail 67109375 1; put middle 30M 300K; head -c 1M disk >short`)
	want := look(t, filepath.Join(dir, "disk"), 0)
	for name, same := range map[string]bool{"larger": true, "head": false, "tail": false, "middle": false} {
		if got := look(t, filepath.Join(dir, name), length); cmp.Equal(got, want) != same {
			t.Errorf("%s: got %+v beside %+v", name, got, want)
		}
	}
	if _, err := Look(t.Context(), filepath.Join(dir, "short"), length); !errors.Is(err, ErrShort) || !failure.IsPermanent(err) {
		t.Errorf("a short device: %v", err)
	}
}

// Fingerprints are stored with a source's revisions, and compared by later versions.
func TestFingerprintsStayTheSame(t *testing.T) {
	dir := t.TempDir()
	sh(t, dir, tree)
	for path, want := range map[string]string{"v": "1:726f96eb2514637e3a90eed5d72cf9c8", "v/disk.img": "1:984d2d2ffe1ce3983295f980e9076387"} {
		if got, err := Fingerprint(t.Context(), filepath.Join(dir, path), 0); got != want {
			t.Errorf("%s: got %s, %v; want %s", path, got, err, want)
		}
	}
}
