package fill

import (
	"archive/zip"
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/volprime/volprime/api/v1alpha1"
)

// breaking serves a file, of which it withholds the last tenth while broken is set. An index at the very end still comes.
func breaking(t *testing.T, data []byte, broken *atomic.Bool) *server {
	whole, limit := withRanges(data), len(data)/10*9
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		first, last := 0, len(data)-1
		if _, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &first, &last); broken.Load() && last > limit && first < len(data)-200<<10 {
			w = cutAfter(w, max(limit-first, 0))
		}
		whole(w, r)
	})
}

func TestResumeInTheMiddle(t *testing.T) {
	t.Parallel()
	many := []string{"early/", "link -> early"}
	for i := range 120 {
		many = append(many, fmt.Sprintf("%d/", i/7), fmt.Sprintf("%d/\xff%d=%s", i/7, i, random(byte(i), 1400*i+1)))
	}
	many = append(many, "link/late=1", "hard => 0/\xff0")
	large := string(random(1, 10*mib+77))
	var files []string
	for _, e := range many {
		if strings.Contains(e, "=") && !strings.Contains(e, " => ") {
			files = append(files, e)
		}
	}
	for name, c := range map[string]struct {
		data []byte
		how  v1alpha1.Unpack
	}{
		"a tar of many files":      {tarOf(t, many...), archive},
		"a tar of one large file":  {tarOf(t, "d/", "d/\xff="+large, "after=1"), archive},
		"a zip of many files":      {zipOfFiles(t, files...), archive},
		"a zip of one stored file": {storedZip(t, large), archive},
		"a zip of one large file":  {zipOfFiles(t, "first=1", "large="+compressible(10*mib), "after=1"), archive},
		"a tar.xz of many files":   {inBlocks(t, tarOf(t, many...)), archive},
		"a tar.xz of one file":     {inBlocks(t, tarOf(t, "a="+large)), archive},
		"a file in xz":             {inBlocks(t, []byte(large+string(make([]byte, mib)))), v1alpha1.UnpackDecompress},
		"a raw disk in xz":         {inBlocks(t, append(random(2, 20*mib), make([]byte, mib)...)), v1alpha1.UnpackDiskImage},
	} {
		for way, sha256 := range map[string]string{"with a digest": digest(c.data), "without": ""} {
			t.Run(name+", "+way, func(t *testing.T) {
				t.Parallel()
				var broken atomic.Bool
				s, clean, dir := breaking(t, c.data, &broken), t.TempDir(), t.TempDir()
				item := httpItem("to", c.how, s.URL, sha256)
				fillAt(t, clean, item).succeeded(t)

				broken.Store(true)
				fillAt(t, dir, item).failed(t, forNow, "EOF")
				broken.Store(false)
				s.sent.Store(0)
				fillAt(t, dir, item).succeeded(t)
				if sent, total := s.sent.Load(), int64(len(c.data)); sent > total/5 {
					t.Errorf("stopped at 90%%, it fetched %d bytes of %d", sent, total)
				}
				// Only a tar archive gives every folder a time.
				withMeta := strings.Contains(name, "tar")
				want, got := readTree(t, clean, withMeta), readTree(t, dir, withMeta)
				if withMeta {
					got["to"] = want["to"]
				}
				if diff := cmp.Diff(want, got); diff != "" {
					t.Errorf("the tree differs (-want +got):\n%s", diff)
				}
			})
		}
	}
}

// compressible returns text whose matches reach far back, with a hole in it.
func compressible(size int) string {
	data := []byte(fmt.Sprintf("%x", random(4, size/2)))
	for at := 32_000; at+500 < size; at += 3000 {
		copy(data[at:at+500], data[at-32_000:])
	}
	clear(data[size/2:][:mib])
	return string(data)
}

func inBlocks(t *testing.T, data []byte) []byte {
	t.Helper()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "data"), data, 0o644))
	return sh(t, dir, `xz -T2 --block-size=100000 --lzma2=preset=0,dict=4k,mf=hc3,depth=1 <data`)
}

func storedZip(t *testing.T, content string) []byte {
	t.Helper()
	var out strings.Builder
	w := zip.NewWriter(&out)
	f, err := w.CreateHeader(&zip.FileHeader{Name: "stored"})
	must(t, err)
	_, err = f.Write([]byte(content))
	must(t, err)
	must(t, w.Close())
	return []byte(out.String())
}

func TestAResumedArchiveStartsOverIfItsFileWasCut(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	large, dir := random(1, 4*mib), t.TempDir()
	item := httpItem("", archive, breaking(t, tarOf(t, "a="+string(large)), &broken).URL, "")
	broken.Store(true)
	fillAt(t, dir, item).failed(t, forNow, "EOF")
	broken.Store(false)
	must(t, os.Truncate(filepath.Join(dir, ".volprime-fill", "0", "a"), mib))
	fillAt(t, dir, item).succeeded(t)
	wantTree(t, dir, map[string]string{"a": text(large)})
}

func TestAResumedArchiveDoesNotTrustBytesThatFailItsDigest(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	large, dir := random(1, 4*mib), t.TempDir()
	good := tarOf(t, "a="+string(large))
	bad := append([]byte(nil), good...)
	bad[mib]++
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		var first int
		data := good
		if _, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &first); broken.Load() {
			data, w = bad, cutAfter(w, max(3*mib-first, 0))
		}
		w.Header().Set("ETag", `"1"`)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	})
	item := httpItem("", archive, s.URL, digest(good))
	broken.Store(true)
	fillAt(t, dir, item).failed(t, forNow, "EOF")
	broken.Store(false)
	if o := fillAt(t, dir, item).succeeded(t); !strings.Contains(o.log, "resuming") {
		t.Errorf("it did not try to resume:\n%s", o.log)
	}
	wantTree(t, dir, map[string]string{"a": text(large)})
}
