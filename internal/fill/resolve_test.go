package fill

import (
	"bytes"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/progress"
	"github.com/volprime/volprime/internal/fill/survey"
	"github.com/volprime/volprime/internal/report"
	"github.com/volprime/volprime/test/tools"
)

func lookAt(t *testing.T, look Look, items ...v1alpha1.Item) outcome {
	t.Helper()
	var log bytes.Buffer
	opts := Options{Spec: &v1alpha1.VolumeSourceSpec{Items: items}, Meter: progress.New(&log, nil), Backoff: time.Millisecond, Stall: 3 * time.Minute, Scratch: t.TempDir()}
	result, err := Resolve(t.Context(), opts, look)
	wantTree(t, opts.Scratch, map[string]string{})
	return outcome{result, err, log.String()}
}

func TestResolveForeseesAFill(t *testing.T) {
	t.Parallel()
	large := string(random(1, 3*mib))
	packed := func(script string) []byte {
		return sh(t, t.TempDir(), `mkdir d; head -c 3M /dev/urandom >d/f; echo text >g; ln -s g link; `+script, tools.Must(t, "7zz"))
	}
	for name, c := range map[string]struct {
		data []byte
		how  v1alpha1.Unpack
		// indexed says that measuring needs only a small part.
		indexed bool
	}{
		"a file":       {[]byte(large), "", true},
		"gzip":         {gzipped([]byte(large)), v1alpha1.UnpackDecompress, false},
		"tar.gz":       {gzipped(tarOf(t, "a/b/c="+large, "d=old", "e/", "d=newer", "l -> d", "h => d", "d => d")), archive, false},
		"a sparse tar": {packed(`truncate -s 9M d/f; tar -cS d g link`), archive, false},
		"zip":          {zipOfFiles(t, "a/b="+large, "c=text"), archive, true},
		"7z":           {packed(`"$1" a -mx0 -snl a.7z d g link >&2; cat a.7z`), archive, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, dir := serve(t, withRanges(c.data)), t.TempDir()
			items := []v1alpha1.Item{inlineItem("to/g", "replaced or not"), httpItem("to/", c.how, s.URL+"/data", "")}
			listed := lookAt(t, Look{}, items...).succeeded(t)
			if s.sent.Load() > 1 || listed.Size.Guessed != (c.how != "") {
				t.Errorf("fetched %d bytes for %+v", s.sent.Load(), listed.Size)
			}
			measured := lookAt(t, Look{Measure: true}, items...).succeeded(t)
			if c.indexed && s.sent.Load() > mib/2 {
				t.Errorf("measuring fetched %d bytes", s.sent.Load())
			}
			filled := fillAt(t, dir, items...).succeeded(t)
			found, err := survey.Look(t.Context(), dir, 0)
			must(t, err)
			if diff := cmp.Diff([]report.Size{found.Size, found.Size}, []report.Size{measured.Size, filled.Size}); diff != "" {
				t.Errorf("the volume, against what was measured and filled:\n%s", diff)
			}
			if diff := cmp.Diff([][]string{filled.Revisions, filled.Revisions}, [][]string{listed.Revisions, measured.Revisions}); diff != "" {
				t.Errorf("the fill's revisions, against those listed and measured:\n%s", diff)
			}
			if listed.Size.Bytes > found.Size.Bytes || listed.Size.Suggested < found.Size.Suggested {
				t.Errorf("the listing gives %+v for %+v", listed.Size, found.Size)
			}
		})
	}
}

func TestADisksHeaderGivesItsSize(t *testing.T) {
	t.Parallel()
	const ova = `q convert -f raw -O vmdk big a.vmdk; sha256sum --tag a.vmdk | tr -d ' ' | sed 's/=/= /' >a.mf; tar -cf image a.mf a.vmdk`
	for name, script := range map[string]string{"qcow2": `q convert -f raw -O qcow2 big image`, "OVA": ova} {
		s := serve(t, withRanges(makeImage(t, `head -c 6M /dev/urandom >big; truncate -s 1G big; `+script)))
		device := lookAt(t, Look{Measure: true, Block: true}, httpItem("", "", s.URL, "")).succeeded(t).Size
		folder := lookAt(t, Look{Measure: true}, httpItem("disk.img", v1alpha1.UnpackDiskImage, s.URL, "")).succeeded(t).Size
		if device.Disk != 1<<30 || device.Suggested != 1<<30 || folder.Disk != 1<<30 || folder.Suggested <= 1<<30 || s.sent.Load() > 3*mib {
			t.Errorf("%s: fetched %d bytes for %+v and %+v", name, s.sent.Load(), device, folder)
		}
	}
}

