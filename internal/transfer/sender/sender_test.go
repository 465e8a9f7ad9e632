//go:build unix

package sender

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/source/glob"
	"github.com/volprime/volprime/internal/transfer"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// madeBy returns a folder in which a script has run.
func madeBy(t *testing.T, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir = t.TempDir()
	must(t, cmd.Run())
	return cmd.Dir
}

// withMode stands for a kind of file that a test cannot make.
type withMode struct {
	fs.FileInfo
	mode fs.FileMode
}

func (w withMode) Mode() fs.FileMode { return w.mode }

func TestARangeMayStartAnywhereInASparseFile(t *testing.T) {
	const mib = 1 << 20
	name := madeBy(t, `for at in 1 4; do dd if=/dev/urandom of=f bs=1048576 count=1 seek=$at; done; dd if=/dev/null of=f bs=1048576 seek=8`) + "/f"
	want, err := os.ReadFile(name)
	must(t, err)
	data, err := OpenLocal(t.Context(), name, nil)
	must(t, err)
	defer data.Close()
	// Without sparse, it is read as on macOS and Windows.
	for _, sparse := range []bool{true, false} {
		data.content.(*file).sparse = sparse
		for at := int64(0); at < 8*mib; at += mib / 2 {
			var wire bytes.Buffer
			w := transfer.NewWriter(&wire)
			must(t, data.reply(transfer.Request{Offset: at, Length: 8*mib - at}, w, make([]byte, transfer.MaxFrame)))
			must(t, w.End(nil))
			sent := wire.Len()
			if got, err := io.ReadAll(transfer.NewReader(&wire)); err != nil || !bytes.Equal(got, want[at:]) || sent > 2*mib+4096 {
				t.Errorf("sparse %t, from %d: other data, or too much with %d bytes: %v", sparse, at, sent, err)
			}
		}
	}
}

func TestNoTwoCopiesOfADeviceAreTakenForTheSame(t *testing.T) {
	name := madeBy(t, `echo data >f`) + "/f"
	info, err := os.Stat(name)
	must(t, err)
	same := func(open func() (*Data, error)) (revision, version bool) {
		var offers [2]transfer.Offer
		for i := range offers {
			data, err := open()
			must(t, err)
			must(t, data.Close())
			offers[i] = data.Offer
		}
		return offers[0].Revision == offers[1].Revision, offers[0].Version == offers[1].Version
	}
	if revision, _ := same(func() (*Data, error) { return OpenVolume(t.Context(), Volume{From: name}) }); revision {
		t.Error("the revisions are the same")
	}
	for _, immutable := range []bool{false, true} {
		v := Volume{From: name, Immutable: immutable}
		if _, version := same(func() (*Data, error) { return v.openDevice(withMode{info, fs.ModeDevice}) }); version != immutable {
			t.Errorf("immutable is %t, but the sameness of the versions %t", immutable, version)
		}
	}
}

// spy notes the paths that a walk asks about.
type spy struct {
	Filter
	asked []string
}

func (s *spy) Keeps(path string) bool {
	s.asked = append(s.asked, path)
	return s.Filter.Keeps(path)
}

func TestAFilterLeavesOutOnlyWhatItNames(t *testing.T) {
	dir := madeBy(t, `mkdir -p a/empty logs private/sub z; touch a/f.txt logs/1.log private/sub/key z/g`)
	for name, c := range map[string]struct {
		filter v1alpha1.Filter
		want   string
	}{
		"exclude":          {v1alpha1.Filter{Exclude: []string{"*.log", "private/"}}, ". a a/empty a/f.txt logs z z/g"},
		"include a folder": {v1alpha1.Filter{Include: []string{"a/"}}, ". a a/empty a/f.txt"},
		"include deep":     {v1alpha1.Filter{Include: []string{"a/empty/", "z/g"}}, ". a a/empty z z/g"},
		"include files":    {v1alpha1.Filter{Include: []string{"*.txt"}, Exclude: []string{"priv*"}}, ". a a/f.txt"},
	} {
		t.Run(name, func(t *testing.T) {
			filter, err := glob.New(c.filter)
			must(t, err)
			s := &spy{Filter: filter}
			data, err := OpenLocal(t.Context(), dir, s)
			must(t, err)
			defer data.Close()
			var got []string
			must(t, data.content.(*folder).walk(func(e *found) error {
				got = append(got, e.Name)
				return nil
			}))
			if diff := cmp.Diff(strings.Fields(c.want), got); diff != "" {
				t.Errorf("the entries differ (-want +got):\n%s", diff)
			}
			if slices.Contains(s.asked, "private/sub/") {
				t.Error("a folder of which nothing is kept was read")
			}
		})
	}
}

func TestAJunctionIsRefusedByName(t *testing.T) {
	root, err := os.OpenRoot(madeBy(t, `ln -s elsewhere junction; touch in-the-cloud`))
	must(t, err)
	defer root.Close()
	w := &walker{visit: func(*found) error { return nil }}
	for name, refused := range map[string]bool{"junction": true, "in-the-cloud": false} {
		info, err := root.Lstat(name)
		must(t, err)
		err = w.visitFile(&found{Entry: transfer.Entry{Name: name}, info: withMode{info, fs.ModeIrregular}, dir: root, base: name})
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), `"junction" is a junction`) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