func TestAFileWithoutAVersionGetsTheRevisionOfItsBytes(t *testing.T) {
	t.Parallel()
	// A decoder has no use for what follows the archive.
	data := append(tarOf(t, "f="+string(random(1, mib))), random(2, mib)...)
	for _, how := range []v1alpha1.Unpack{"", archive} {
		item := httpItem("f", how, serve(t, withoutRanges(data)).URL, "")
		if got := lookAt(t, Look{}, item).succeeded(t).Revisions; !cmp.Equal(got, []string{""}) {
			t.Errorf("resolve gives %q", got)
		}
		if got := fillAt(t, t.TempDir(), item).succeeded(t).Revisions[0]; got != "sha256:"+digest(data) {
			t.Errorf("a fill gives %q", got)
		}
	}
}

func TestARevisionFromBytesOutlastsItsAttempt(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	first := gzipped([]byte("first"))
	// Files that are decoded come one after another.
	items := []v1alpha1.Item{
		httpItem("a", v1alpha1.UnpackDecompress, serve(t, withoutRanges(first)).URL, ""),
		httpItem("b", v1alpha1.UnpackDecompress, breaking(t, gzipped(random(1, 5*mib)), &broken).URL, ""),
	}
	dir := t.TempDir()
	broken.Store(true)
	for range 2 {
		fillAt(t, dir, items...).failed(t, forNow, "EOF")
	}
	broken.Store(false)
	if got := fillAt(t, dir, items...).succeeded(t); got.Revisions[0] != "sha256:"+digest(first) || !strings.Contains(got.log, "resuming") {
		t.Errorf("got %q:\n%s", got.Revisions, got.log)
	}
}

func TestMeasuringAClaim(t *testing.T) {
	t.Parallel()
	claims := t.TempDir()
	sh(t, claims, `mkdir -p 0/sub 0/lost+found; cd 0; echo 12345 >sub/f; echo 1 >g; tar -czf a.tgz sub g; ln -s /etc out; truncate -s 64M ../1`)
	claim := func(path string, how v1alpha1.Unpack) v1alpha1.Item {
		return v1alpha1.Item{Unpack: how, PersistentVolumeClaim: &v1alpha1.ClaimSource{Name: "c", Path: path}}
	}
	look := Look{Measure: true, Claims: claims}
	for _, c := range []struct {
		items []v1alpha1.Item
		want  report.Size
	}{
		{[]v1alpha1.Item{claim("sub", "")}, report.Size{Bytes: 6, Files: 1, Suggested: 8 * mib}},
		{[]v1alpha1.Item{claim("g", "")}, report.Size{Bytes: 2, Files: 1, Suggested: 8 * mib}},
		{[]v1alpha1.Item{claim("a.tgz", archive)}, report.Size{Bytes: 8, Files: 2, Suggested: 8 * mib}},
		{[]v1alpha1.Item{claim("sub", ""), claim("", "")}, report.Size{Bytes: 64*mib + 6, Files: 2, Disk: 64 * mib, Suggested: 84 * mib}},
	} {
		if got := lookAt(t, look, c.items...).succeeded(t); got.Size != c.want || strings.Join(got.Revisions, "") != "" {
			t.Errorf("got %+v, want %+v and no revision", got.Result, c.want)
		}
	}
	lookAt(t, look, claim("absent", "")).failed(t, forGood, "absent")
	lookAt(t, look, claim("out", "")).failed(t, forGood, "escapes")
	if got := lookAt(t, Look{}, claim("", "")).succeeded(t); !got.Size.Guessed || !cmp.Equal(got.Revisions, []string{""}) {
		t.Errorf("without measuring: %+v", got.Result)
	}
}
